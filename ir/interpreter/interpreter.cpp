#include "ir/interpreter.hpp"

#include <algorithm>

#include "ir/interpreter/tape.hpp"
#include "ir/loop_scopes.hpp"

namespace gridfuse {
namespace {

using Sizes = std::vector<std::int64_t>;

std::size_t countOf(const Sizes& sizes) {
  if (std::ranges::find(sizes, 0) != sizes.end()) return 0;
  std::size_t count = 1;
  for (const std::int64_t size : sizes) {
    if (__builtin_mul_overflow(count, size, &count) || count > std::vector<Bits>().max_size()) {
      throw Error(ErrorKind::Memory, Location{}, "out of memory: a grid has too many elements");
    }
  }
  return count;
}

/// Combines a reduction's terms. Float sums are kept wider than any grid's type.
class Accumulator {
 public:
  explicit Accumulator(Grid grid)
      : op_(grid->combine),
        type_(grid->type),
        wide_(op_ == Op::Add && isFloat(type_)),
        value_(identityOf(op_, type_)->payload),
        sum_(wide_ ? Scalar{type_, value_}.asFloat() : 0) {}

  void add(Bits term) {
    if (wide_) {
      sum_ += Scalar{type_, term}.asFloat();
    } else {
      value_ = evaluate(op_, type_, type_, value_, term);
    }
  }
  [[nodiscard]] Bits result() const {
    return wide_ ? Scalar::ofFloat(type_, static_cast<double>(sum_)).bits : value_;
  }

 private:
  Op op_;
  Type type_;
  bool wide_;
  Bits value_;
  long double sum_;
};

class Interpreter {
 public:
  Interpreter(const Graph& graph, const std::vector<Tensor>& arguments) : scopes_(graph.roots()) {
    if (arguments.size() != graph.arguments.size()) internalError("wrong number of arguments");
    for (std::size_t k = 0; k < arguments.size(); ++k) bind(graph.arguments[k], arguments[k]);
    for (const Guard& guard : graph.guards) {
      if (holds(guard.holds)) continue;
      if (guard.site == nullptr) throw Error(ErrorKind::Call, "the arguments fail a guard");
      throw guard.site->error(evaluateAll(guard.details));
    }
  }

  /// Computes what is missing with a stack of its own, as chains of grids may be very long.
  TensorPointer valueOf(Grid root) {
    Grids pending{root};
    while (!pending.empty()) {
      const Grid grid = pending.back();
      if (!isKnown(grid) && !pushOperands(grid, pending)) compute(grid);
      if (isKnown(grid)) pending.pop_back();
    }
    return environment_.grids[root];
  }

 private:
  void bind(const Argument& argument, const Tensor& tensor) {
    if (argument.grid == nullptr) {
      environment_.symbols[argument.number] = tensor.values.at(0);
      return;
    }
    environment_.grids[argument.grid] = std::make_shared<Tensor>(tensor);
    Bits stride = 1;
    for (std::size_t k = argument.sizes.size(); k-- > 0;) {
      environment_.symbols[argument.sizes[k]] = tensor.sizes.at(k);
      if (k < argument.strides.size()) environment_.symbols[argument.strides[k]] = stride;
      stride *= tensor.sizes[k];
    }
  }

  bool isKnown(Grid grid) { return environment_.grids[grid] != nullptr; }

  /// Pushes the operands that are needed first and not yet known. False if there are none.
  bool pushOperands(Grid grid, Grids& pending) {
    const auto push = [&](const Grids& grids) {
      const std::size_t before = pending.size();
      // Backwards, so that of two errors the earlier in the program is found.
      for (auto each = grids.rbegin(); each != grids.rend(); ++each) {
        if (!isKnown(*each)) pending.push_back(*each);
      }
      return pending.size() > before;
    };
    if (grid->kind != GridKind::Result) {
      const auto [entry, isNew] = operands_.try_emplace(grid);
      if (isNew) entry->second = operandsOf(grid);
      return push(entry->second);
    }
    const Control& control = *grid->control;
    if (control.kind != ControlKind::Branch) return push(control.initial);
    return push(gridsReadBy(std::span(&control.condition, 1))) || push({pickedArm(grid)});
  }

  Grid pickedArm(Grid result) {
    const Control& branch = *result->control;
    return (holds(branch.condition) ? branch.ifTrue : branch.ifFalse)[result->position];
  }

  void compute(Grid grid) {
    TensorPointer& value = environment_.grids[grid];
    switch (grid->kind) {
      case GridKind::Input:
      case GridKind::Carried:
        internalError("a grid is used outside the function or loop that it belongs to");
      case GridKind::Table:
        value = std::make_shared<Tensor>(Tensor{grid->type, sizesOf(grid->sizes), grid->values});
        return;
      case GridKind::Map: value = std::make_shared<Tensor>(computeMap(grid)); return;
      case GridKind::Reduce: value = std::make_shared<Tensor>(computeReduce(grid)); return;
      case GridKind::Scatter: value = std::make_shared<Tensor>(computeScatter(grid)); return;
      case GridKind::Result:
        if (grid->control->kind == ControlKind::Vjp) internalError("a Vjp was not expanded");
        if (grid->control->kind == ControlKind::Branch) {
          value = valueOf(pickedArm(grid));
        } else {
          runLoop(*grid->control);
        }
        return;
    }
  }

