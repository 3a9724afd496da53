#pragma once

#include <span>
#include <string>
#include <vector>

#include "frontend/values/value.hpp"
#include "ir/graph.hpp"

namespace gridfuse::frontend {

struct Storage;
struct Syntax;

/// An error's text. If there are `details`, each stands for one "{}".
struct Message {
  std::string text;
  Exprs details;
  std::string note;
  /// Whether it is an error of the call even if no argument appears in it.
  bool raised = false;
};

inline const Message kOverflow{
    "this arithmetic overflows a 64-bit number", {}, "use floats, or a grid"};
/// Far enough below 2**63 for the rounding of a bound that is worked out in floats.
inline constexpr double kRoomyInteger = 9e18;

/// An error that Python would raise only on reaching it. The nearest run-time branch or loop turns
/// it into a check, unless it is `certain`: the arguments at hand are known to reach it.
struct Failure {
  Location location;
  Message message;
  bool certain = false;
  bool deferred = false;
};

/// A refusal that goes away if an enclosing loop is unrolled or an enclosing branch decided.
struct NeedsStatic : Error {
  NeedsStatic(Location location, std::string_view message, std::string_view note, Expr culprit)
      : Error(ErrorKind::Compile, location, message, note), culprit(culprit) {}
  /// The number that had to be known. Null if the trouble is that two paths disagree.
  Expr culprit;
};

/// A symbol that runs from 0 to `extent`: a loop's counter, or a comprehension's axis.
struct Variable {
  Expr symbol;
  Expr extent;  ///< null in a `while` loop
  /// Null for a counter. Else at least `extent`, and free of other comprehensions' variables.
  Expr bound;
  /// Whether a negative index that uses it counts from the end.
  bool wraps = true;
  int birth = 0;
};

/// One of the things that hold when the program reaches the place being elaborated.
struct Condition {
  enum class Kind : std::uint8_t { Branch, Loop, Comprehension };
  Expr holds;
  Kind kind = Kind::Branch;
  Expr variable;  ///< of the loop or comprehension, which `holds` says has been entered
  int birth = 0;

  /// The last answer of `branchesFrom` that ended here, so that many early exits stay linear.
  mutable std::size_t joinedFrom = 0;
  mutable Expr joined;
};

/// The elements that a boolean mask picks. An axis of size `count` stands for all the mask's axes.
struct Selection {
  Expr count;
  Expr source;  ///< the mask's element, by axis
  Exprs symbols, sizes;
  Expr picked;  ///< the same, by `symbols`
  Location location;
};

/// Says that a grid is no new value, but one of two that existed. Null stands for a new one.
struct Choice {
  Expr condition;
  Grid ifTrue, ifFalse;
};

/// A bound on the magnitude of an integer that is made of sizes, numbers and indexes.
struct Magnitude {
  double most = 0;  ///< in any call
  Expr formula;     ///< in this one, as a guardable float; null if it is made of data
  int depth = 0;    ///< of `formula`
};

/// The graph under construction, and what is known at the place being elaborated.
///
/// A grid may be computed early, so what keeps it safe is shown by `proves` and `always`, which use
/// only the guards and the ranges of the variables that a condition names. The path matters only to
/// whether a check is needed.
class Context {
 public:
  Context(Graph graph, Type defaultFloat);

  /// Whether only the arguments' symbols appear in it.
  [[nodiscard]] bool isGuardable(Expr expr) const;
  Expr simplify(Expr expr);
  Exprs simplify(const Exprs& exprs);
  bool proves(Expr condition);
  bool provesHere(Expr condition);
  /// What a guardable condition is for the examples, which a guard then keeps it.
  bool decide(Expr condition, const Message& otherwise = {});
  /// Proves it, or finds a guard that the examples pass and that implies it.
  bool always(Expr condition, const Message& otherwise = {});
  /// `size`, or 0 if it is negative.
  Expr nonNegative(Expr size);
  /// Makes a number a constant. `role` says what needs that, as in "an axis".
  Expr fix(Expr number, std::string_view role);
  /// The bounds of an integer over all variables, or only over those of comprehensions.
  Bounds extremes(Expr expr, bool overCounters = true);
  /// The most that an integer's magnitude can be, as a guardable float; null if that is not known.
  Expr magnitude(Expr number);

