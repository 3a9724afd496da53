#include "formats/npy.hpp"

#include <fmt/format.h>

#include <bit>
#include <cstring>

#include "formats/literal.hpp"
#include "ir/signature.hpp"

namespace gridfuse::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

/// As in "f4".
std::string codeOf(Type type) {
  const char kind = isComplex(type)    ? 'c'
                    : isFloat(type)    ? 'f'
                    : isSigned(type)   ? 'i'
                    : isUnsigned(type) ? 'u'
                                       : 'b';
  return fmt::format("{}{}", kind, bytesOf(type));
}

Type typeOf(const Literal& description) {
  if (description.kind != Literal::Kind::String) {
    fail("the array has named fields; save each as an array of its own");
  }
  std::string_view code = description.text;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  for (int i = 0; i < kTypeCount; ++i) {
    const auto type = static_cast<Type>(i);
    if (type != Type::BF16 && code == codeOf(type)) return type;
  }
  if (code.starts_with('O')) fail("the array holds pickled Python objects, which are never loaded");
  fail(
      fmt::format("the element type '{:.20}' is not a bool, an integer, or a float or a complex "
                  "number of the usual sizes",
                  description.text));
}

std::vector<std::int64_t> sizesOf(const Literal& shape) {
  if (shape.items.size() > kMaxRank) fail(fmt::format("the rank is above {}", kMaxRank));
  std::vector<std::int64_t> sizes;
  for (const Literal& size : shape.items) {
    if (size.kind != Literal::Kind::Number || size.type != Type::I64) {
      fail("the header is damaged: a size is not an integer");
    }
    sizes.push_back(static_cast<std::int64_t>(size.number));
  }
  return sizes;
}

/// The text of the header's dictionary, which the elements follow.
std::string_view dictionaryOf(std::string_view file) {
  if (!file.starts_with(kMagic)) fail("this is not an .npy file");
  constexpr std::size_t kLengthAt = 8;
  if (file.size() < kLengthAt + 4) fail("the file is truncated within its header");
  const int version = static_cast<unsigned char>(file[kMagic.size()]);
  if (version < 1 || version > 3) fail(fmt::format("version {} of .npy is unknown", version));
  const std::size_t lengthBytes = version == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &file[kLengthAt], lengthBytes);
  file.remove_prefix(kLengthAt + lengthBytes);
  if (file.size() < length) fail("the file is truncated within its header");
  if (length > 1 << 16) fail("the header is longer than any array of numbers needs");
  return file.substr(0, length);
}

Literal parseHeader(std::string_view dictionary) {
  try {
    return parseLiteral(dictionary);
  } catch (const Error&) {
    fail("the header is damaged: it is not a Python literal");
  }
}

}  // namespace

Array decodeNpy(const Contents& contents) {
  const std::string_view dictionary = dictionaryOf(contents.text());
  const Literal header = parseHeader(dictionary);
  const Literal* description = header.find("descr");
  const Literal* fortran = header.find("fortran_order");
  const Literal* shape = header.find("shape");
  if (description == nullptr || fortran == nullptr || fortran->type != Type::Bool ||
      shape == nullptr || !shape->isSequence()) {
    fail("the header is damaged: it lacks the type, the order or the shape");
  }
  Array array = Array::shaped(typeOf(*description), sizesOf(*shape),
                              fortran->number != 0 ? Order::ColumnMajor : Order::RowMajor);

  const std::int64_t start = dictionary.end() - contents.text().begin();
  const std::int64_t bytes = array.count() * bytesOf(array.type);
  if (contents.size - start < bytes) {
    fail(fmt::format("the file is truncated: {} needs {} bytes, but there are {}",
                     array.description(), bytes, contents.size - start));
  }
  if (start % bytesOf(array.type) == 0) {
    array.data = {contents.data, contents.data.get() + start};
  } else {
    array.data = allocateBytes(bytes);
    std::memcpy(array.data.get(), contents.data.get() + start, bytes);
  }

  if (description->text.starts_with('>')) swapBytes(array);
  if (array.type == Type::Bool) {
    // NumPy takes any other byte as True, but kernels rely on 1.
    for (std::byte& element : array.bytes()) {
      if (element > std::byte{1}) element = std::byte{1};
    }
  }
  return array;
}

NpyParts encodeNpy(const Array& array) {
  Array body = array.type == Type::BF16 ? convert(array, Type::F32) : array;
  const bool fortran = body.isIn(Order::ColumnMajor) && !body.isIn(Order::RowMajor);
  if (!fortran) body = inOrder(body, Order::RowMajor);

  std::string dictionary = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': {}, 'shape': ({}{}), }}",
      bytesOf(body.type) == 1 ? '|' : '<', codeOf(body.type), fortran ? "True" : "False",
      fmt::join(body.sizes, ", "), body.rank() == 1 ? "," : "");
  // The elements start at a multiple of 64, after the magic, the version and the length.
  dictionary.append(63 - (kMagic.size() + 4 + dictionary.size()) % 64, ' ') += '\n';
  std::string header(kMagic);
  header += {1, 0, static_cast<char>(dictionary.size()), static_cast<char>(dictionary.size() >> 8)};
  return {header + dictionary, body};
}

}  // namespace gridfuse::formats
