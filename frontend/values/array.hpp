#pragma once

#include <optional>

#include "frontend/values/context.hpp"
#include "ir/complex.hpp"

namespace gridfuse::frontend {

struct Array;

/// An array's contents at one moment.
struct Field {
  static constexpr std::string_view kDescription = "a grid";
  Exprs sizes;
  /// By axis. It is one read of a grid, except in a comprehension or a masked selection.
  Expr element;
};

/// Something that a program can change in place: an array's memory, or a list. Mutation ends here,
/// as each write replaces what is `held`.
struct Storage {
  Value held;  ///< a Field or a Tuple
  int birth = Arena::current().nextId();
  /// Why it cannot be written, if it cannot.
  std::string_view frozen;
  bool rowMajor = false;
  bool isArgument = false;

  /// Others that may be the same memory, depending on strides or on the path taken.
  std::vector<Storage*> aliases;
  int mark = 0;  ///< scratch, for `inherit`
  /// Where one of them was written, after which this one's contents are unknown.
  Location staleAt;

  /// If a branch or an inner loop chose it among whole arrays: those. `identity` then tells at run
  /// time which of the innermost loop's first arrays it is, and is null if it may be another.
  std::vector<Storage*> choices;
  Expr identity;
  /// For `is`: the arrays that it stands for, each with when. Not always known if it `isCarried`.
  std::vector<std::pair<Expr, const Array*>> standsFor;
  bool isCarried = false;

  [[nodiscard]] bool isStale() const { return staleAt.file != nullptr; }
  [[nodiscard]] bool mayBe(const Storage& other) const;
  /// Whether the two were not yet known to be aliases.
  bool link(Storage& other);
  /// Links it to `source` and to all that `source` may be, among those older than `before`.
  bool inherit(Storage& source, int before);

  Value read(const Context& context) const;
  void write(Context& context, Value value);
  /// Changes it with no regard to aliases, but so that a loop can undo that.
  void set(Context& context, Value value, Location stale = {});
};

struct List {
  static constexpr std::string_view kDescription = "a list";
  Storage* storage;
};

/// A grid as the program sees it: all of some storage, or a view of another array.
struct Array {
  static constexpr std::string_view kDescription = "a grid";
  Storage* storage = nullptr;
  Type type = Type::F32;
  Exprs sizes;
  /// A NumPy scalar, which `+=` replaces and does not change.
  bool isScalar = false;
  bool readOnly = false;
  /// Whether its axes may be in another order than the storage's.
  bool permuted = false;
  /// Whether it is what `broadcast_to` gave, or a view of that.
  bool repeats = false;

  /// A view's element is `parent[indexes]` where `mask` holds. `checks` is True, inside the checks
  /// that an access must pass.
  const Array* parent = nullptr;
  Exprs indexes;
  Expr mask = boolean(true);
  Expr checks = boolean(true);
  /// Of a view that shows one part of a complex parent.
  Expr Complex::* part = nullptr;

  /// A view has one grid for each state of its storage, since `grad` goes by identity.
  mutable Value seen;
  mutable const Field* field = nullptr;

  [[nodiscard]] int rank() const { return static_cast<int>(sizes.size()); }
  [[nodiscard]] Expr identity() const { return parent == nullptr ? storage->identity : Expr(); }
  /// Whether an elementwise result of it is known to be in row-major order.
  [[nodiscard]] bool keepsOrder() const { return rank() < 2 || (storage->rowMajor && !permuted); }
  /// The same for a copy, in which NumPy puts the axes that a broadcast repeats innermost.
  [[nodiscard]] bool copyKeepsOrder() const { return keepsOrder() && (rank() < 2 || !repeats); }
};

const Field* fieldOf(Grid grid);
const Field* fieldOf(Context& context, const Array& array);
/// A grid of the array's contents, outside any comprehension.
Grid gridOf(Context& context, const Field& field);
/// A new grid whose element is `body`, unless it is better left as an expression.
const Field* define(Context& context, const Exprs& sizes, Expr body);
/// An array in storage of its own.
Array* arrayOf(const Field* field, bool rowMajor = true);
inline Array* makeArray(Context& context, const Exprs& sizes, Expr body, bool rowMajor = true) {
  return arrayOf(define(context, sizes, body), rowMajor);
}

/// A view that is not yet in the graph. The caller may add a mask and checks.
Array viewOf(Context& context, const Array& parent, Exprs sizes, Exprs indexes);
const Array* keepView(Context& context, Array view);
/// `value` inside the same checks as `checks`.
Expr withChecks(Expr checks, Expr value);
/// What a view shows, as an expression of its parent's grid.
Expr elementThrough(Context& context, const Array& view);
/// The same view, of the array that owns the storage.
Array flattened(const Array& view);

/// Writes `body`, by the target's axes, into it. `Write::Add` and `Write::Max` combine.
void write(Context& context, const Array& target, Expr body, Write how = Write::Distinct);

/// As in `f32[H - 2, W]`.
std::string describe(Context& context, const Array& array);
[[noreturn]] void refuseSelection(const Context& context);
/// Refuses a size that a grid's contents decide.
void requirePlainSize(const Context& context, Expr size);

}  // namespace gridfuse::frontend
