#pragma once

#include <functional>

#include "frontend/values/array.hpp"

namespace gridfuse::frontend {

// Where two run-time paths meet, each variable needs one value that stands for both.

/// What two numbers or grids have in common.
struct Likeness {
  bool isNumber = false;
  Type type = Type::F32;
  Exprs sizes;
  /// Whether either is a number or a NumPy scalar, so that nothing can be written into it.
  bool isScalar = false;
};

/// Walks two values in step, and rebuilds what differs from what `leaf` gives for each pair of
/// numbers, grids or fields. Throws NeedsStatic if their structures differ.
class Zipper {
 public:
  Zipper(const Zipper&) = delete;
  Zipper& operator=(const Zipper&) = delete;
  virtual ~Zipper() = default;

  /// `subject` names the values in an error.
  Value operator()(Value a, Value b, std::string_view subject);

 protected:
  /// A `lenient` one promotes and broadcasts, as a comprehension's elements need.
  Zipper(Context& context, std::string_view paths, bool lenient)
      : context_(context), paths_(paths), lenient_(lenient) {}

  /// Only `a` can be Unused.
  virtual Value leaf(Value a, Value b) = 0;
  /// Sees a new list that stands for either of two.
  virtual void joinLists(Storage& joined, Value a, Value b);

  Likeness likenessOf(Value a, Value b);
  /// The element of a number, grid or field once it has the likeness.
  Expr elementAs(Value value, const Likeness& likeness);

  Context& context_;  // NOLINT(*-non-private-member-variables-in-classes)

 private:
  Value zip(Value a, Value b);
  Value zipPartial(Value a, Value b);
  [[noreturn]] void mismatch(Value a, Value b);

  std::string_view paths_;
  bool lenient_;
  std::string_view subject_;
};

/// Gives `a` where a condition holds, else `b`.
class Merger : public Zipper {
 public:
  Merger(Context& context, Expr condition, bool lenient = false);

  /// Says that the paths parted at this id, so that long work since is done only on its own path.
  Merger& partedAt(int birth) {
    parted_ = birth;
    return *this;
  }

 private:
  struct Merged {
    const Array* a;
    const Array* b;
    const Array* result;
  };

  Value leaf(Value a, Value b) override;
  [[nodiscard]] bool isWorthSkipping(const Exprs& elements) const;

  Expr condition_;
  int birth_ = Arena::current().nextId();
  int parted_ = birth_;
  std::vector<Merged> merged_;
};

/// The same for two fields of one type and shape. Both scalars are computed, unless it `skips`.
const Field* choose(Context& context, Expr condition, const Field& a, const Field& b,
                    bool skips = false);

}  // namespace gridfuse::frontend
