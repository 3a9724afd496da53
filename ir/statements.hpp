#pragma once

#include <vector>

#include "ir/kernel.hpp"

namespace gridfuse {

/// A statement as `std::visit` takes it.
inline const Statement::variant& variantOf(const Statement& statement) { return statement; }

/// The parts of a statement, whatever its kind.
struct Parts {
  std::vector<Expr*> evaluated;
  Exprs defined;
  std::vector<Block*> blocks;
  std::vector<const Buffer*> buffers;
};
Parts partsOf(Statement& statement);

/// What the statement itself evaluates: not the symbols that it binds, nor its blocks.
Exprs expressionsOf(const Statement& statement);
std::vector<const Block*> blocksOf(const Statement& statement);

}  // namespace gridfuse
