#include "passes/lower/mailboxes.hpp"

#include "passes/lower/accumulators.hpp"

namespace gridfuse::passes {
namespace {

constexpr int kReadingWarps = 4;

Expr wide(double value) { return constant(Type::U64, value); }
Expr upperHalf(Expr word) { return apply(Op::Shr, {word, wide(32)}); }
Expr lowerHalf(Expr word) { return word & wide(0xffffffff); }
Expr asUpperHalf(Expr word) { return apply(Op::Shl, {word, wide(32)}); }

int wordsOf(Type type) { return bytesOf(type) > 4 ? 2 : 1; }
Type bitsTypeOf(Type type) { return wordsOf(type) == 2 ? Type::U64 : Type::U32; }

}  // namespace

Mailboxes::Mailboxes(KernelBuilder& builder, const std::vector<Reduction>& reductions, Expr boxes,
                     Expr iteration)
    : builder_(builder),
      reductions_(reductions),
      boxes_(builder.size(boxes)),
      iteration_(iteration),
      // A group may start the next iteration while another still reads this one's.
      half_(cast(Type::I64, iteration & constant(Type::U32, 1))),
      stamp_(cast(Type::U64, iteration + constant(Type::U32, 1))) {
  for (const Reduction& reduction : reductions) words_ += wordsOf(reduction.term.type());
  memory_ = builder.scratch(Type::U64, 2 * words_ * boxes_);
}

Expr Mailboxes::offsetOf(Expr box, int word, Expr half) const {
  return (half * words_ + word) * boxes_ + box;
}

std::vector<Sink> Mailboxes::posting(Expr box, const Exprs& values) const {
  std::vector<Sink> sinks;
  int word = 0;
  for (const Expr value : values) {
    const Type type = value.type();
    const Expr bits = cast(Type::U64, isFloat(type) ? bitcast(bitsTypeOf(type), value) : value);
    for (int part = 0; part < wordsOf(type); ++part, ++word) {
      const Expr content = asUpperHalf(stamp_) | (part == 0 ? lowerHalf(bits) : upperHalf(bits));
      sinks.push_back({memory_, {offsetOf(box, word, half_)}, content, boolean(true)});
      sinks.push_back({memory_, {offsetOf(box, word, 1)}, wide(0), mayHoldRubbish()});
    }
  }
  return sinks;
}

Exprs Mailboxes::await(Expr box, Expr mask) {
  const Grid kept = builder_.newMemory(
      {.name = "mail", .type = Type::U64, .place = Place::Owned, .count = words_});
  builder_.wideLoop("try", kSizeRange.high, [&](Expr /*attempt*/) {
    Expr arrived = boolean(true);
    for (int word = 0; word < words_; ++word) {
      const Expr content = builder_.lower(read(memory_, Exprs{offsetOf(box, word, half_)}, mask));
      builder_.emit(Store{builder_.access(kept, word, boolean(true)), content});
      arrived = arrived & eq(upperHalf(content), stamp_);
    }
    builder_.emit(Break{arrived | ~builder_.lower(mask)});
  });
  Exprs values;
  int word = 0;
  const auto next = [&] { return builder_.lower(read(kept, Exprs{word++})); };
  for (const Reduction& reduction : reductions_) {
    const Type type = reduction.term.type();
    Expr bits = lowerHalf(next());
    if (wordsOf(type) == 2) bits = bits | asUpperHalf(next());
    values.push_back(isFloat(type) ? bitcast(type, cast(bitsTypeOf(type), bits))
                                   : cast(type, bits));
  }
  return values;
}

Exprs Mailboxes::collect(Expr count) {
  std::vector<Grid> tiles;
  for (const Reduction& reduction : reductions_)
    tiles.push_back(builder_.newMemory({.name = "total",
                                        .type = reduction.term.type(),
                                        .place = Place::Tile,
                                        .count = 2 * kReadingWarps}));
  const Expr thread = cast(Type::I64, lane(builder_.lanes()));
  // Each box has one reader in a group, since more would only keep the writers waiting.
  builder_.branch(builder_.lower(lt(thread, kReadingWarps * kWarp)), [&] {
    Accumulators sums(builder_, reductions_, {.width = kWarp, .varying = true});
    builder_.loop("box", 0, count, kReadingWarps * kWarp, [&](Expr first) {
      const Expr mask = lt(first + thread, count);
      std::vector<Accumulators::Term> terms;
      for (const Expr value : await(first + thread, mask))
        terms.push_back({terms.size(), 0, 0, value, builder_.lower(mask)});
      sums.add(std::move(terms), false);
    });
    sums.finish({}, [&](const Exprs& totals) {
      for (std::size_t k = 0; k < totals.size(); ++k)
        builder_.storeAdjacent(tiles[k], half_ * kReadingWarps + floorDiv(thread, kWarp),
                               builder_.lower(eq(mod(thread, kWarp), 0)), {totals[k]});
    });
  });
  builder_.emit(Sync{});
  Exprs totals;
  for (std::size_t k = 0; k < tiles.size(); ++k) {
    Expr total;
    for (const Expr part :
         builder_.loadAdjacent(tiles[k], half_ * kReadingWarps, boolean(true), kReadingWarps))
      total = total ? apply(reductions_[k].op, {total, part}) : part;
    totals.push_back(total);
  }
  return totals;
}

}  // namespace gridfuse::passes
