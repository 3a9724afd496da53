#include "frontend/syntax/names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "frontend/syntax/annotation.hpp"
#include "frontend/syntax/liveness.hpp"

namespace gridfuse::frontend {
namespace {

std::span<Syntax> afterFirst(Syntax& syntax) { return std::span(syntax.children).subspan(1); }

[[noreturn]] void fail(const Syntax& syntax, const std::string& message) {
  throw Error(ErrorKind::Compile, syntax.location, message);
}

class Resolver {
 public:
  void file(Syntax& block) {
    open(block, false);
    declareAssigned(block);
    resolve(block);
    close(block);
  }

 private:
  struct OpenScope {
    Scope* scope;
    bool isFunction;
    /// The variables that a nested function reads, at times that cannot be foreseen.
    std::vector<int> captured;
    int loops = 0;
  };

  void open(Syntax& owner, bool isFunction) {
    owner.scope = std::make_shared<Scope>();
    open_.push_back({owner.scope.get(), isFunction});
  }

  void close(Syntax& body) {
    LiveSet always(open_.back().scope->names.size(), open_.size() == 1);
    for (const int slot : open_.back().captured) always[slot] = true;
    findLiveness(body, always);
    open_.pop_back();
  }

  bool declare(const std::string& name) {
    Scope& scope = *open_.back().scope;
    const bool isNew = scope.slots.emplace(name, scope.names.size()).second;
    if (isNew) scope.names.push_back(name);
    return isNew;
  }

  static bool isPartOfGrid(const Syntax& target) {
    return target.form == Form::Subscript ||
           (target.form == Form::Attribute && (target.text == "real" || target.text == "imag"));
  }

  void declareTarget(const Syntax& target) {
    if (target.form == Form::Name) {
      declare(target.text);
    } else if (target.form == Form::Tuple || target.form == Form::List) {
      if (std::ranges::count(target.children, Form::Starred, &Syntax::form) > 1) {
        fail(target, "only one target may have a '*'");
      }
      for (const Syntax& item : target.children) {
        declareTarget(item.form == Form::Starred ? item[0] : item);
      }
    } else if (!isPartOfGrid(target)) {
      fail(target, "cannot assign to this; assign to a name, a tuple or a subscript");
    }
  }

  void declareAssigned(Syntax& statement) {
    if (statement.form == Form::Assign || statement.form == Form::Update) {
      for (const Syntax& target : afterFirst(statement)) declareTarget(target);
    } else if (statement.form == Form::For) {
      declareTarget(statement[2]);
    }
    for (Syntax& child : statement.children) {
      if (child.form == Form::Block || child.form >= Form::Assign) declareAssigned(child);
    }
  }

  [[nodiscard]] bool isDeclared(const std::string& name) const {
    return std::ranges::any_of(open_,
                               [&](const OpenScope& s) { return s.scope->slots.contains(name); });
  }

  void lookUp(Syntax& name) {
    bool crossesFunction = false;
    for (OpenScope& outer : std::views::reverse(open_)) {
      if (const auto found = outer.scope->slots.find(name.text);
          found != outer.scope->slots.end()) {
        name.slot = found->second;
        if (crossesFunction) outer.captured.push_back(name.slot);
        return;
      }
      crossesFunction =
          crossesFunction || outer.isFunction || (outer.scope->waits && !inLoopSource_);
      ++name.hops;
    }
  }

  void function(Syntax& syntax) {
    for (Syntax& parameter : afterFirst(syntax)) resolve(parameter.children[0]);
    open(syntax, true);
    for (const Syntax& parameter : afterFirst(syntax)) {
      if (declare(parameter.text)) continue;
      fail(parameter, fmt::format("two parameters are named '{}'", parameter.text));
    }
    Syntax& body = syntax.children[0];
    declareAssigned(body);
    for (const Syntax& parameter : afterFirst(syntax)) {
      const std::optional<Annotation> annotation = annotationOf(parameter);
      if (!annotation || !annotation->sizes) continue;
      for (const Syntax& size : *annotation->sizes) {
        if (size.form == Form::Name && !isDeclared(size.text)) declare(size.text);
      }
    }
    for (Syntax& parameter : afterFirst(syntax)) resolve(parameter.children[1]);
    if (body.form == Form::Block && !body.children.empty() && body[0].form == Form::Discard &&
        body[0][0].form == Form::String) {
      syntax.scope->docstring = body[0][0].text;
    }
    resolve(body);
    close(body);
  }

  void comprehension(Syntax& syntax, bool waits) {
    // As in Python, the first source belongs to the scope outside.
    Syntax& firstSource = syntax.children[1].children[1];
    resolve(firstSource);
    open(syntax, false);
    syntax.scope->waits = waits;
    for (const Syntax& clause : afterFirst(syntax)) declareTarget(clause[0]);
    for (Syntax& clause : afterFirst(syntax)) {
      for (Syntax& part : clause.children) {
        if (&part != &firstSource) resolve(part);
      }
    }
    resolve(syntax.children[0]);
    open_.pop_back();
  }

  static bool isCallOf(const Syntax& syntax, std::string_view name) {
    return syntax.form == Form::Call && syntax[0].form == Form::Name && syntax[0].text == name;
  }

  /// A generator among its arguments is used up by the call, unless that `waits` to be looped over.
  void call(Syntax& syntax, bool waits) {
    for (Syntax& part : syntax.children) {
      if (part.form == Form::Generator && !waits) {
        comprehension(part, false);
      } else {
        resolve(part, waits);
      }
    }
  }

  /// One that need not wait is a list, but that over `grid` would be a grid.
  void generator(Syntax& syntax, bool waits) {
    waits = waits || isCallOf(syntax[1][1], "grid");
    if (!waits) syntax.form = Form::Comprehension;
    comprehension(syntax, waits);
  }

  void resolve(Syntax& syntax, bool waits = false) {
    const Form form = syntax.form;
    if (form == Form::Name) return lookUp(syntax);
    if (form == Form::Function) return function(syntax);
    if (form == Form::Comprehension) return comprehension(syntax, false);
    if (form == Form::Generator) return generator(syntax, waits);
    if (form == Form::Call)
      return call(syntax, waits && (isCallOf(syntax, "zip") || isCallOf(syntax, "enumerate")));
    if (form == Form::Return && !open_.back().isFunction)
      fail(syntax, "'return' outside a function");
    if (form == Form::ImportAll && open_.size() > 1) fail(syntax, "'import *' inside a function");
    if ((form == Form::Break || form == Form::Continue) && open_.back().loops == 0) {
      fail(syntax, form == Form::Break ? "'break' outside a loop" : "'continue' outside a loop");
    }
    if (form == Form::Update && syntax[1].form != Form::Name && !isPartOfGrid(syntax[1])) {
      fail(syntax[1], "cannot update this; update a name or a subscript");
    }
    const int entered = form == Form::For || form == Form::While ? 1 : 0;
    open_.back().loops += entered;
    const bool keepsValue =
        form == Form::For || (form == Form::Assign && syntax[1].form == Form::Name);
    for (Syntax& child : syntax.children) {
      const bool isValue = keepsValue && &child == &syntax[0];
      const bool outer =
          std::exchange(inLoopSource_, inLoopSource_ || (isValue && form == Form::For));
      resolve(child, isValue);
      inLoopSource_ = outer;
    }
    open_.back().loops -= entered;
  }

  std::vector<OpenScope> open_;
  /// A generator there lasts only as long as its loop, which liveness knows.
  bool inLoopSource_ = false;
};

}  // namespace

void resolveNames(Syntax& file) { Resolver().file(file); }

}  // namespace gridfuse::frontend
