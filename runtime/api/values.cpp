#include "runtime/arrays/values.hpp"

#include <utility>

#include "runtime/api/guard.hpp"
#include "runtime/arrays/copy.hpp"
#include "runtime/arrays/overlap.hpp"
#include "runtime/reject.hpp"

using namespace gridfuse;

namespace {

bool isType(gridfuse_type type) { return static_cast<unsigned>(type) < kTypeCount; }

gf::Value cloneArray(const Array& array, gridfuse_device device, gridfuse_stream stream) {
  Strides strides;
  gf::Value clone = makeArray(array.dense(strides), device, stream);
  copyArray(Array::of(clone.get()), array, stream);
  return clone;
}

Array withData(const gridfuse_value& value, Workspace& workspace) {
  const Array array = Array::of(value, workspace);
  array.requireData();
  return array;
}

gf::Value cloneValue(const gridfuse_value& value, gridfuse_device device, gridfuse_stream stream,
                     Workspace& workspace, int depth) {
  if (value.kind == GRIDFUSE_ARRAY) return cloneArray(withData(value, workspace), device, stream);
  if (value.kind == GRIDFUSE_STRING) return makeString({value.as.text, value.count});
  if (!isSequence(value)) {
    return gf::Value(gridfuse_value{
        .kind = value.kind, .type = value.type, .as = value.as, .count = value.count});
  }
  checkItems(value.as.items, value.count, depth);
  // The items' keywords are kept in one string, which the sequence owns as a hidden last item.
  const std::span originals(value.as.items, value.count);
  std::string keywords;
  for (const gridfuse_value& item : originals) {
    if (item.keyword != nullptr) (keywords += item.keyword) += '\0';
  }
  gridfuse_value* items = nullptr;
  gf::Value clone = makeSequence(value.kind, value.count + 1, items);
  clone.edit().count = value.count;
  items[value.count] = makeString(keywords).detach();
  const char* keyword = items[value.count].as.text;
  for (const gridfuse_value& item : originals) {
    *items = cloneValue(item, device, stream, workspace, depth + 1).detach();
    if (item.keyword != nullptr) {
      items->keyword = std::exchange(keyword, keyword + std::strlen(keyword) + 1);
    }
    ++items;
  }
  return clone;
}

}  // namespace

const char* gridfuse_type_name(gridfuse_type type) {
  return isType(type) ? nameOf(static_cast<Type>(type)).data() : nullptr;
}

size_t gridfuse_type_bytes(gridfuse_type type) {
  return isType(type) ? bytesOf(static_cast<Type>(type)) : 0;
}

void gridfuse_release(gridfuse_value* value) {
  if (value == nullptr) return;
  gridfuse_owner* owner = value->owner;
  *value = gridfuse_none();
  if (owner != nullptr) owner->release(owner);
}

gridfuse_value gridfuse_take_item(gridfuse_value* sequence, size_t index) {
  if (sequence == nullptr || sequence->owner == nullptr || !isSequence(*sequence) ||
      index >= sequence->count) {
    return gridfuse_none();
  }
  // The library's own sequences are never in constant memory.
  gridfuse_value item =
      std::exchange(const_cast<gridfuse_value&>(sequence->as.items[index]), gridfuse_none());
  item.keyword = nullptr;
  return item;
}

gridfuse_status gridfuse_allocate(gridfuse_type type, int rank, const int64_t* shape,
                                  gridfuse_device device, gridfuse_stream stream,
                                  gridfuse_value* array) {
  return guarded([&] {
    required(array, "array") = gridfuse_none();
    Workspace workspace;
    const Array like =
        Array::of(gridfuse_array(nullptr, type, rank, shape, nullptr, device), workspace);
    *array = makeArray(like, like.device, stream).detach();
  });
}

gridfuse_status gridfuse_copy(const gridfuse_value* to, const gridfuse_value* from,
                              gridfuse_stream stream) {
  return guarded([&] {
    Workspace workspace;
    const Array target = withData(required(to, "to"), workspace);
    const Array source = withData(required(from, "from"), workspace);
    if (target.type != source.type || !std::ranges::equal(target.shape(), source.shape())) {
      reject(ErrorKind::Call, "cannot copy {} into {}", printShape(source.type, source.shape()),
             printShape(target.type, target.shape()));
    }
    if ((to->flags & GRIDFUSE_READ_ONLY) != 0 || overlapsItself(target)) {
      reject(ErrorKind::Call, "cannot copy into an array that is read-only or overlaps itself");
    }
    if (!overlap(target, source)) return copyArray(target, source, stream);
    copyArray(target, Array::of(cloneArray(source, source.device, stream).get()), stream);
  });
}

gridfuse_status gridfuse_clone(const gridfuse_value* value, gridfuse_device device,
                               gridfuse_stream stream, gridfuse_value* clone) {
  return guarded([&] {
    const gridfuse_value original = required(value, "value");
    if (clone != value) required(clone, "clone") = gridfuse_none();
    Workspace workspace;
    *clone = cloneValue(original, checkedDevice(device), stream, workspace, 0).detach();
  });
}
