#include "tests/gradient/fixture.hpp"

namespace gridfuse {
namespace {

class Reads : public GradientTest {
 protected:
  /// The gradient through a view must be right, and take `sums` reductions and no scatter.
  void expectGathered(Grid x, const Exprs& sizes, const Exprs& indexes, int sums) {
    const Graph backward = expectRightGradient(lossOf(makeMap(sizes, readOrZero(x, indexes))), x);
    EXPECT_EQ(countOf(backward, GridKind::Scatter), 0) << print(backward);
    EXPECT_EQ(countOf(backward, GridKind::Reduce), sums) << print(backward);
  }

  int pick(int count) { return static_cast<int>(random() % count); }

  Expr randomIndex(int rank, const Exprs& sizes, int depth) {
    if (depth == 0) return pick(6) == 0 ? Expr(pick(3)) : axis(pick(rank));
    const Expr a = randomIndex(rank, sizes, depth - 1);
    const Expr size =
        pick(2) == 0 ? sizes[pick(static_cast<int>(sizes.size()))] : Expr(2 + pick(2));
    switch (pick(9)) {
      case 0: return a + pick(5) - 2;
      case 1: return size - 1 - a;
      case 2: return a * size + randomIndex(rank, sizes, 0);
      case 3: return a + randomIndex(rank, sizes, depth - 1);
      case 4: return floorDiv(a, size);
      case 5: return mod(a, size);
      case 6: return a * 2 - 1;
      case 7: return pick(2) == 0 ? minimum(a, size - 1) : maximum(a - 1, 0);
      default: return a;
    }
  }

