#pragma once

#include <optional>
#include <unordered_set>

#include "frontend/evaluate/objects.hpp"
#include "frontend/values/array.hpp"
#include "ir/machine.hpp"

namespace gridfuse::frontend {

/// The branches to decide and the loops to unroll, as earlier attempts have found necessary.
struct Specialisations {
  std::unordered_set<const Syntax*> chosen;
  bool allBranches = false;
  /// What the library picks its algorithms for.
  DeviceKind device = DeviceKind::Cpu;
};

/// Thrown to elaborate the entry again, with more specialisations.
struct Restart {};

/// Sets a variable for as long as it lives.
template <class T>
class Setting {
 public:
  Setting(T& variable, std::type_identity_t<T> value)
      : variable_(variable), old_(std::exchange(variable, value)) {}
  ~Setting() { variable_ = old_; }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

 private:
  T& variable_;
  T old_;
};

/// Runs syntax trees as an interpreter would, on symbolic grids and numbers.
///
/// Both arms of a run-time branch are run. A write there is masked by the branch's condition, so
/// only variables need merging, which is done at a Junction.
class Evaluator {
 public:
  Evaluator(Context& context, Specialisations& specialisations)
      : context(context), specialisations_(specialisations) {}

  [[nodiscard]] DeviceKind device() const { return specialisations_.device; }

  // modules.cpp
  const Frame& run(const Module& module);
  /// Unbound if the library has no such name.
  Value library(std::string_view name);
  Value attribute(Value object, const std::string& name);

  // calls.cpp
  Value call(Value callee, Arguments arguments);
  Value callLibrary(std::string_view name, Values arguments);

  // operators.cpp
  Value binary(Operator op, Value a, Value b);
  Value unary(Operator op, Value a);
  Value getItem(Value object, Value index);
  void setItem(Value object, Value index, Value value);

  // comprehensions.cpp
  Sequence sequenceOf(Value iterable);
  /// Every item, which fixes how many there are.
  Values expand(Value iterable);
  /// The grid whose element at each index is what `element` gives for it.
  Value tabulate(const Exprs& sizes, const std::function<Value(const Values&)>& element);
  /// The terms combined in one reduction, and how many there are; nothing if it must be expanded.
  std::optional<std::pair<Value, Expr>> fold(Op combine, const Generator& generator, bool asFloats);

  // gradient.cpp
  Value gradient(Value loss, Value inputs);

  // branches.cpp
  /// Picks a specialisation that may avoid the refusal; false if there is none.
  bool specialise(const NeedsStatic& refusal);

  Context& context;

 private:
  friend class LoopBuilder;
  class Resumed;

  /// A place where run-time paths meet. Each arrives with a condition and its values.
  struct Junction {
    struct Arrival {
      Expr when;
      Values state;
    };
    std::size_t pathDepth = 0;
    std::size_t travellingAtStart = 0;
    std::vector<Arrival> arrivals;
    int birth = Arena::current().nextId();
  };

  struct Loop {
    const Liveness* liveness = nullptr;
    Junction* breaks = nullptr;
    Junction* continues = nullptr;
    /// Whether it runs in the compiled program, where every way out passes the end of the body.
    bool isCompiled = false;
  };
  /// After its variables, the state of a compiled loop has these.
  enum LoopFlag : std::uint8_t { kDone, kReturned, kResult, kLoopFlags };

  struct Activation {
    const Syntax* syntax = nullptr;
    Frame* frame = nullptr;
    Activation* caller = nullptr;
    std::size_t undecidedAtStart = 0;
    Junction returns;
    Loop* loop = nullptr;
    Loop* compiledLoop = nullptr;
    /// How many paths are on their way to a junction.
    std::size_t travelling = 0;
    /// Whether conditions on the arguments are decided, not compiled.
    bool isSpecialised = false;
  };

  /// A gradient inside a compiled loop, whose earlier iterations it cannot see.
  struct OpenGradient {
    Grid loss;
    Grids inputs;
    Location location;
  };

  // expressions.cpp
  Value evaluate(const Syntax& syntax);
  Value evaluateCompound(const Syntax& syntax);
  Value lookUp(const Syntax& name);
  Values evaluateItems(std::span<const Syntax> items);
  Value evaluateCall(const Syntax& syntax);
  Message evaluateMessage(const Syntax& syntax);
  Value makeFunction(const Syntax& syntax);
  void locate(const Syntax& syntax);
  Frame* makeFrame(const Scope& scope, Frame* parent);

