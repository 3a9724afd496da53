#include "ir/nesting.hpp"

#include <algorithm>

namespace gridfuse {
namespace {

void hoist(std::vector<Suite>& path, const Loops& loops) {
  for (std::size_t depth = path.size(); depth-- > 0;) {
    const Control* control = path[depth].control;
    if (!loops.empty() && control == loops.front()) return;
    if (control->kind == ControlKind::Loop) path.resize(depth);
  }
}

/// Passes take the square of a nest's depth, so a long chain of branches is cut into parts that
/// run one after another.
void limitDepth(std::vector<Suite>& path) {
  constexpr std::ptrdiff_t kDeepestBranches = 128;
  const auto isLoop = [](Suite suite) { return suite.control->kind == ControlKind::Loop; };
  const auto branches = std::find_if(path.rbegin(), path.rend(), isLoop).base();
  if (path.end() - branches >= kDeepestBranches) path.erase(branches, path.end());
}

Grids gridsIn(Expr expr) { return expr ? gridsReadBy(std::span(&expr, 1)) : Grids{}; }

}  // namespace

Nesting::Nesting(const Grids& roots, const LoopScopes& scopes) {
  const Grids& grids = scopes.grids();
  for (Grid grid : grids) {
    if (grid->kind != GridKind::Result) continue;
    leaders_.try_emplace(grid->control, grid);
  }
  usedAt(roots, {});
  for (auto each = grids.rbegin(); each != grids.rend(); ++each) {
    const Grid grid = *each;
    if (leaderOf(grid) != grid) continue;
    Path& path = paths_[grid];
    hoist(path, scopes.loopsOf(grid));
    if (grid->kind == GridKind::Result && grid->control->kind != ControlKind::Vjp) {
      if (grid->control->kind == ControlKind::Branch) limitDepth(path);
      placeOperands(*grid->control, path);
    } else {
      usedAt(operandsOf(grid), path);
    }
  }
  for (Grid grid : grids) {
    if (leaderOf(grid) != grid) continue;
    const Suite suite = suiteOf(grid);
    members_[suite.control][suite.isElse ? 1 : 0].push_back(grid);
  }
}

Suite Nesting::suiteOf(Grid grid) const {
  const Path& path = paths_.at(leaderOf(grid));
  return path.empty() ? Suite{} : path.back();
}

const Grids& Nesting::membersOf(Suite suite) const {
  static const Grids kNone;
  const auto found = members_.find(suite.control);
  return found == members_.end() ? kNone : found->second[suite.isElse ? 1 : 0];
}

Grid Nesting::leaderOf(Grid grid) const {
  const auto found = leaders_.find(grid->control);
  return found == leaders_.end() ? grid : found->second;
}

void Nesting::usedAt(const Grids& grids, const Path& user) {
  for (Grid grid : grids) {
    Path& path = paths_.try_emplace(leaderOf(grid), user).first->second;
    path.erase(std::ranges::mismatch(path, user).in1, path.end());
  }
}

void Nesting::placeOperands(const Control& control, const Path& path) {
  Path inner = path;
  inner.push_back({&control, false});
  usedAt(gridsIn(control.count), path);
  usedAt(control.initial, path);
  usedAt(gridsIn(control.condition), control.kind == ControlKind::Loop ? inner : path);
  for (const Grids* list : {&control.carried, &control.next, &control.ifTrue}) usedAt(*list, inner);
  inner.back().isElse = true;
  usedAt(control.ifFalse, inner);
}

}  // namespace gridfuse