  Expr i = axis(0), j = axis(1), k = axis(2);
};

TEST_F(Reads, ViewsAreGathered) {
  const Grid x = array({4, 6});
  const Expr h = x->sizes[0];
  const Expr w = x->sizes[1];
  expectGathered(x, {w, h}, {j, w - 1 - i}, 0);
  expectGathered(x, {h + 2, w + 2}, {i - 1, j - 1}, 0);
  expectGathered(x, {floorDiv(h, 2), floorDiv(w, 3)}, {2 * i + 1, 3 * j}, 0);
  expectGathered(x, {minimum(h, w)}, {i, i}, 0);
  expectGathered(x, {h * w}, {floorDiv(i, w), mod(i, w)}, 0);
  expectGathered(x, {w, h}, {floorDiv(i * h + j, w), mod(i * h + j, w)}, 0);
  expectGathered(x, {h, w}, {mod(i + 1, h), mod(j - integer(9), w)}, 0);
  expectGathered(x, {w, 5}, {2, i}, 1);
  expectGathered(x, {h, 3 * w}, {i, mod(j, w)}, 1);
  expectGathered(x, {2 * h, w}, {floorDiv(i, 2), j}, 1);
  expectGathered(x, {h + 2, w + 2}, {mod(i - 1, h), mod(j - 1, w)}, 0);
  expectGathered(x, {h, w, 3}, {i, mod(j + k - 1, w)}, 1);
}

TEST_F(Reads, AReshapeOfThreeAxesIsGathered) {
  const Grid x = array({2, 3, 4});
  const Exprs& s = x->sizes;
  const Expr flat = i * s[0] + j;
  expectGathered(x, {s[1] * s[2], s[0]},
                 {floorDiv(flat, s[1] * s[2]), mod(floorDiv(flat, s[2]), s[1]), mod(flat, s[2])},
                 0);
}

TEST_F(Reads, ClampedAndMirroredBordersAreGathered) {
  const Grid x = array({4, 6});
  const Expr h = x->sizes[0];
  const Expr w = x->sizes[1];
  graph.addGuard({le(2, h) & le(2, w)});
  const auto clamped = [](Expr index, Expr size) { return minimum(maximum(index, 0), size - 1); };
  const auto absolute = [](Expr index) { return apply(Op::Abs, {index}); };
  expectGathered(x, {h + 2, w + 2}, {clamped(i - 1, h), clamped(j - 1, w)}, 0);
  expectGathered(x, {h + 2, w}, {h - 1 - absolute(h - 1 - absolute(i - 1)), j}, 0);
  expectGathered(x, {h + 2, w}, {minimum(maximum(i - 1, 1 - i), 2 * h - 1 - i), j}, 0);
  expectGathered(x, {h, w}, {select(lt(i, 1), h - 1, i - 1), j}, 0);
}

TEST_F(Reads, AnIndexOutOfRangeIsNoDigit) {
  const Grid x = array({3, 4});
  const Expr w = x->sizes[1];
  expectRightGradient(lossOf(makeMap({w}, readOrZero(x, Exprs{2 * floorDiv(i, w) - 1, i + 1}))), x);
}

TEST_F(Reads, WindowsAreGathered) {
  const Grid x = array({9});
  const Expr n = x->sizes[0];
  expectGathered(x, {n, 3}, {i + j - 1}, 1);
  expectGathered(x, {floorDiv(n, 2), 2}, {2 * i + j}, 0);
  expectGathered(x, {floorDiv(n, 2), 3}, {2 * i + j - 1}, 1);
  expectGathered(x, {floorDiv(n, 2), 3}, {2 * i + 3 * j}, 1);
  expectGathered(x, {integer(2), integer(7)}, {i + j}, 1);
}

TEST_F(Reads, EachAdjointOfAConvolutionIsOneSumOfAProductOfReads) {
  const Grid x = array({2, 5});
  const Grid w = array({3, 2, 3});
  graph.addGuard(
      {eq(x->sizes[0], 2) & eq(w->sizes[0], 3) & eq(w->sizes[1], 2) & eq(w->sizes[2], 3)});
  const Expr tap = axis(3);
  const Expr term = readOrZero(x, Exprs{k, j + tap - 1}) * at(w, {i, k, tap});
  const Grid y = makeReduce(Op::Add, {3, x->sizes[1]}, {2, 3}, term);
  for (Grid input : {x, w}) {
    const Graph backward = expectRightGradient(lossOf(y), input);
    EXPECT_EQ(countOf(backward, GridKind::Reduce), 2);
    const Expr body = backward.results[0]->body->grid()->body;
    ASSERT_EQ(body.op(), Op::Mul) << print(backward);
    EXPECT_EQ(std::ranges::count(body->operands, Op::Read, &Expr::op), 2) << print(backward);
    const auto isMasked = [](Expr read) { return !read->mask().isTrue(); };
    EXPECT_EQ(std::ranges::count_if(body->operands, isMasked), 1) << print(backward);
  }
}

TEST_F(Reads, AWrittenOutWindowHasAGradientOfLinearSize) {
  constexpr int kTaps = 12;
  const Grid x = array({20});
  Expr best = readOrZero(x, Exprs{2 * i});
  for (int tap = 1; tap < kTaps; ++tap) best = maximum(best, readOrZero(x, Exprs{2 * i + tap}));
  const Graph backward = expectRightGradient(lossOf(makeMap({4}, best)), x);
  Exprs bodies;
  for (Grid grid : reachable(backward.roots())) {
    if (grid->body) bodies.push_back(grid->body);
  }
  int reads = 0;
  visit(bodies, [&](Expr expr) { reads += expr.op() == Op::Read && expr->grid() == x ? 1 : 0; });
  EXPECT_EQ(reads, kTaps);
}

TEST_F(Reads, SumsOverTheSameAxesShareAReduction) {
  const Grid x = array({5});
  const Expr n = x->sizes[0];
  const Grid loss = total({n, n}, sin(at(x, {i}) - number(3) * at(x, {j})));
  EXPECT_EQ(countOf(expectRightGradient(loss, x), GridKind::Reduce), 1);
}

TEST_F(Reads, RandomIndexesMatchFiniteDifferences) {
  for (int trial = 0; trial < 400 && !HasFailure(); ++trial) {
    graph = {};
    arguments.clear();
    std::vector<std::int64_t> shape(1 + pick(2));
    for (std::int64_t& size : shape) size = pick(5);
    const Grid x = array(shape);
    Grid view = x;
    for (int level = 1 + pick(2); level > 0; --level) {
      Exprs sizes(1 + pick(3));
      for (Expr& size : sizes) {
        const Exprs choices{1 + pick(3), integer(pick(5)), x->sizes[0], x->sizes.back()};
        size = choices[pick(4)];
      }
      Exprs indexes;
      for (int d = 0; d < view->rank(); ++d) {
        indexes.push_back(randomIndex(static_cast<int>(sizes.size()), x->sizes, pick(3)));
      }
      view = makeMap(sizes, readOrZero(view, indexes));
    }
    expectRightGradient(lossOf(view), x);
  }
}

}  // namespace
}  // namespace gridfuse
