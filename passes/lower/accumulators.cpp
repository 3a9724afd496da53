#include "passes/lower/accumulators.hpp"

#include <algorithm>
#include <map>

namespace gridfuse::passes {
namespace {

constexpr int kPartialsInFlight = 16;

/// Puts together the products that share a factor, taking the side with more of them. Each is then
/// needed only briefly, and the other side's few stay in registers.
void orderByFactor(std::vector<Accumulators::Term>& terms) {
  if (!std::ranges::all_of(terms, [](const auto& term) { return term.value.op() == Op::Mul; }))
    return;
  const auto memoryOf = [](Expr factor) {
    return factor.op() == Op::Load ? factor->buffer() : nullptr;
  };
  const Buffer* first = memoryOf(terms[0].value.operand(0));
  const auto factor = [&](const Accumulators::Term& term, int side) {
    return term.value.operand(memoryOf(term.value.operand(0)) == first ? side : 1 - side);
  };
  std::array<std::unordered_map<Expr, std::size_t>, 2> ranks;
  for (const Accumulators::Term& term : terms) {
    for (const int side : {0, 1}) ranks[side].emplace(factor(term, side), ranks[side].size());
  }
  const int side = ranks[0].size() >= ranks[1].size() ? 0 : 1;
  std::ranges::stable_sort(terms, {},
                           [&](const auto& term) { return ranks[side][factor(term, side)]; });
}

}  // namespace

Accumulators::Accumulators(KernelBuilder& builder, const std::vector<Reduction>& reductions,
                           Shape shape)
    : builder_(builder), shape_(shape), reductions_(reductions.size()) {
  for (std::size_t point = 0; point < shape.points; ++point) {
    for (const Reduction& reduction : reductions) {
      const Type type = reduction.term.type();
      Cell& cell = cells_.emplace_back(Cell{reduction.op, type, {}});
      for (std::size_t copy = 0; copy < shape.copies; ++copy) {
        cell.copies.push_back(newRegister(type, identityOf(cell.op, type), shape.varying));
      }
      if (shape.keepsTotals && cell.op == Op::Add && isFloat(type)) {
        const Type total = shape.wideTotals ? Type::F64 : type;
        cell.total = newRegister(total, constant(total, 0), shape.varying);
      }
    }
  }
}

Grid Accumulators::newRegister(Type type, Expr initial, bool varying) {
  const Grid cell =
      builder_.newMemory({.name = "sum", .type = type, .place = Place::Owned, .varying = varying});
  set(cell, initial);
  return cell;
}

Expr Accumulators::get(Grid cell) { return builder_.lower(read(cell, Exprs{0})); }

void Accumulators::set(Grid cell, Expr value) {
  builder_.emit(Store{builder_.access(cell, 0, boolean(true)), value});
}

void Accumulators::add(std::vector<Term> terms, bool fused) {
  fused_ = fused;
  if (fused) orderByFactor(terms);
  std::map<std::pair<std::size_t, std::size_t>, Expr> running;
  for (const Term& term : terms) {
    const std::size_t index = term.point * reductions_ + term.reduction;
    const Cell& cell = cells_[index];
    Expr& sum = running[{index, term.copy}];
    if (!sum) sum = get(cell.copies[term.copy]);
    sum = select(term.mask, withTerm(cell.op, sum, term.value, fused_), sum);
    builder_.emit(Let{{}, sum});
  }
  for (const auto& [at, sum] : running) set(cells_[at.first].copies[at.second], sum);
}

Expr Accumulators::joined(const Cell& cell) {
  Exprs values;
  for (const Grid copy : cell.copies) values.push_back(get(copy));
  for (std::size_t k = 0; k + 1 < values.size(); k += 2)
    values.push_back(apply(cell.op, {values[k], values[k + 1]}));
  return values.back();
}

bool Accumulators::hasTotals() const {
  return std::ranges::any_of(cells_, [](const Cell& cell) { return cell.total != nullptr; });
}

void Accumulators::flush() {
  builder_.forget();
  for (const Cell& cell : cells_) {
    if (cell.total == nullptr) continue;
    set(cell.total, get(cell.total) + cast(cell.total->type, joined(cell)));
    for (const Grid copy : cell.copies) set(copy, constant(cell.type, 0));
  }
}

Expr Accumulators::isDecided() {
  builder_.forget();
  Exprs values;
  for (const Cell& cell : cells_) values.push_back(joined(cell));
  values = acrossLanes(std::move(values));
  Expr decided = boolean(true);
  for (std::size_t k = 0; k < cells_.size(); ++k)
    decided = decided & (cells_[k].op == Op::Max ? values[k] : ~values[k]);
  return decided;
}

Exprs Accumulators::acrossLanes(Exprs values) {
  if (shape_.width == 1) return values;
  for (const Op op : {Op::Add, Op::Mul, Op::Min, Op::Max}) {
    Combine combine{op, shape_.width, {}, {}};
    for (std::size_t k = 0; k < cells_.size(); ++k) {
      if (cells_[k].op != op) continue;
      combine.values.push_back(values[k]);
      values[k] = builder_.local(values[k].type(), "total", shape_.width < builder_.lanes());
      combine.symbols.push_back(values[k]);
    }
    if (!combine.values.empty()) builder_.emit(std::move(combine));
  }
  return values;
}

void Accumulators::addPartials(const Share& share, const std::vector<Grid>& partials,
                               const std::function<Expr(std::size_t, Expr)>& offset,
                               const std::vector<Grid>& into) {
  std::vector<Grid> sums;
  for (std::size_t k = 0; k < cells_.size(); ++k) {
    const bool widens =
        cells_[k].op == Op::Add && cells_[k].type == Type::F32 && cells_.size() <= 24;
    const Type type = widens ? Type::F64 : into[k]->type;
    sums.push_back(newRegister(type, identityOf(cells_[k].op, type), shape_.varying));
  }
  // One block does this while the GPU waits, so it keeps many loads in flight.
  const int batch =
      builder_.isGpu() ? std::max(kPartialsInFlight / static_cast<int>(cells_.size()), 1) : 1;
  builder_.loop("chunk", 0, share.chunks, shape_.width * batch, [&](Expr first) {
    for (std::size_t k = 0; k < cells_.size(); ++k) {
      Expr sum = get(sums[k]);
      for (int step = 0; step < batch; ++step) {
        const Expr chunk = first + step * shape_.width + cast(Type::I64, lane(shape_.width));
        const Expr mask =
            builder_.lower(shape_.width > 1 || step > 0 ? lt(chunk, share.chunks) : boolean(true));
        const Expr part =
            builder_.lower(read(partials[k % reductions_], Exprs{offset(k, chunk)}, mask));
        sum = select(mask, apply(cells_[k].op, {sum, cast(sum.type(), part)}), sum);
      }
      set(sums[k], sum);
    }
  });
  Exprs values;
  for (const Grid sum : sums) values.push_back(get(sum));
  values = acrossLanes(std::move(values));
  for (std::size_t k = 0; k < cells_.size(); ++k) set(into[k], cast(into[k]->type, values[k]));
}

Expr Accumulators::joinChunks(const Share& share, Exprs& values) {
  // Lanes that share a result run along the chunks; otherwise each has results of its own.
  const bool shared = shape_.width > 1;
  const int own = shared ? 1 : builder_.lanes();
  const Expr position = cast(Type::I64, lane(builder_.lanes()));
  const auto points = static_cast<std::int64_t>(shape_.points);
  const auto offset = [&](std::size_t cell, Expr chunk) {
    const Expr row = (share.tile * points + cell / reductions_) * share.chunks + chunk;
    return shared ? row : row * own + position;
  };
  const Expr several = lt(1, share.chunks);
  std::vector<Grid> partials;
  for (std::size_t k = 0; k < reductions_; ++k) {
    partials.push_back(builder_.scratch(
        values[k].type(), select(several, share.tiles * share.chunks * (points * own), 0)));
  }
  std::vector<Grid> results;
  for (const Expr value : values)
    results.push_back(newRegister(value.type(), value, !shared && shape_.varying));
  const Grid complete = newRegister(Type::Bool, boolean(true), false);
  builder_.branch(several, [&] {
    const Expr leads = shared && builder_.isGpu() ? eq(position, 0) : boolean(true);
    for (std::size_t k = 0; k < cells_.size(); ++k) {
      builder_.emit(Store{builder_.access(partials[k % reductions_], offset(k, share.chunk), leads),
                          values[k]});
    }
    const Expr last = builder_.local(Type::Bool, "last", false);
    builder_.emit(Arrive{last, builder_.counters(), cast(Type::I32, share.tile),
                         cast(Type::I32, share.chunks)});
    set(complete, last);
    builder_.branch(last, [&] { addPartials(share, partials, offset, results); });
  });
  builder_.forget();
  for (std::size_t k = 0; k < values.size(); ++k) values[k] = get(results[k]);
  return get(complete);
}

void Accumulators::finish(const Share& share, const std::function<void(const Exprs&)>& use) {
  builder_.forget();
  Exprs values;
  for (const Cell& cell : cells_)
    values.push_back(cell.total != nullptr
                         ? get(cell.total)
                         : settled(cell.op, joined(cell), fused_ && shape_.isLong));
  values = acrossLanes(std::move(values));
  const Expr complete = share.chunks == 1 ? boolean(true) : joinChunks(share, values);
  for (std::size_t k = 0; k < values.size(); ++k)
    values[k] = builder_.let("total", cast(cells_[k].type, values[k]));
  builder_.branch(complete, [&] { use(values); });
}

}  // namespace gridfuse::passes
