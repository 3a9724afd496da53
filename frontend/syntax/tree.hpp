#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/diagnostic.hpp"
#include "ir/scalar.hpp"

namespace gridfuse::frontend {

// Name, spelling, precedence.
#define GRIDFUSE_OPERATORS(X) \
  X(Or, "or", 1)              \
  X(And, "and", 2)            \
  X(Not, "not", 3)            \
  X(Equal, "==", 4)           \
  X(NotEqual, "!=", 4)        \
  X(Less, "<", 4)             \
  X(LessEqual, "<=", 4)       \
  X(Greater, ">", 4)          \
  X(GreaterEqual, ">=", 4)    \
  X(Is, "is", 4)              \
  X(IsNot, "is not", 4)       \
  X(In, "in", 4)              \
  X(NotIn, "not in", 4)       \
  X(BitOr, "|", 5)            \
  X(BitXor, "^", 6)           \
  X(BitAnd, "&", 7)           \
  X(ShiftLeft, "<<", 8)       \
  X(ShiftRight, ">>", 8)      \
  X(Plus, "+", 9)             \
  X(Minus, "-", 9)            \
  X(Times, "*", 10)           \
  X(Divide, "/", 10)          \
  X(FloorDivide, "//", 10)    \
  X(Remainder, "%", 10)       \
  X(MatrixProduct, "@", 10)   \
  X(Invert, "~", 11)          \
  X(Power, "**", 12)

enum class Operator : std::uint8_t {
#define GRIDFUSE_OPERATOR_NAME(name, ...) name,
  GRIDFUSE_OPERATORS(GRIDFUSE_OPERATOR_NAME)
#undef GRIDFUSE_OPERATOR_NAME
};

struct OperatorInfo {
  std::string_view spelling;
  int precedence;
};

inline constexpr OperatorInfo kOperators[] = {
#define GRIDFUSE_OPERATOR_INFO(name, spelling, precedence) {spelling, precedence},
    GRIDFUSE_OPERATORS(GRIDFUSE_OPERATOR_INFO)
#undef GRIDFUSE_OPERATOR_INFO
};

constexpr const OperatorInfo& infoOf(Operator op) { return kOperators[static_cast<int>(op)]; }
constexpr bool isComparison(Operator op) { return op >= Operator::Equal && op <= Operator::NotIn; }

// Each form, and its children.
#define GRIDFUSE_FORMS(X)                                                            \
  X(Missing)       /* a part that was left out */                                    \
  X(Name)          /* none */                                                        \
  X(Number)        /* none */                                                        \
  X(Imaginary)     /* none */                                                        \
  X(String)        /* none */                                                        \
  X(Format)        /* the parts of an f-string */                                    \
  X(None)          /* none */                                                        \
  X(Ellipsis)      /* none */                                                        \
  X(Tuple)         /* items */                                                       \
  X(List)          /* items */                                                       \
  X(Starred)       /* value */                                                       \
  X(Keyword)       /* value */                                                       \
  X(Unary)         /* operand */                                                     \
  X(Binary)        /* left, right */                                                 \
  X(Chain)         /* first, then a Unary for each further operand of `a < b < c` */ \
  X(Conditional)   /* condition, if true, if false */                                \
  X(Call)          /* function, arguments */                                         \
  X(Attribute)     /* object */                                                      \
  X(Subscript)     /* object, index */                                               \
  X(Slice)         /* start, stop, step */                                           \
  X(Comprehension) /* element, clauses */                                            \
  X(Generator)     /* the same, in round brackets */                                 \
  X(Clause)        /* target, source, filters */                                     \
  X(Function)      /* body, parameters; a lambda's body is one Return */             \
  X(Parameter)     /* default, annotation */                                         \
  X(Import)        /* none; its value is the module */                               \
  X(ImportAll)     /* an Import */                                                   \
  X(Block)         /* statements */                                                  \
  X(Discard)       /* value */                                                       \
  X(Assign)        /* value, targets; also `def` and `import` */                     \
  X(Update)        /* value, target */                                               \
  X(If)            /* condition, block, block */                                     \
  X(While)         /* condition, block */                                            \
  X(For)           /* source, block, target */                                       \
  X(Break)         /* none */                                                        \
  X(Continue)      /* none */                                                        \
  X(Return)        /* value */                                                       \
  X(Assert)        /* condition, message */                                          \
  X(Raise)         /* exception */

enum class Form : std::uint8_t {
#define GRIDFUSE_FORM_NAME(name) name,
  GRIDFUSE_FORMS(GRIDFUSE_FORM_NAME)
#undef GRIDFUSE_FORM_NAME
};

enum class Passing : std::uint8_t { Positional, Rest, KeywordOnly };

/// The variables of a file, a function or a comprehension. A function's parameters come first.
struct Scope {
  std::vector<std::string> names;
  std::unordered_map<std::string, int> slots;
  std::string docstring;
  /// Of a generator that outlives its expression: one that a name holds, or that a loop is over.
  bool waits = false;
};

/// For each variable of the enclosing scope, whether anything may still read its value.
using LiveSet = std::vector<bool>;

struct Liveness {
  LiveSet after;
  LiveSet atHead;  ///< of a loop: as an iteration starts
};

struct Syntax {
  Form form = Form::Missing;
  Location location;
  std::vector<Syntax> children;
  /// The name, or the characters of a String.
  std::string text;
  Scalar number;
  Operator op = Operator::Plus;
  Passing passing = Passing::Positional;
  int height = 0;

  /// Of a Name: its variable, `hops` scopes out. With no slot, the name is the library's.
  int slot = -1;
  int hops = 0;
  std::shared_ptr<Scope> scope;        ///< of a file's Block, a Function or a comprehension
  std::shared_ptr<Liveness> liveness;  ///< of an If, While or For

  const Syntax& operator[](std::size_t position) const { return children[position]; }
  [[nodiscard]] bool isMissing() const { return form == Form::Missing; }
};

/// An indented outline of the tree.
std::string print(const Syntax& syntax);

}  // namespace gridfuse::frontend