  /// `value`, with whatever it takes for the call to fail if it gets here and `condition` is false.
  Expr checked(Expr value, Expr condition, const Message& message);
  /// The same, even if no value is used.
  void require(Expr condition, const Message& message);
  /// Makes the path that threw it fail at run time, or rethrows it.
  void defer(Failure& failure);
  [[noreturn]] void fail(Message message) const;
  [[noreturn]] void refuse(std::string_view message, std::string_view note = {}) const;
  [[noreturn]] void needStatic(std::string_view message, std::string_view note = {},
                               Expr culprit = {}) const;
  [[nodiscard]] Error errorOf(const Failure& failure) const;
  /// A number for a message: its value in this call if that is known, else its formula.
  [[nodiscard]] std::string show(Expr number) const;

  void enter(Condition condition);
  void enter(Variable variable);
  /// The branch conditions from `path[first]` on.
  [[nodiscard]] Expr branchesFrom(std::size_t first) const;
  /// Those that were entered after `birth`, and inside the innermost loop.
  [[nodiscard]] Expr branchesSince(int birth) const;
  /// The comprehension variables that `exprs` use, with those that their extents use.
  [[nodiscard]] std::vector<Variable> axesOf(std::span<const Expr> exprs) const;
  [[nodiscard]] const Variable* innermostAxis() const;
  [[nodiscard]] const Selection* selectionOf(Expr size) const;
  /// Counts one step towards the limit on a graph's size.
  void spend();
  /// Counts items that stay in memory, as nothing is freed while elaborating.
  void hold(std::int64_t items);
  [[nodiscard]] std::int64_t spent() const { return spent_; }

  /// All that a failed or trial run of a loop's body has to undo.
  struct Checkpoint {
    std::size_t guards, notes, changes, effects, path, variables;
    Facts facts;
    Location location;
  };
  struct Change {
    Storage* storage;
    Value held;
    Location staleAt;
  };
  [[nodiscard]] Checkpoint checkpoint() const;
  void rollBack(const Checkpoint& to);

  Graph graph;
  Type defaultFloat;
  Location location;  ///< in the user's program
  bool inPrelude = false;
  /// Whether this run of a loop's body only finds out what it changes.
  bool inTrial = false;
  std::vector<Condition> path;
  std::vector<Variable> variables;
  std::vector<const Selection*> selections;
  /// Checks that no value carries. Each is true if it has failed.
  Exprs effects;
  /// How to undo each change to storage that is older than `journalBefore`.
  std::vector<Change> changes;
  int journalBefore = 0;
  /// The grids that hold a number round a loop, and so may decide a size, each with its loop.
  std::unordered_map<Grid, const Syntax*> numberGrids;

  std::int64_t aliasPairs = 0;
  /// One for all numbers, each of which may be made from a long chain of others.
  Intervals intervals;
  std::unordered_map<Grid, Magnitude> magnitudes;
  /// The grids in which run-time paths met, since `grad` goes by identity.
  std::unordered_map<Grid, Choice> choices;
  /// While an error's text is being made, the run-time numbers that it shows.
  Exprs* quoted = nullptr;

 private:
  [[nodiscard]] std::vector<Variable> variablesOf(std::span<const Expr> exprs) const;
  Facts factsFor(std::span<const Expr> exprs) const;
  [[nodiscard]] Expr reaching(Expr condition) const;
  /// A guardable condition that implies this one, or null.
  Expr sufficient(Expr condition);
  [[nodiscard]] bool example(Expr condition) const;
  void guard(Expr holds, const Message& otherwise);
  [[nodiscard]] std::pair<const Site*, Exprs> siteOf(const Message& message, bool ofGuard) const;

  int lastArgument_ = 0;
  std::int64_t spent_ = 0;
  std::int64_t held_ = 0;
  ExprSet proved_;
  ExprMap simplified_;
};

}  // namespace gridfuse::frontend
