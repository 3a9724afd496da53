#include <fmt/core.h>

#include "ir/print.hpp"
#include "ir/print/writer.hpp"
#include "ir/statements.hpp"

namespace gridfuse {
namespace {

class KernelPrinter {
 public:
  std::string run(const Kernel& kernel) {
    expect(kernel.body);
    std::vector<std::string> parameters;
    for (Expr parameter : kernel.parameters) {
      parameters.push_back(parameter ? declare(parameter) : "_");
    }
    for (const Buffer* buffer : kernel.buffers) {
      if (buffer->place != Place::Global) continue;
      parameters.at(buffer->parameter) =
          fmt::format("{}: {}{}{}[]", name(buffer), buffer->readOnly ? "const " : "",
                      buffer->coherent ? "coherent " : "", nameOf(buffer->type));
    }
    listing_.add(fmt::format("@kernel(lanes={}, group={}{})", kernel.lanes, write_(kernel.group),
                             kernel.groupCount ? ", groups=" + write_(kernel.groupCount) : ""));
    listing_.nest(fmt::format("def {}({}):", kernel.name, joined(parameters, std::identity{})),
                  [&] {
                    for (const Buffer* buffer : kernel.buffers) {
                      if (buffer->place == Place::Global) continue;
                      const char* owned = buffer->varying ? "owned" : "uniform";
                      listing_.add(fmt::format("{} = {}({}, {})", name(buffer),
                                               buffer->place == Place::Tile ? "tile" : owned,
                                               buffer->count, nameOf(buffer->type)));
                    }
                    printBlock(kernel.body);
                  });
    return listing_.text();
  }

  void operator()(const Let& let) {
    add(fmt::format("{} = {}", let.symbol ? declare(let.symbol) : "_", write_(let.value)));
  }
  void operator()(const Store& store) { addStore(store.to, write_(store.value), store.mode); }
  void operator()(const WideStore& store) {
    addStore(store.to, fmt::format("wide({})", write_(store.values)), store.mode);
  }
  void operator()(const WideLoad& wide) {
    const Access& from = wide.from;
    add(fmt::format("{} = wide({}){}", write_(wide.symbols),
                    write_.access(from.buffer, from.offset, from.laneStride),
                    from.mask.isTrue() ? "" : " if " + write_(from.mask) + " else 0"));
  }
  void operator()(const For& loop) {
    nest(fmt::format("for {} in range({}):", write_(loop.symbol),
                     write_(Exprs{loop.begin, loop.end, loop.step})),
         loop.body);
  }
  void operator()(const Break& leave) { add(fmt::format("if {}: break", write_(leave.condition))); }
  void operator()(const If& branch) {
    nest(fmt::format("if {}:", write_(branch.condition)), branch.ifTrue);
    if (!branch.ifFalse.empty()) nest("else:", branch.ifFalse);
  }
  void operator()(const Combine& combine) {
    add(fmt::format("{} = combine(\"{}\", {}, width={})", write_(combine.symbols),
                    infoOf(combine.op).spelling, write_(combine.values), combine.width));
  }
  void operator()(const Shuffle& shuffle) {
    add(fmt::format("{} = shuffle({}, by={})", write_(shuffle.symbol), write_(shuffle.value),
                    shuffle.distance));
  }
  void operator()(const Sync& sync) {
    add(sync.counters != nullptr ? fmt::format("sync_groups({})", name(sync.counters))
        : sync.inWarp            ? "sync_warp()"
                                 : "sync()");
  }
  void operator()(const Prefetch& prefetch) {
    add(fmt::format("prefetch({})", write_.access(prefetch.buffer, prefetch.offset, {})));
  }
  void operator()(const Arrive& arrive) {
    add(fmt::format("{} = arrive({}, of={})", write_(arrive.symbol),
                    write_.access(arrive.counters, arrive.offset, {}), write_(arrive.expected)));
  }
  void operator()(const Fail& fail) {
    add(fmt::format("if {}: fail(site={}, details=[{}])", write_(fail.condition), fail.site,
                    write_(fail.details)));
  }
  void operator()(const Transpose& move) {
    add(fmt::format(
        "transpose(to={}, source={}, pitches=({}), shape=({}))",
        write_.access(move.to, move.toOffset, {}), write_.access(move.from, move.fromOffset, {}),
        write_(Exprs{move.toPitch, move.fromPitch}), write_(Exprs{move.rows, move.columns})));
  }

 private:
  void expect(const Block& block) {
    for (const Statement& statement : block) {
      write_.expect(expressionsOf(statement));
      for (const Block* inner : blocksOf(statement)) expect(*inner);
    }
  }

  const std::string& name(const Buffer* buffer) { return write_.uniqueName(buffer, buffer->name); }
  std::string declare(Expr symbol) {
    return fmt::format("{}: {}", write_(symbol), nameOf(symbol.type()));
  }

  /// Adds the temporaries that `line` needs, and gives it its comment.
  std::string prepare(const std::string& line) {
    for (const std::string& definition : write_.takeDefinitions()) listing_.add(definition);
    return line + lineComment(std::exchange(newLine_, 0));
  }
  void add(const std::string& line) { listing_.add(prepare(line)); }
  void addStore(const Access& to, const std::string& value, Store::Mode mode) {
    const char* assignment = mode == Store::Mode::Set   ? "="
                             : mode == Store::Mode::Add ? "+="
                             : mode == Store::Mode::Max ? "max="
                                                        : "stream=";
    add(fmt::format("{}{} {} {}", to.mask.isTrue() ? "" : "if " + write_(to.mask) + ": ",
                    write_.access(to.buffer, to.offset, to.laneStride), assignment, value));
  }
  void nest(const std::string& heading, const Block& block) {
    listing_.nest(prepare(heading), [&] { printBlock(block); });
  }

  void printBlock(const Block& block) {
    const std::size_t mark = write_.mark();
    for (const Statement& statement : block) {
      if (statement.line != 0 && statement.line != line_) newLine_ = line_ = statement.line;
      std::visit(*this, variantOf(statement));
    }
    write_.forget(mark);
  }

  ExprWriter write_;
  Listing listing_;
  int line_ = 0;
  int newLine_ = 0;
};

}  // namespace

std::string print(const Kernel& kernel) { return KernelPrinter().run(kernel); }

}  // namespace gridfuse
