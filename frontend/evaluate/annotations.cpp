// Checks a call's arguments against their annotations, and binds the sizes that those name.

#include <fmt/core.h>

#include <algorithm>

#include "frontend/evaluate/evaluator.hpp"
#include "frontend/syntax/annotation.hpp"
#include "frontend/values/containers.hpp"
#include "frontend/values/types.hpp"

namespace gridfuse::frontend {
namespace {

std::string_view pythonName(Type type) {
  if (isComplex(type)) return "a complex number";
  return type == Type::Bool ? "a bool" : isFloat(type) ? "a float" : "an int";
}

[[noreturn]] void refuseArgument(Context& context, const Syntax& parameter, std::string_view wanted,
                                 Value got) {
  const std::string shown = got.is<Array>() ? describe(context, *got.as<Array>())
                            : got.number()  ? std::string(pythonName(got.number().type()))
                                            : std::string(got.description());
  context.fail({.text = fmt::format("'{}' must be {}, not {}", parameter.text, wanted, shown),
                .raised = true});
}

/// Such as `F32[N]` or `f23[N]`. Other libraries' annotations, which are ignored, have longer
/// names.
bool isMisspeltType(const Syntax& written) {
  if (written.form != Form::Subscript || written[0].form != Form::Name) return false;
  const std::size_t lastLetter = written[0].text.find_last_not_of("0123456789");
  return std::string_view("fiucbFIUCB").find(written[0].text[0]) != std::string_view::npos &&
         lastLetter < 2 && lastLetter + 1 < written[0].text.size();
}

/// Dumps and errors then show an argument's size under the program's name for it.
void nameSize(Expr size, const std::string& name) {
  if (size.op() != Op::Symbol || !size->symbol().name.ends_with(']')) return;
  const_cast<SymbolInfo&>(size->symbol()).name = name;  // NOLINT(*-const-cast)
}

}  // namespace

void Evaluator::checkAnnotations(const Syntax& function) {
  struct SizeCheck {
    const Syntax* parameter;
    const Syntax* written;
    int axis;
    Expr size;
  };
  std::vector<SizeCheck> checks;
  for (std::size_t slot = 0; slot + 1 < function.children.size(); ++slot) {
    const Syntax& parameter = function[slot + 1];
    const std::optional<Annotation> annotation = annotationOf(parameter);
    Value& value = frame_->slots[slot];
    if (!annotation && isMisspeltType(parameter[1])) {
      locate(parameter[1]);
      context.refuse(fmt::format("unknown type '{}'", parameter[1][0].text));
    }
    if (!annotation || parameter.passing == Passing::Rest ||
        (value.is<None>() && parameter[0].form == Form::None)) {
      continue;
    }
    locate(parameter);
    const Type type = annotation->type;
    if (annotation->isNumber) {
      const Expr number = toNumber(context, value);
      if (!number || number.type() > type)
        refuseArgument(context, parameter, pythonName(type), value);
      value = cast(type, number);
      continue;
    }
    const std::span<const Syntax> written = annotation->sizes.value_or(std::span<const Syntax>());
    const bool isOpen =
        !annotation->sizes || std::ranges::count(written, Form::Ellipsis, &Syntax::form) == 1;
    const int rank = static_cast<int>(written.size()) - (annotation->sizes && isOpen ? 1 : 0);
    const Expr number = value.number();
    // A default or a constant may be written as a number or a list.
    if ((number && (!isInexact(number.type()) || castsWithinKind(number.type(), type)) &&
         rank == 0) ||
        (value.is<List>() && !parameter[0].isMissing())) {
      value = &toArray(context, value, type);
    }
    const Array* array = value.as<Array>();
    if (array == nullptr || array->type != type || array->rank() < rank ||
        (!isOpen && array->rank() > rank)) {
      refuseArgument(
          context, parameter,
          fmt::format("a grid of {}{}", nameOf(type),
                      isOpen ? "" : fmt::format(" with {} ax{}s", rank, rank == 1 ? 'i' : 'e')),
          value);
    }
    int axis = 0;
    for (const Syntax& size : written) {
      if (size.form == Form::Ellipsis) {
        axis += array->rank() - rank;
        continue;
      }
      if (size.form == Form::Name && size.hops == 0 && !frame_->slots[size.slot].isBound()) {
        frame_->slots[size.slot] = array->sizes[axis];
        nameSize(array->sizes[axis], size.text);
      } else if (size.form != Form::Slice && size.text != "_") {
        checks.push_back({&parameter, &size, axis, array->sizes[axis]});
      }
      ++axis;
    }
  }

  // Last, since a size may use names that later parameters give.
  for (const auto& [parameter, written, axis, size] : checks) {
    const Expr wanted = toInteger(context, evaluate(*written), "a size");
    locate(*written);
    context.require(
        eq(size, wanted),
        {fmt::format("axis {} of '{}' has size {{}}, but must have {}{{}}", axis, parameter->text,
                     written->form == Form::Name ? written->text + " = " : ""),
         {size, wanted},
         {},
         true});
  }
  for (Value& slot : std::span(frame_->slots).subspan(function.children.size() - 1)) {
    if (slot.number()) slot = context.simplify(slot.number());
  }
}

}  // namespace gridfuse::frontend
