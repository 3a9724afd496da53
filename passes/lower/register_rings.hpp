#pragma once

#include <map>
#include <tuple>

#include "passes/lower/builder.hpp"
#include "passes/schedule/walk.hpp"

namespace gridfuse::passes {

/// The last rows of a GPU walk's fields, each thread having a block of points of each row.
/// Neighbours along the last axis come by shuffle, and along the middle one through shared memory.
/// A point outside the tile has any value.
class RegisterRings {
 public:
  /// `row` counts from the walk's position, and `y` and `x` from the thread's first point.
  struct Element {
    Grid field;
    int row, y, x;

    bool operator<(const Element& other) const {
      return std::tie(field->id, row, y, x) <
             std::tie(other.field->id, other.row, other.y, other.x);
    }
  };

  RegisterRings(const Walk& walk, KernelBuilder& builder);

  /// These go round the steps of one turn of the loop.
  void restore();
  void save();

  void set(const Element& element, Expr value) { values_[element] = value; }
  Expr get(const Element& element);

  /// Offers the other threads what they need for their `wanted` elements, as far as it is computed.
  void publish(const std::vector<Element>& wanted);
  /// Ends a step, after which its shared memory may be written again once the next has published.
  void forgetPublished();

 private:
  [[nodiscard]] Element ownRowOf(Element element) const;
  void fetchRow(const Element& element);

  const Walk& walk_;
  KernelBuilder& builder_;
  int width_, height_;
  std::map<Element, Grid> cells_;
  std::map<Element, Expr> values_, borrowed_;
  std::map<Element, Grid> published_;
};

}  // namespace gridfuse::passes
