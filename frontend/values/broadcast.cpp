#include "frontend/values/broadcast.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/values/containers.hpp"
#include "frontend/values/wrapping.hpp"
#include "ir/print.hpp"

namespace gridfuse::frontend {
namespace {

/// Which of two sizes the result has. Two that are both 1 in the examples count as equal, which
/// serves every size.
Expr widerOf(Context& context, Expr a, Expr b) {
  if (a == b) return a;
  a = context.simplify(a);
  b = context.simplify(b);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const auto isOne = [&](Expr size) { return context.graph.example(size)->asInt() == 1; };
  if (context.isGuardable(a) && context.isGuardable(b)) {
    if (isOne(a) != isOne(b)) return isOne(a) ? b : a;
    return b->newest < a->newest ? b : a;
  }
  if (context.isGuardable(b)) std::swap(a, b);
  return context.isGuardable(a) && context.decide(eq(a, 1)) ? b : a;
}

std::string describeOperands(Context& context, std::span<const Array* const> arrays) {
  std::string text;
  Exprs sizes;
  for (const Array* array : arrays) {
    if (array == nullptr) continue;
    text += (text.empty() ? "the operands are " : " and ") + describe(context, *array);
    for (const Expr size : context.simplify(array->sizes)) sizes.push_back(size);
  }
  std::string_view separator = ", with ";
  visit(sizes, [&](Expr node) {
    if (node.op() != Op::Symbol || !context.isGuardable(node)) return;
    text +=
        fmt::format("{}{} = {}", std::exchange(separator, ", "), print(node), context.show(node));
  });
  return text;
}

Expr stretchedElement(Context& context, const Array& array, const Exprs& sizes,
                      const std::function<std::string()>& note) {
  if (array.sizes == sizes || array.sizes.empty()) return fieldOf(context, array)->element;
  return elementThrough(context, stretch(context, array, sizes, note));
}

}  // namespace

Exprs broadcastShape(Context& context, std::span<const Exprs> shapes) {
  Exprs sizes;
  for (const Exprs& shape : shapes) {
    if (shape.size() > sizes.size()) sizes.insert(sizes.begin(), shape.size() - sizes.size(), 1);
    for (std::size_t k = 0, to = sizes.size() - shape.size(); k < shape.size(); ++k, ++to) {
      sizes[to] = sizes[to] == 1 ? shape[k] : widerOf(context, sizes[to], shape[k]);
    }
  }
  return sizes;
}

Array stretch(Context& context, const Array& array, const Exprs& sizes,
              const std::function<std::string()>& note) {
  Exprs indexes;
  Expr mask = boolean(true);
  // Assignment lets a value have more axes than its target, if their sizes are 1.
  int to = static_cast<int>(sizes.size()) - array.rank();
  for (int k = 0; k < array.rank(); ++k, ++to) {
    const Expr own = context.simplify(array.sizes[k]);
    const Expr wanted = to < 0 ? 1 : context.simplify(sizes[to]);
    if (own == 1 || own == wanted) {
      indexes.push_back(own == 1 ? 0 : axis(to));
      continue;
    }
    if (context.selectionOf(own) != nullptr || context.selectionOf(wanted) != nullptr) {
      refuseSelection(context);
    }
    Message message{
        fmt::format("sizes {{}} and {{}} do not broadcast along axis {}", std::max(to, 0)),
        {wanted, own}};
    const Expr index = to < 0 ? 0 : axis(to);
    if (context.always(eq(own, wanted), message)) {
      indexes.push_back(index);
    } else if (context.isGuardable(own) && context.decide(eq(own, 1))) {
      context.graph.notes.push_back(fmt::format("line {}: this version broadcasts {}, which is 1",
                                                context.location.line, print(own)));
      indexes.emplace_back(0);
    } else if (context.isGuardable(own - wanted) && context.isGuardable(own)) {
      context.decide(eq(own, wanted));
      if (note) message.note = note();
      context.fail(std::move(message));
    } else {
      const Expr isOne = context.isGuardable(own) ? boolean(false) : eq(own, 1);
      if (!context.provesHere(eq(own, wanted))) context.require(eq(own, wanted) | isOne, message);
      indexes.push_back(select(isOne, 0, index));
      mask = mask & lt(indexes.back(), own);
    }
  }
  Array view = viewOf(context, array, sizes, std::move(indexes));
  view.mask = mask;
  return view;
}

Value elementwise(Context& context, std::span<const Value> values,
                  const std::function<Expr(Operands)>& element) {
  std::vector<const Array*> arrays;
  std::vector<Exprs> shapes;
  bool rowMajor = true;
  for (const Value value : values) {
    arrays.push_back(value.number() ? nullptr : &toArray(context, value));
    if (arrays.back() == nullptr) continue;
    shapes.push_back(arrays.back()->sizes);
    rowMajor = rowMajor && arrays.back()->keepsOrder();
  }
  const Exprs sizes = broadcastShape(context, shapes);
  std::vector<Operand> operands;
  const auto note = [&] { return describeOperands(context, arrays); };
  for (std::size_t k = 0; k < values.size(); ++k) {
    const bool weak = arrays[k] == nullptr;
    operands.push_back(
        {weak ? values[k].number() : stretchedElement(context, *arrays[k], sizes, note), weak});
  }
  const Expr body = element(operands);
  if (shapes.empty()) return body;
  return makeArray(context, sizes, allowWrapping(context, sizes, body), rowMajor);
}

Expr assignedElement(Context& context, const Array& target, Value value) {
  if (const Expr number = value.number()) return convertNumber(context, number, target.type);
  const Array& source =
      value.is<Array>() ? *value.as<Array>() : toArray(context, value, target.type);
  const auto note = [&] {
    const Array* both[] = {&target, &source};
    return describeOperands(context, both);
  };
  return cast(target.type, stretchedElement(context, source, target.sizes, note));
}

}  // namespace gridfuse::frontend
