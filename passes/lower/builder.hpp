#pragma once

#include <functional>
#include <span>

#include "passes/lower/lower.hpp"

namespace gridfuse::passes {

/// Collects one kernel's statements, buffers and parameters.
class KernelBuilder {
 public:
  KernelBuilder(const Surroundings& surroundings, Context& context, bool narrow);

  /// A builder that knows the same flat grids, for another variant of the kernel.
  [[nodiscard]] KernelBuilder fork() const;

  [[nodiscard]] Context& context() const { return *context_; }
  [[nodiscard]] bool isNarrow() const { return narrow_; }
  [[nodiscard]] bool isGpu() const { return context_->machine.isGpu(); }

  // Memory. A flat grid has rank 1 and stands for a buffer.

  /// Gives the offset in `memory` of the element at `indexes`.
  struct Placement {
    Grid memory = nullptr;
    std::function<Expr(std::span<const Expr> indexes)> offset;
    /// If set: whether there is memory under this read wherever a lane may make it.
    std::function<bool(Expr read, const Exprs& domain)> isPadded;
  };
  /// Where the plan keeps `grid`.
  Placement global(Grid grid);
  /// Makes `flatten` use this place for `grid`.
  void place(Grid grid, Placement placement) { placements_[grid] = std::move(placement); }
  Placement placementOf(Grid grid);
  /// The nest with each access turned into an offset, and without the checks that the plan makes.
  Nest flatten(const Nest& nest);
  Expr flatten(Expr expr);

  Grid newMemory(Buffer buffer);
  /// Memory that the plan allocates for this launch alone.
  Grid scratch(Type type, Expr count);
  [[nodiscard]] Buffer* bufferOf(Grid memory) const;
  [[nodiscard]] Expr addressOf(Grid memory) const { return addresses_.at(bufferOf(memory)); }
  /// Another name for `memory`, for reads that are safe even past the end of their nest.
  Grid unmasked(Grid memory);
  [[nodiscard]] bool needsNoMask(Grid memory) const { return originals_.contains(memory); }
  const Buffer* counters() {
    return bufferOf(memoryAt(surroundings_->counters, Type::U32, "counters"));
  }

  /// Lets a CPU write this nest's dense results past its caches, if the kernel moves too much to
  /// keep them anyway. Unless the nest's loops can be `skewed`, its rows must be whole vectors
  /// apart.
  void allowStreaming(const Nest& flat, int laneAxis, bool skewed);
  /// The condition on which it does so for `memory`.
  [[nodiscard]] Expr streams(Grid memory) const;

  // Values. Indexes are i64 until `finish` narrows them.

  /// Whether the plan can compute it.
  bool isHost(Expr expr);
  /// A size that the plan computes, as one atom with a known range. It may be one of several
  /// `parts`.
  Expr size(Expr value, int parts = 1);
  /// A symbol that stands for `value` from here on.
  Expr let(const std::string& name, Expr value);
  /// The same for an index, which is never far outside a grid.
  Expr letIndex(const std::string& name, Expr value, int parts = 1);
  Expr local(Type type, const std::string& name, bool varying, bool isData = true);
  /// Makes a symbol from the graph, such as a loop's counter, stand for a value of the kernel.
  void rename(Expr symbol, Expr value) { renamed_[symbol] = value; }
  Expr group() { return cast(Type::I64, launch_.kernel.group); }

  /// Turns flat reads into loads, and checks into statements here. Memory that may change is read
  /// afresh after each call to `forget`.
  Expr lower(Expr expr);
  Access access(Grid memory, Expr offset, Expr mask);
  void forget();
  /// On a GPU: neighbouring elements, in as few instructions as can be. Their first address must be
  /// a multiple of 16 bytes, or of their size if that is less. Offsets and masks are lowered.
  Exprs loadAdjacent(Grid memory, Expr offset, Expr mask, int count);
  void storeAdjacent(Grid memory, Expr offset, Expr mask, const Exprs& values,
                     Store::Mode mode = Store::Mode::Set);

  // Statements.

  void emit(Statement statement);
  /// `for index in range(begin, end, step)`. If both ends are constants, so is the index's range.
  void loop(const std::string& name, Expr begin, Expr end, Expr step,
            const std::function<void(Expr)>& body);
  /// The same for a count that may be any i64.
  void wideLoop(const std::string& name, Expr end, const std::function<void(Expr)>& body);
  void branch(Expr condition, const std::function<void()>& ifTrue,
              const std::function<void()>& ifFalse = {});
  void setLine(int line) { line_ = line; }
  void setLanes(int lanes) { launch_.kernel.lanes = lanes; }
  void setRegisters(int registers) { launch_.kernel.registers = registers; }
  [[nodiscard]] int lanes() const { return launch_.kernel.lanes; }

  /// Makes the kernel persistent, and gives the number of groups that run.
  Expr persist();
  /// The counters with which they wait for each other.
  const Buffer* barrier();

  KernelLaunch finish(Expr groups, Expr work, Expr when, std::string description);

 private:
  Grid memoryAt(Expr address, Type type, const std::string& name);
  Expr indexSymbol(const std::string& name, Interval range, bool varying);
  [[nodiscard]] std::int64_t limit() const;
  Expr bindReads(Expr expr);
  void noteSize(Expr size);
  Expr lowerNode(Expr expr);
  Expr canonicalComparison(Expr comparison);
  Block collect(const std::function<void()>& body);
  void extractParameters();

  const Surroundings* surroundings_;
  Context* context_;
  bool narrow_;
  KernelLaunch launch_;
  Block block_;
  int line_ = 0;
  int epoch_ = 0;

  std::unordered_map<Grid, Placement> placements_;
  std::unordered_map<Expr, Grid> memories_;
  std::unordered_map<Grid, Buffer*> buffers_;
  std::unordered_map<Grid, Grid> aliases_, originals_;
  std::unordered_map<const Buffer*, Expr> addresses_;

  std::vector<std::pair<Grid, Expr>> bytes_;  ///< of each grid in main memory
  std::unordered_map<const Buffer*, Expr> streams_;

  ExprSet locals_;
  ExprMap renamed_;
  std::unordered_map<Expr, bool> isHost_;
  ExprMap bound_, definitions_;
  Intervals intervals_;
  std::optional<Rewriter> lowering_;
  /// The conditions that `lowering_` has emitted a check of.
  ExprSet checked_;
};

}  // namespace gridfuse::passes
