#pragma once

#include <memory_resource>
#include <span>
#include <string>
#include <vector>

#include "ir/plan.hpp"
#include "runtime/arrays/array.hpp"

namespace gridfuse {

using Values = std::span<const gridfuse_value>;

/// A call's arguments, checked, with their arrays and numbers listed depth first.
class Arguments {
 public:
  struct Leaf {
    const gridfuse_value* value;
    Array array;  ///< of an array: the caller's, or a copy that kernels use in its place
    bool isImaginary = false;  ///< a complex number is two leaves, of which this is the second

    [[nodiscard]] bool isArray() const { return value->kind == GRIDFUSE_ARRAY; }
    [[nodiscard]] Bits number() const {
      if (isImaginary) return value->count;
      const auto bits = static_cast<Bits>(value->as.integer);
      return value->type == GRIDFUSE_BOOL ? Bits{bits != 0} : bits;
    }
  };

  Arguments(Values values, Workspace& workspace);

  [[nodiscard]] std::span<Leaf> leaves() { return leaves_; }
  [[nodiscard]] std::span<const Leaf> leaves() const { return leaves_; }

  [[nodiscard]] Signature signature() const;
  /// Whether code for `signature` suits these arguments, if its guards hold.
  [[nodiscard]] bool match(const Signature& signature) const;
  /// The same, whatever their strides.
  [[nodiscard]] bool haveFormOf(const Signature& signature) const;
  /// Sets the registers of a plan's arguments. True if that changed a size, a stride or a number,
  /// which are all that a prologue reads.
  bool bind(const Plan& plan, Bits* registers) const;

 private:
  void flatten(Values values, int depth, Workspace& workspace);

  Values values_;
  std::pmr::vector<Leaf> leaves_;
  std::size_t itemCount_ = 0;
};

/// As in "(f32[:, :], steps=int)".
std::string printSignature(const Signature& signature);

}  // namespace gridfuse