  // statements.cpp. A `bool` result says whether any path goes on to the next statement.
  bool execute(const Syntax& statement);
  std::pair<Value, Value> evaluateTarget(const Syntax& target);
  void assign(const Syntax& target, Value value);
  void unpack(const Syntax& target, Value value);
  void update(const Syntax& statement);
  [[nodiscard]] bool updatesArgument(const Array& scalar, Value result) const;
  Value updated(Operator op, Value old, Value operand);
  bool executeAssert(const Syntax& statement);
  bool raise(const Syntax& statement, Message message);

  // branches.cpp
  Expr condition(const Syntax& syntax);
  /// The condition, or True or False if it is known or has to be decided.
  Expr settle(Expr holds, const Syntax& syntax);
  Value choose(Expr holds, const Syntax& syntax, const std::function<Value()>& ifTrue,
               const std::function<Value()>& ifFalse);
  Value evaluateLogical(const Syntax& syntax);
  Value evaluateChain(const Syntax& chain, std::size_t next, Value left);
  /// Runs an arm. It gets the junction that it is on its way to, unless it is the only one that
  /// runs.
  using Arm = std::function<bool(bool taken, Junction* end)>;
  bool branch(Expr holds, const Syntax& syntax, const LiveSet& live, const Arm& arm);
  void runArms(Expr holds, const LiveSet& live, const Arm& arm, Junction& end);
  /// `end` is the junction of the `if` that this is an `elif` of.
  bool executeIf(const Syntax& statement, Junction* end);
  /// Runs it, and turns a Failure into the end of its path.
  bool attempt(const std::function<bool()>& body);
  [[nodiscard]] Junction openJunction() const;
  [[nodiscard]] Values snapshot(const LiveSet& live) const;
  void arrive(Junction& junction, Values state);
  Junction::Arrival merge(std::span<Junction::Arrival> arrivals, bool ofVariables, int parted);
  std::optional<Values> join(Junction& junction, bool ofVariables = true);
  bool resume(Junction& junction);
  void leaveLoop(bool isBreak);
  void leaveFunction(Value result);

  // loops.cpp
  bool executeLoop(const Syntax& statement);
  void runIteration(const Syntax& statement, Loop& loop, Value item);
  [[nodiscard]] bool prefersUnrolling(const Sequence& sequence) const;

  // calls.cpp
  Values bind(const Function& function, Arguments arguments);
  Value invoke(const Function& function, Values bound);
  Value resolve(const Overloaded& overloaded, const Arguments& arguments);

  // annotations.cpp
  void checkAnnotations(const Syntax& function);

  // comprehensions.cpp
  Generator makeGenerator(const Syntax& syntax);
  Value evaluateComprehension(const Syntax& syntax);
  void expandClauses(const Generator& generator, std::size_t clause, Values& items);
  Value enterAxes(Value source);
  Expr enterClauses(const Generator& generator, bool makesGrid);

  // modules.cpp
  Value import(const Syntax& syntax);
  Value global(const Syntax& name);
  Value member(const Namespace& space, const std::string& name);
  [[noreturn]] void refuseName(std::string_view what, std::string_view name,
                               const std::vector<std::string_view>& known, std::string_view prefix);

  Specialisations& specialisations_;
  Frame* frame_ = nullptr;
  Activation* activation_ = nullptr;
  Frame preludeFrame_;
  std::unordered_map<std::string, Value> library_;
  std::unordered_map<const Module*, const Frame*> files_;
  /// The compiled branches in force that could be decided by a guard instead.
  std::vector<const Syntax*> undecided_;
  std::vector<OpenGradient> openGradients_;
  /// What ended the last path to fail.
  Failure lastFailure_;
  /// Of the last `if` or `assert`.
  bool conditionUsedArguments_ = false;
  int callDepth_ = 0;
  int expressionDepth_ = 0;
  int compiledLoopDepth_ = 0;
  /// How many copies of the current statement short loops have made.
  std::int64_t copies_ = 1;
};

/// Python's `str(value)`.
std::string textOf(Context& context, Value value);

}  // namespace gridfuse::frontend
