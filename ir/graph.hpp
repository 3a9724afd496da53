#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/expr.hpp"
#include "ir/facts.hpp"
#include "ir/signature.hpp"

namespace gridfuse {

// A graph is the grids that its results reach. It has no blocks: a grid is inside a loop if it
// depends on the loop's counter or carried grids, and otherwise may be computed before it, even if
// the loop or branch that uses it never runs. So every grid must be safe to compute early: sizes
// are never negative, and a read's mask keeps it in range, given only the guards, the extents of
// the axes and the ranges of those counters that the grid depends on.
//
// Sizes and extents use no axis. They may use counters and read grids.

using Grids = std::vector<Grid>;
struct Control;

enum class GridKind : std::uint8_t {
  Input,    ///< `Graph::arguments[position]`
  Table,    ///< constant `values`, in row-major order
  Map,      ///< `body` at each point; a view if the body is one read
  Reduce,   ///< `body` combined over `extents`, whose axes follow the grid's own
  Scatter,  ///< `base`, with `body` written at `indexes` for each point of `extents` where `mask`
            ///< holds
  Carried,  ///< what a loop carries, as an iteration starts
  Result,   ///< result `position` of `control`
};

enum class Write : std::uint8_t {
  Distinct,  ///< no two points write one element: slice assignment
  Last,      ///< the last point in row-major order wins
  Add,
  Max,  ///< integers only
};

struct GridNode {
  GridKind kind = GridKind::Map;
  Type type = Type::F32;
  Exprs sizes;
  Location location;  ///< in the user's program, never the prelude
  int id = 0;         ///< larger than that of every grid that it uses

  Expr body;
  Exprs extents;
  /// Add, Mul, Min or Max (for bool, Min and Max only), in the grid's type, which is not a half
  /// float. With no terms the result is `identityOf`.
  Op combine = Op::Add;

  Grid base = nullptr;
  Exprs indexes;  ///< in range wherever `mask` holds
  Expr mask;
  Write write = Write::Distinct;

  const Control* control = nullptr;
  int position = 0;
  std::vector<Bits> values;

  /// The variable that it was first assigned to, if any. Only for dumps and `explain`.
  mutable std::string name;

  [[nodiscard]] int rank() const { return static_cast<int>(sizes.size()); }
  /// The extents of the axes that `body` uses.
  [[nodiscard]] Exprs domain() const;
};

enum class ControlKind : std::uint8_t { Loop, Branch, Vjp };

/// A node with several results.
struct Control {
  ControlKind kind = ControlKind::Loop;
  Location location;
  int id = 0;

  /// Loop: `carried` start as `initial`. While `counter < count` and `condition` holds, they become
  /// `next` and `counter`, a symbol that starts at 0, rises by 1. The results are the last
  /// `carried`. `count` is null in a `while` loop, and otherwise not negative.
  Expr counter, count;
  Grids initial, carried, next;
  /// Loop: may use `counter` and read `carried`, or grids made from them. Branch: picks the arm.
  Expr condition;

  /// Branch: the results, pairwise of one type and shape. Only the arm that is picked need run.
  Grids ifTrue, ifFalse;

  /// Vjp: result k is the sum of `seeds[j]` times the derivative of `outputs[j]` by `inputs[k]`,
  /// along every path that passes through that very grid.
  Grids outputs, seeds, inputs;

  Grids results;
};

/// Gives the node an id and keeps it. Every call makes a new grid, even of equal content.
Grid makeGrid(GridNode node);
Grid makeTable(Type type, Exprs sizes, std::vector<Bits> values, Location location = {});
Grid makeMap(Exprs sizes, Expr body, Location location = {});
Grid makeReduce(Op combine, Exprs sizes, Exprs extents, Expr body, Location location = {});
Grid makeScatter(Write write, Grid base, Exprs extents, Exprs indexes, Expr body, Expr mask,
                 Location location = {});
Grid makeCarried(Grid like, Location location = {});
Expr makeCounter(std::string name);
/// Keeps the control and fills in its `id` and `results`.
const Control* makeControl(Control control);

/// `grid[indexes]` where `mask` holds, else 0. The caller promises that the indexes, which are i64,
/// are in range wherever the mask holds.
Expr read(Grid grid, std::span<const Expr> indexes, Expr mask);
inline Expr read(Grid grid, std::span<const Expr> indexes = {}) {
  return read(grid, indexes, boolean(true));
}
Expr inBounds(std::span<const Expr> indexes, std::span<const Expr> sizes);
/// A read that promises nothing.
inline Expr readOrZero(Grid grid, std::span<const Expr> indexes) {
  return read(grid, indexes, inBounds(indexes, grid->sizes));
}
/// The value of a read of a Map, in terms of the Map's body.
Expr inlineRead(Expr read);
Expr identityOf(Op combine, Type type);
/// The mask of a Write::Last scatter, narrowed to the points that win. It is then Write::Distinct.
Expr winningPoints(Grid scatter);

/// An array or a number of the signature, which is flattened depth first.
struct Argument {
  std::string name;
  Grid grid = nullptr;  ///< null for a number
  Layout layout;
  Exprs sizes, strides;  ///< symbols that the call sets
  Expr number;           ///< the same

