// The elementwise functions that are one operator, or one of the IR's operations.

#include <fmt/core.h>

#include <algorithm>

#include "frontend/evaluate/builtins.hpp"
#include "frontend/evaluate/evaluator.hpp"
#include "frontend/values/broadcast.hpp"
#include "frontend/values/containers.hpp"

namespace gridfuse::frontend {
namespace {

constexpr std::pair<std::string_view, Operator> kBinaryFunctions[] = {
    {"add", Operator::Plus},
    {"subtract", Operator::Minus},
    {"multiply", Operator::Times},
    {"divide", Operator::Divide},
    {"floor_divide", Operator::FloorDivide},
    {"remainder", Operator::Remainder},
    {"power", Operator::Power},
    {"bitwise_and", Operator::BitAnd},
    {"bitwise_or", Operator::BitOr},
    {"bitwise_xor", Operator::BitXor},
    {"left_shift", Operator::ShiftLeft},
    {"right_shift", Operator::ShiftRight},
    {"equal", Operator::Equal},
    {"not_equal", Operator::NotEqual},
    {"less", Operator::Less},
    {"less_equal", Operator::LessEqual},
    {"greater", Operator::Greater},
    {"greater_equal", Operator::GreaterEqual},
};

constexpr std::pair<std::string_view, Operator> kUnaryFunctions[] = {
    {"negative", Operator::Minus}, {"positive", Operator::Plus}, {"invert", Operator::Invert}};

/// Whether the library has the operation under the IR's name for it.
bool isFunction(Op op) {
  const TypeRule rule = infoOf(op).rule;
  if (op == Op::Div || op == Op::Pow || op == Op::Round) return false;
  return op == Op::Abs || op == Op::Min || op == Op::Max || rule == TypeRule::Float ||
         rule == TypeRule::Maths;
}

using Element = std::function<Expr(Context&, Operands)>;

/// What a function gives, which decides what its `dtype=` means for the operands.
enum class Gives : std::uint8_t { Same, Magnitude, Truth };

/// An operand as NumPy converts it for a result of type `wanted`.
Value operandFor(Context& context, Value operand, Type wanted, Gives gives) {
  if (gives == Gives::Truth) {
    if (wanted != Type::Bool) context.refuse("the dtype of a comparison can only be bool");
    return operand;
  }
  const Expr number = operand.number();
  const Type own = number ? number.type() : toArray(context, operand).type;
  if (gives == Gives::Magnitude && isComplex(own) && isFloat(wanted)) wanted = complexOf(wanted);
  if (!castsWithinKind(own, wanted) && !(number && isInteger(own) && isInteger(wanted))) {
    context.refuse(
        fmt::format("dtype={} cannot take an operand of {}", nameOf(wanted), nameOf(own)),
        "convert it with astype()");
  }
  return &toArray(context, operand, wanted);
}

void addElementwise(Builtins& builtins, std::string_view name, int arity, Element element,
                    Gives gives = Gives::Same) {
  constexpr std::string_view kFormals[] = {"x *_ dtype=", "x1 x2 *_ dtype=", "x1 x2 x3 *_ dtype="};
  builtins.add(name, kFormals[arity - 1], [=](Evaluator& evaluator, const Values& given) {
    Context& context = evaluator.context;
    if (!given[arity].as<Tuple>()->items.empty()) {
      context.refuse(std::string(name) + "() got too many arguments", "name the output, as out=");
    }
    Values values(given.begin(), given.begin() + arity);
    for (Value& value : values) {
      if (given.back().is<None>()) break;
      value = operandFor(context, value, toType(context, given.back()), gives);
    }
    return elementwise(context, values, [&](Operands x) { return element(context, x); });
  });
}

Expr where(Context& context, Operands x) {
  const std::vector<OperandType> types = typesOf(x.subspan(1));
  Type type = promote(context, types);
  if (!x[0].weak && x[1].weak && x[2].weak) type = gridType(context, type);
  const Expr holds =
      x[0].value.type() == Type::I64 ? ne(x[0].value, 0) : cast(Type::Bool, x[0].value);
  return select(holds, convert(context, x[1], type), convert(context, x[2], type));
}

Expr joinParts(const Context& context, Operands x) {
  const Type type = complexOf(floatType(context, typesOf(x)));
  const Complex a = Complex::of(cast(type, x[0].value));
  const Complex b = Complex::of(cast(type, x[1].value));
  return Complex{isComplex(x[1].value.type()) ? a.real - b.imag : a.real,
                 isComplex(x[0].value.type()) ? a.imag + b.real : b.real}
      .joined();
}

/// Python's `complex` of scalars, and PyTorch's of grids.
Value makeComplex(Context& context, const Values& given) {
  Values values;
  for (const Value value : given) {
    // No int holds every u64.
    const Array* array = value.as<Array>();
    const bool isWide = array != nullptr && array->type == Type::U64;
    values.push_back(value.is<None>() ? Expr(0)
                     : isWide         ? Value(&toArray(context, value, Type::F64))
                                      : value);
  }
  if (const Expr number = toNumber(context, values[0]); number && given[1].is<None>()) {
    return cast(Type::C128, number);
  }
  if (std::ranges::all_of(values, [&](Value value) { return bool(toNumber(context, value)); })) {
    for (Value& value : values) value = toNumber(context, value);
  }
  return elementwise(context, values, [&](Operands x) { return joinParts(context, x); });
}

}  // namespace

void addScalarBuiltins(Builtins& builtins) {
  for (const auto& [name, op] : kBinaryFunctions) {
    addElementwise(
        builtins, name, 2,
        [op = op](Context& context, Operands x) { return binaryElement(context, op, x[0], x[1]); },
        isComparison(op) ? Gives::Truth : Gives::Same);
  }
  for (const auto& [name, op] : kUnaryFunctions) {
    addElementwise(builtins, name, 1, [op = op](Context& context, Operands x) {
      const bool negatesBool = op == Operator::Invert && x[0].value.type() == Type::Bool;
      return negatesBool ? ~x[0].value : unaryElement(context, op, x[0]);
    });
  }
  const auto addOperation = [&](std::string_view name, Op op) {
    addElementwise(
        builtins, name, infoOf(op).arity,
        [op](Context& context, Operands x) { return functionElement(context, op, x); },
        op == Op::Abs ? Gives::Magnitude : Gives::Same);
  };
  for (std::size_t k = 0; k < std::size(kOps); ++k) {
    if (const auto op = static_cast<Op>(k); isFunction(op)) addOperation(infoOf(op).spelling, op);
  }
  addOperation("rint", Op::Round);

  builtins.add("complex", "real= imag=", [](Evaluator& evaluator, const Values& given) {
    return makeComplex(evaluator.context, given);
  });
  addElementwise(builtins, "_complex", 2, joinParts);
  builtins.add("where", "condition x= y=", [](Evaluator& evaluator, const Values& given) {
    if (given[1].is<None>() && given[2].is<None>())
      return evaluator.callLibrary("nonzero", {given[0]});
    Context& context = evaluator.context;
    return elementwise(context, given, [&](Operands x) { return where(context, x); });
  });
  builtins.add("stop_gradient", "x", [](Evaluator& evaluator, const Values& given) {
    return mapLeaves(evaluator.context, given[0], [&](Value leaf) {
      return elementwise(evaluator.context, {&leaf, 1}, [](Operands x) {
        return eachPart(x[0].value, [](Expr part) {
          const bool hasGradient = isFloat(part.type()) && part.op() != Op::Const;
          return hasGradient ? apply(Op::StopGradient, {part}) : part;
        });
      });
    });
  });
  // Unlike an `assert`, the check goes with the number, and so into the kernel that needs it.
  builtins.add("_unless", "wrong number message", [](Evaluator& evaluator, const Values& given) {
    Context& context = evaluator.context;
    return context.checked(given[1].number(), ~truthOf(context, given[0]),
                           {.text = toText(context, given[2]), .raised = true});
  });
  // A sum or a product with the checks that the library's own arithmetic goes without.
  builtins.add("_as_written", "sign a b", [](Evaluator& evaluator, const Values& given) {
    const bool adds = toText(evaluator.context, given[0]) == "+";
    const Setting mode(evaluator.context.inPrelude, false);
    return evaluator.binary(adds ? Operator::Plus : Operator::Times, given[1], given[2]);
  });
  builtins.add("_bitcast", "x dtype", [](Evaluator& evaluator, const Values& given) {
    const Type type = toType(evaluator.context, given[1]);
    return elementwise(evaluator.context, {given.data(), 1},
                       [&](Operands x) { return bitcast(type, x[0].value); });
  });
}

}  // namespace gridfuse::frontend
