#pragma once

#include "passes/lower/emit_nest.hpp"

namespace gridfuse::passes {

/// Emits the nests of a resident loop: all the groups of a cooperative launch share each, and wait
/// for each other after it.
class ResidentEmitter {
 public:
  explicit ResidentEmitter(KernelBuilder& builder);

  /// `iteration` is a u32 that counts from 0.
  void emit(const Nest& nest, Expr iteration);
  /// How many groups the nests so far can use.
  [[nodiscard]] Expr groups() const;

 private:
  /// Emits `nest` for every group of its schedule. `adapt` may change it for a group's chunk.
  Expr shareOut(const Nest& nest, const Schedule& schedule,
                const std::function<void(Nest&, Share&)>& adapt);
  void reduceInEveryGroup(const Nest& flat, const Schedule& schedule, Expr iteration);
  void waitForAll();
  /// Whether shared memory has room for a transposition, beside those of the nests before.
  bool claimTiles(const Schedule& schedule);

  KernelBuilder& builder_;
  Expr running_;
  Expr wanted_ = 1;
  int tileBytes_ = 0;
};

}  // namespace gridfuse::passes
