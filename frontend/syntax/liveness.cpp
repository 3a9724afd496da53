#include "frontend/syntax/liveness.hpp"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

namespace gridfuse::frontend {
namespace {

void include(LiveSet& live, const LiveSet& more) {
  for (std::size_t slot = 0; slot < live.size(); ++slot) live[slot] = live[slot] || more[slot];
}

bool hasGenerator(const Syntax& syntax) {
  return syntax.form == Form::Generator ? syntax.scope->waits
                                        : std::ranges::any_of(syntax.children, hasGenerator);
}

/// Walks statements backwards, turning what is live after each into what is live before it.
class LivenessFinder {
 public:
  explicit LivenessFinder(const LiveSet& always) : always_(always) {}

  void walk(Syntax& statement, LiveSet& live) {
    switch (statement.form) {
      case Form::Block:
        for (Syntax& child : std::views::reverse(statement.children)) walk(child, live);
        return;
      case Form::Assign:
        for (const Syntax& target : std::views::reverse(std::span(statement.children).subspan(1))) {
          assign(target, live);
        }
        return use(statement[0], 0, live);
      case Form::If: return branch(statement, live);
      case Form::While:
      case Form::For: return loop(statement, live);
      case Form::Break: live = loop_->after; return;
      case Form::Continue: live = loop_->atHead; return;
      case Form::Return:
      case Form::Raise: live = always_; [[fallthrough]];
      default: return use(statement, 0, live);
    }
  }

 private:
  /// `depth` counts the comprehensions between `syntax` and the scope.
  static void use(const Syntax& syntax, int depth, LiveSet& live) {
    if (syntax.form == Form::Name && syntax.slot >= 0 && syntax.hops == depth) {
      live[syntax.slot] = true;
    } else if (syntax.form == Form::Function) {
      for (const Syntax& parameter : std::span(syntax.children).subspan(1)) {
        use(parameter[0], depth, live);
      }
    } else if (syntax.scope) {
      const Syntax& firstSource = syntax[1][1];
      use(syntax[0], depth + 1, live);
      for (const Syntax& clause : std::span(syntax.children).subspan(1)) {
        for (const Syntax& part : clause.children) {
          use(part, &part == &firstSource ? depth : depth + 1, live);
        }
      }
    } else {
      for (const Syntax& child : syntax.children) use(child, depth, live);
    }
  }

  void assign(const Syntax& target, LiveSet& live) const {
    if (target.form == Form::Name) {
      live[target.slot] = always_[target.slot];
    } else if (target.form == Form::Subscript || target.form == Form::Attribute) {
      use(target, 0, live);
    } else {
      for (const Syntax& item : std::views::reverse(target.children)) assign(item, live);
    }
  }

  void branch(Syntax& statement, LiveSet& live) {
    statement.liveness = std::make_shared<Liveness>(Liveness{live, {}});
    LiveSet otherwise = live;
    walk(statement.children[1], live);
    walk(statement.children[2], otherwise);
    include(live, otherwise);
    use(statement[0], 0, live);
  }

  void loop(Syntax& statement, LiveSet& live) {
    statement.liveness = std::make_shared<Liveness>(Liveness{live, live});
    Liveness* const outer = std::exchange(loop_, statement.liveness.get());
    const bool isFor = statement.form == Form::For;
    if (!isFor || hasGenerator(statement[0])) use(statement[0], 0, loop_->atHead);

    // One walk finds what is live at the head. Only what is inside the body needs a second, and
    // leaving that out while an outer loop is on its first keeps nests from being exponential.
    const bool wasEstimating = std::exchange(estimating_, true);
    live = loop_->atHead;
    walk(statement.children[1], live);
    if (isFor) assign(statement[2], live);
    include(loop_->atHead, live);
    estimating_ = wasEstimating;
    if (!estimating_) walk(statement.children[1], live = loop_->atHead);

    live = loop_->atHead;
    if (isFor) use(statement[0], 0, live);
    loop_ = outer;
  }

  const LiveSet& always_;
  Liveness* loop_ = nullptr;
  bool estimating_ = false;
};

}  // namespace

void findLiveness(Syntax& body, const LiveSet& always) {
  LiveSet live = always;
  LivenessFinder(always).walk(body, live);
}

}  // namespace gridfuse::frontend