  /// What the call must leave in the array, or null if it is not assigned into.
  Grid written = nullptr;

  /// Whether it is a complex array that has been split. Then `grid` and `layout` have a last axis
  /// of 2 that the symbols lack, and the strides count pairs.
  [[nodiscard]] bool holdsPairs() const { return layout.order.size() > sizes.size(); }
};

/// A condition on the arguments' symbols under which a graph is right. If it fails, another version
/// is compiled; where there is no compiler, the call fails at `site`.
struct Guard {
  Expr holds;
  const Site* site = nullptr;
  Exprs details;
};

struct Graph {
  std::string name;
  std::vector<Argument> arguments;
  std::vector<Guard> guards;
  /// What the guards imply.
  Facts facts;
  /// The value of each argument symbol in the call that is being compiled.
  std::unordered_map<Expr, Bits> examples;

  /// Their sizes use only the arguments' symbols. They may repeat, or be inputs.
  Grids results;
  ResultTree resultTree;
  /// Once complex grids are split: which results are pairs of parts. Empty if there were none.
  std::vector<bool> complexResults;
  /// Computed only for the checks in them.
  Grids effects;
  /// For `explain`: each number that was fixed, and each extra version.
  std::vector<std::string> notes;

  Grid addArray(std::string name, const ArgumentSpec& spec);
  Expr addNumber(std::string name, const ArgumentSpec& spec);
  void addGuard(Guard guard);
  /// Its value in the call that is being compiled, if it uses nothing but arguments' symbols.
  [[nodiscard]] std::optional<Scalar> example(Expr expr) const;
  [[nodiscard]] bool givesPairs(std::size_t result) const {
    return !complexResults.empty() && complexResults[result];
  }
  /// Results, written arguments and effects.
  [[nodiscard]] Grids roots() const;
};

/// Every expression in a grid's own definition, sizes included.
Exprs expressionsOf(Grid grid);
/// The grids that a definition names, each once. For a Result, all that its control names.
Grids operandsOf(Grid grid);
Grids gridsReadBy(std::span<const Expr> exprs);
/// All that `roots` reach, loop bodies included, in order of id: each after its operands.
/// The search stops at grids whose id is below `oldest`, and leaves them out.
Grids reachable(const Grids& roots, int oldest = 0);

/// Copies a graph bottom-up, each grid once. A grid in which nothing changes is kept, not copied.
class GraphRewriter {
 public:
  /// Gets the old grid and the one with rewritten operands, and gives what replaces it: a grid of
  /// the same type and shape.
  using Rule = std::function<Grid(Grid old, Grid rebuilt)>;
  /// `exprRule` gets every other node than a read or a symbol, with rewritten operands.
  explicit GraphRewriter(Rule rule = {}, const std::function<Expr(Expr)>& exprRule = {});
  GraphRewriter(const GraphRewriter&) = delete;
  GraphRewriter& operator=(const GraphRewriter&) = delete;
  ~GraphRewriter() = default;

  /// A loop that changes gets a new counter and new carried grids, so two copies never share them.
  /// With a rule, every loop counts as changed.
  void replace(Grid from, Grid to) { grids_[from] = to; }
  void replace(Expr symbol, Expr to) { symbols_[symbol] = to; }

  /// Promises that nothing changes in grids whose id is below `oldest`, so they are not visited.
  void skipOlderThan(int oldest) { oldest_ = oldest; }

  /// Called before a loop's body is rebuilt, with the copy's counter, count and carried grids.
  void onEntering(std::function<void(const Control& loop)> hook) { entering_ = std::move(hook); }

  Grid operator()(Grid grid);
  Grids operator()(const Grids& grids);
  Expr operator()(Expr expr);
  Exprs operator()(const Exprs& exprs);
  Graph operator()(Graph graph);

 private:
  Grid rebuild(Grid grid);
  const Control* rebuild(const Control* control);
  const Control* rebuildLoop(const Control* loop);
  bool changes(const Control* loop);

  Rule rule_;
  int oldest_ = 0;
  std::function<void(const Control&)> entering_;
  ExprMap symbols_;
  Rewriter exprs_;
  std::unordered_map<Grid, Grid> grids_;
  std::unordered_map<const Control*, const Control*> controls_;
};

}  // namespace gridfuse