  Tensor computeMap(Grid grid) {
    Tensor result{grid->type, sizesOf(grid->sizes), {}};
    result.values.reserve(countOf(result.sizes));
    Tape& tape = tapeOf({grid->body});
    tape.sweep(result.sizes, [&] { result.values.push_back(tape[0]); });
    return result;
  }

  Tensor computeReduce(Grid grid) {
    Tensor result{grid->type, sizesOf(grid->sizes), {}};
    const Accumulator empty(grid);
    result.values.assign(countOf(result.sizes), empty.result());
    const std::size_t terms = countOf(sizesOf(grid->extents));
    const Sizes domain = sizesOf(grid->domain());
    Accumulator accumulator = empty;
    std::size_t seen = 0;
    Tape& tape = tapeOf({grid->body});
    tape.sweep(domain, [&] {
      accumulator.add(tape[0]);
      if (++seen % terms != 0) return;
      result.values[seen / terms - 1] = accumulator.result();
      accumulator = empty;
    });
    return result;
  }

  Tensor computeScatter(Grid grid) {
    Tensor result = *environment_.grids[grid->base];
    const Sizes extents = sizesOf(grid->extents);
    Exprs roots{grid->mask, grid->body};
    roots.insert(roots.end(), grid->indexes.begin(), grid->indexes.end());
    std::vector<bool> written(grid->write == Write::Distinct ? result.values.size() : 0);
    Tape& tape = tapeOf(roots);
    tape.sweep(extents, [&] {
      if (tape[0] == 0) return;
      const std::size_t offset = offsetIn(result, [&](std::size_t k) { return tape[k + 2]; });
      Bits& element = result.values[offset];
      switch (grid->write) {
        case Write::Distinct:
          if (written[offset]) internalError("a distinct scatter writes an element twice");
          written[offset] = true;
          [[fallthrough]];
        case Write::Last: element = tape[1]; return;
        case Write::Add:
          element = evaluate(grid->type == Type::Bool ? Op::Or : Op::Add, grid->type, grid->type,
                             element, tape[1]);
          return;
        case Write::Max:
          element = evaluate(Op::Max, grid->type, grid->type, element, tape[1]);
          return;
      }
    });
    return result;
  }

  void runLoop(const Control& loop) {
    const Bits count = loop.count ? sizesOf({loop.count})[0] : ~Bits{0};
    std::vector<TensorPointer> state;
    for (Grid initial : loop.initial) state.push_back(valueOf(initial));
    for (Bits trip = 0; trip < count; ++trip) {
      for (Grid grid : scopes_.bodyOf(&loop)) environment_.grids[grid].reset();
      environment_.symbols[loop.counter] = trip;
      for (std::size_t k = 0; k < state.size(); ++k) environment_.grids[loop.carried[k]] = state[k];
      if (loop.condition && !holds(loop.condition)) break;
      for (std::size_t k = 0; k < state.size(); ++k) {
        TensorPointer next = valueOf(loop.next[k]);
        if (next->sizes != state[k]->sizes) internalError("a carried grid changes its shape");
        state[k] = std::move(next);
      }
    }
    for (std::size_t k = 0; k < state.size(); ++k) environment_.grids[loop.results[k]] = state[k];
  }

  Tape& tapeOf(const Exprs& roots) {
    auto& candidates = tapes_[roots.back()];
    for (auto& [key, tape] : candidates) {
      if (key == roots) return *tape;
    }
    return *candidates.emplace_back(roots, std::make_unique<Tape>(roots, environment_)).second;
  }

  /// For expressions that use no axis.
  std::vector<Bits> evaluateAll(const Exprs& exprs) {
    std::vector<Bits> values;
    for (Expr expr : exprs) {
      if (expr->has(kRead)) {
        for (Grid grid : gridsReadBy(std::span(&expr, 1))) valueOf(grid);
      }
      Tape& tape = tapeOf({expr});
      tape.sweep({}, [&] { values.push_back(tape[0]); });
    }
    return values;
  }

  bool holds(Expr condition) { return evaluateAll({condition})[0] != 0; }

  Sizes sizesOf(const Exprs& exprs) {
    Sizes sizes;
    for (const Bits bits : evaluateAll(exprs)) {
      sizes.push_back(static_cast<std::int64_t>(bits));
      if (sizes.back() < 0) internalError("a size is negative");
    }
    return sizes;
  }

  LoopScopes scopes_;
  Environment environment_;
  std::unordered_map<Grid, Grids> operands_;
  std::unordered_map<Expr, std::vector<std::pair<Exprs, std::unique_ptr<Tape>>>> tapes_;
};

}  // namespace

std::vector<Tensor> interpret(const Graph& graph, std::vector<Tensor>& arguments) {
  Interpreter interpreter(graph, arguments);
  for (Grid effect : graph.effects) interpreter.valueOf(effect);
  std::vector<Tensor> results;
  results.reserve(graph.results.size());
  for (Grid result : graph.results) results.push_back(*interpreter.valueOf(result));
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    if (const Grid written = graph.arguments[k].written)
      arguments[k] = *interpreter.valueOf(written);
  }
  return results;
}

}  // namespace gridfuse
