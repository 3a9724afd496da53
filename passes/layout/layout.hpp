#pragma once

#include "passes/context.hpp"
#include "passes/program.hpp"

namespace gridfuse::passes {

/// Orders every nest's axes as its operands lie in memory, and lays out what it stores to match.
/// Where many channels are read or added at one computed position, they become innermost:
///
///   out[n, c] = image[c, y[n], x[n]]   first copies `image` into the order (y, x, c)
void chooseLayouts(Program& program, const Graph& graph, Context& context);

/// An axis of size 1 fits the code for several layouts, whose sums may differ in their last bits.
/// These guards leave it to the layout that `Layout::of` gives, whatever was compiled before.
void guardLayouts(Graph& graph);

Order rowMajor(std::size_t rank);
/// The strides of an argument, as far as its layout tells them.
Exprs stridesOf(const Argument& argument);
Exprs denseStrides(const Exprs& sizes, const Order& order);

}  // namespace gridfuse::passes
