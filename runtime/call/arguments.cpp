#include "runtime/call/arguments.hpp"

#include <utility>

#include "runtime/arrays/values.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

using Leaf = Arguments::Leaf;

constexpr std::size_t kMaxArguments = 4096;

ValueKind kindOf(const gridfuse_value& value) {
  constexpr ValueKind kKinds[] = {ValueKind::None,   ValueKind::Array, ValueKind::Number,
                                  ValueKind::String, ValueKind::Tuple, ValueKind::List};
  return kKinds[value.kind];
}

Values itemsOf(const gridfuse_value& value) { return {value.as.items, value.count}; }
std::string_view textOf(const gridfuse_value& value) { return {value.as.text, value.count}; }

Signature specsOf(Values values, const Leaf*& leaf) {
  Signature specs;
  for (const gridfuse_value& value : values) {
    ArgumentSpec& spec = specs.emplace_back(ArgumentSpec{kindOf(value)});
    if (spec.kind == ValueKind::Array) {
      const Array& array = leaf++->array;
      spec.type = array.type;
      spec.layout = Layout::of(array.shape(), {array.strides, array.shape().size()});
      spec.exampleSizes.assign(array.sizes, array.sizes + array.rank);
      spec.exampleStrides.assign(array.strides, array.strides + array.rank);
    } else if (spec.kind == ValueKind::Number) {
      spec.type = static_cast<Type>(value.type);
      if (!isComplex(spec.type)) spec.exampleValue = leaf++->number();
      while (isComplex(spec.type) && spec.items.size() < 2) {
        spec.items.push_back(
            {.kind = spec.kind, .type = Type::F64, .exampleValue = leaf++->number()});
      }
    } else if (spec.kind == ValueKind::String) {
      spec.text = textOf(value);
    } else if (isSequence(value)) {
      spec.items = specsOf(itemsOf(value), leaf);
    }
  }
  return specs;
}

template <bool WithStrides>
bool matchItems(const Signature& specs, Values values, const Leaf*& leaf) {
  if (specs.size() != values.size()) return false;
  const gridfuse_value* next = values.data();
  for (const ArgumentSpec& spec : specs) {
    const gridfuse_value& value = *next++;
    if (spec.kind != kindOf(value)) return false;
    if (spec.kind == ValueKind::Array) {
      const Array& array = leaf++->array;
      if (spec.type != array.type || std::ssize(spec.layout.order) != array.rank) return false;
      if (WithStrides && !spec.layout.matches(array.sizes, array.strides)) return false;
    } else if (spec.kind == ValueKind::Number) {
      if (spec.type != static_cast<Type>(value.type)) return false;
      leaf += isComplex(spec.type) ? 2 : 1;
    } else if (spec.kind == ValueKind::String) {
      if (spec.text != textOf(value)) return false;
    } else if (isSequence(value)) {
      if (!matchItems<WithStrides>(spec.items, itemsOf(value), leaf)) return false;
    }
  }
  return true;
}

template <bool WithStrides>
bool matchArguments(const Signature& specs, Values values, const Leaf* leaf) {
  if (!matchItems<WithStrides>(specs, values, leaf)) return false;
  for (std::size_t k = 0; k < values.size(); ++k) {
    const char* keyword = values[k].keyword;
    if (keyword == nullptr ? !specs[k].keyword.empty() : specs[k].keyword != keyword) return false;
  }
  return true;
}

std::string printSpec(const ArgumentSpec& spec) {
  switch (spec.kind) {
    case ValueKind::Array: {
      std::string axes;
      for (std::size_t k = 0; k < spec.layout.order.size(); ++k) axes += k == 0 ? ":" : ", :";
      return fmt::format("{}[{}]", nameOf(spec.type), axes);
    }
    case ValueKind::Number:
      if (isComplex(spec.type)) return "complex";
      return spec.type == Type::Bool ? "bool" : spec.type == Type::I64 ? "int" : "float";
    case ValueKind::Tuple: return printSignature(spec.items);
    case ValueKind::List: {
      const std::string items = printSignature(spec.items);
      return fmt::format("[{}]", items.substr(1, items.size() - 2));
    }
    case ValueKind::String: return fmt::format("\"{}\"", spec.text);
    case ValueKind::None: break;
  }
  return "None";
}

}  // namespace

Arguments::Arguments(Values values, Workspace& workspace) : values_(values), leaves_(&workspace) {
  leaves_.reserve(std::min(values.size(), kMaxArguments));
  flatten(values, 0, workspace);
}

void Arguments::flatten(Values values, int depth, Workspace& workspace) {
  // Tuples may share items, so only the running count bounds the walk.
  itemCount_ += values.size();
  checkItems(values.data(), values.empty() ? 0 : itemCount_, depth);
  for (const gridfuse_value& value : values) {
    if (value.kind == GRIDFUSE_ARRAY) {
      leaves_.push_back({&value, Array::of(value, workspace)});
    } else if (value.kind == GRIDFUSE_NUMBER) {
      if (value.type != GRIDFUSE_I64 && value.type != GRIDFUSE_F64 && value.type != GRIDFUSE_BOOL &&
          value.type != GRIDFUSE_C128) {
        reject(ErrorKind::Call, "a number must be a bool, an i64, an f64 or a c128");
      }
      leaves_.push_back({&value, {}});
      if (value.type == GRIDFUSE_C128) leaves_.push_back({&value, {}, true});
    } else if (isSequence(value)) {
      flatten(itemsOf(value), depth + 1, workspace);
    } else if (value.kind == GRIDFUSE_STRING) {
      if (value.as.text == nullptr && value.count != 0) reject(ErrorKind::Call, "a null string");
    } else if (value.kind != GRIDFUSE_NONE) {
      reject(ErrorKind::Call, "{} is not a kind of value", static_cast<int>(value.kind));
    }
    if (leaves_.size() > kMaxArguments) {
      reject(ErrorKind::Call, "over the limit of 4,096 arguments, counting those in tuples");
    }
  }
}

Signature Arguments::signature() const {
  const Leaf* leaf = leaves_.data();
  Signature specs = specsOf(values_, leaf);
  for (std::size_t k = 0; k < specs.size(); ++k) {
    if (values_[k].keyword != nullptr) specs[k].keyword = values_[k].keyword;
  }
  return specs;
}

bool Arguments::match(const Signature& signature) const {
  return matchArguments<true>(signature, values_, leaves_.data());
}

bool Arguments::haveFormOf(const Signature& signature) const {
  return matchArguments<false>(signature, values_, leaves_.data());
}

bool Arguments::bind(const Plan& plan, Bits* registers) const {
  Bits changes = 0;
  const auto set = [&](Bits& target, Bits value) {
    changes |= std::exchange(target, value) ^ value;
  };
  const PlanArgument* argument = plan.arguments.data();
  for (const Leaf& leaf : leaves_) {
    Bits* first = registers + argument++->first;
    if (!leaf.isArray()) {
      set(first[0], leaf.number());
      continue;
    }
    const Array& array = leaf.array;
    first[0] = array.address;
    for (int axis = 0; axis < array.rank; ++axis) {
      set(first[1 + axis], array.sizes[axis]);
      set(first[1 + array.rank + axis], array.strides[axis]);
    }
  }
  return changes != 0;
}

std::string printSignature(const Signature& signature) {
  std::string text;
  for (const ArgumentSpec& spec : signature) {
    if (!text.empty()) text += ", ";
    text += spec.keyword.empty() ? printSpec(spec) : spec.keyword + "=" + printSpec(spec);
  }
  return "(" + text + ")";
}

}  // namespace gridfuse
