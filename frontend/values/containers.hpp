#pragma once

#include <optional>

#include "frontend/values/array.hpp"

namespace gridfuse::frontend {

// Tuples and lists, and conversions among the kinds of value.

Value makeTuple(Context& context, Values items);
Value makeText(Context& context, Text text);
Value makeList(Context& context, Values items);
Value shapeValue(Context& context, const Exprs& sizes);
/// The items of a tuple or a list; null for anything else.
const Values* itemsOf(const Context& context, Value value);
/// Refuses a list whose length has changed during a loop over it.
void requireLength(const Context& context, Value items, std::size_t length);
/// Tuples and lists of the same structure, with each other item replaced.
Value mapLeaves(Context& context, Value tree, const std::function<Value(Value)>& change,
                int depth = 0);
/// Changes a list's items in place, on the paths that reach this place.
void changeList(Context& context, const List& list, const std::function<void(Values&)>& change);

/// What `numpy.asarray` makes of a grid, a number, a range, or nested tuples and lists.
const Array& toArray(Context& context, Value value, std::optional<Type> type = {});
/// The number that a number or a rank-0 grid holds; null for anything else.
Expr toNumber(Context& context, Value value);
/// The same, but it must be an integer. `role` is for the error, as in "a size".
Expr toInteger(Context& context, Value value, std::string_view role);
std::int64_t toConstant(Context& context, Value value, std::string_view role);
/// One size or several, none of them checked.
Exprs toSizes(Context& context, Value value);
/// Python's `bool(value)`.
Expr truthOf(Context& context, Value value);

/// `options[position]`, where `position` is in range.
Expr pick(Expr position, std::span<const Expr> options);

}  // namespace gridfuse::frontend
