#include "jit/description.hpp"

#include <algorithm>
#include <charconv>

#include "runtime/arrays/values.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

constexpr std::int64_t kAnySize = -1;

/// Empty if there is none.
std::string annotatedSize(const Parameter* parameter, int rank, int axis) {
  const bool fits =
      parameter != nullptr && parameter->sizes && std::ssize(*parameter->sizes) == rank;
  return fits ? (*parameter->sizes)[axis] : "";
}

bool hasShape(const gridfuse_value& value) {
  return value.kind == GRIDFUSE_ARRAY && value.shape != nullptr && value.rank > 0 &&
         value.rank <= kMaxRank;
}

}  // namespace

Description::Description(const Entry& entry, Values values, std::size_t seeds, Guess guess)
    : guess_(guess) {
  checkItems(values.data(), values.size());
  const Values own = values.first(values.size() - std::min(seeds, values.size()));
  values_.assign(own.begin(), own.end());
  std::vector<const Parameter*> parameters(own.size());
  for (std::size_t k = 0; k < entry.parameters.size(); ++k) {
    const Parameter& parameter = entry.parameters[k];
    const auto named = std::ranges::find_if(own, [&](const gridfuse_value& value) {
      return value.keyword != nullptr && value.keyword == parameter.name;
    });
    if (k < own.size() && own[k].keyword == nullptr) {
      parameters[k] = &parameter;
    } else if (named != own.end()) {
      parameters[named - own.begin()] = &parameter;
    } else if (!parameter.hasDefault && parameter.kind != ValueKind::None) {
      values_.push_back(fromAnnotation(parameter));
      parameters.push_back(&parameter);
    }
  }
  values_.insert(values_.end(), values.begin() + std::ssize(own), values.end());
  parameters.resize(values_.size());
  for (std::size_t k = 0; k < values_.size(); ++k) survey(values_[k], parameters[k], 0);
  for (std::size_t k = 0; k < values_.size(); ++k) values_[k] = settle(values_[k], parameters[k]);
}

gridfuse_value Description::fromAnnotation(const Parameter& parameter) {
  gridfuse_value value{.kind = GRIDFUSE_NUMBER,
                       .type = static_cast<gridfuse_type>(parameter.type),
                       .flags = GRIDFUSE_UNKNOWN,
                       .keyword = parameter.name.c_str()};
  if (parameter.kind == ValueKind::Number) return value;
  value.kind = GRIDFUSE_ARRAY;
  if (!parameter.sizes) {
    reject(ErrorKind::Call, "the annotation of '{0}' gives no rank; describe it, as in {0}={1}[64]",
           parameter.name, nameOf(parameter.type));
  }
  value.rank = static_cast<int>(parameter.sizes->size());
  value.shape = shapes_.emplace_back(value.rank, kAnySize).data();
  return value;
}

void Description::survey(const gridfuse_value& value, const Parameter* parameter, int depth) {
  if (isSequence(value)) {
    checkItems(value.as.items, value.count, depth);
    for (const auto& item : Values(value.as.items, value.count)) survey(item, nullptr, depth + 1);
  }
  if (!hasShape(value)) return;
  largestRank_ = std::max(largestRank_, value.rank);
  for (int axis = 0; axis < value.rank; ++axis) {
    const std::string name = annotatedSize(parameter, value.rank, axis);
    if (!name.empty() && value.shape[axis] != kAnySize) namedSizes_[name] = value.shape[axis];
  }
}

std::int64_t Description::sizeNamed(const std::string& name) {
  std::int64_t constant = 0;
  if (std::from_chars(name.data(), name.data() + name.size(), constant).ec == std::errc()) {
    return constant;
  }
  if (const auto named = namedSizes_.find(name); named != namedSizes_.end()) return named->second;
  // One size for all, so that any two broadcast; one that divides in many ways; and small enough
  // that no array needs 64-bit indexes.
  constexpr std::int64_t kManyFactors[] = {20160, 20160, 840, 180, 60, 12, 6};  // by rank, from 1
  return guessed_ = guess_ == Guess::ManyFactors
                        ? kManyFactors[std::min<int>(largestRank_, std::ssize(kManyFactors)) - 1]
                        : std::int64_t{1} << std::clamp(28 / largestRank_, 1, 8);
}

gridfuse_value Description::settle(gridfuse_value value, const Parameter* parameter) {
  if (isSequence(value)) {
    std::vector<gridfuse_value>& items =
        items_.emplace_back(value.as.items, value.as.items + value.count);
    for (gridfuse_value& item : items) item = settle(item, nullptr);
    value.as.items = items.data();
  } else if (value.kind == GRIDFUSE_NUMBER && (value.flags & GRIDFUSE_UNKNOWN) != 0) {
    value.as = (value.type >= GRIDFUSE_F64 ? gridfuse_float(0.5) : gridfuse_int(sizeNamed(""))).as;
  } else if (hasShape(value)) {
    std::vector<std::int64_t>& shape = shapes_.emplace_back(value.shape, value.shape + value.rank);
    for (int axis = 0; axis < value.rank; ++axis) {
      if (shape[axis] != kAnySize) continue;
      shape[axis] = sizeNamed(annotatedSize(parameter, value.rank, axis));
      value.strides = nullptr;
    }
    value.shape = shape.data();
  }
  return value;
}

}  // namespace gridfuse
