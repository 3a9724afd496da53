#pragma once

#include <cereal/archives/binary.hpp>
#include <string_view>

namespace gridfuse {

/// Reads what cereal's binary archive writes, but believes no count, depth or bool. The bytes may
/// come from another program, with a checksum that is right.
class PackageReader : public cereal::InputArchive<PackageReader, cereal::AllowEmptyClassElision> {
 public:
  explicit PackageReader(std::string_view bytes) : InputArchive(this), rest_(bytes) {}

  void read(void* to, std::size_t bytes) {
    expect(bytes <= rest_.size());
    rest_.remove_prefix(rest_.copy(static_cast<char*>(to), bytes));
  }
  /// Each item takes a byte at least.
  void expectItems(std::uint64_t count) const { expect(count <= rest_.size()); }
  void descend() { expect(++depth_ <= kDeepest); }
  void ascend() { --depth_; }

  static void expect(bool holds) {
    if (!holds) throw cereal::Exception("malformed");
  }

 private:
  /// A tuple counts twice, as a struct that holds a vector, so over a thousand may nest.
  static constexpr int kDeepest = 2100;

  std::string_view rest_;
  int depth_ = 0;
};

template <class T>
  requires std::is_arithmetic_v<T>
void load(PackageReader& reader, T& number) {
  reader.read(&number, sizeof number);
}

inline void load(PackageReader& reader, bool& truth) {
  std::uint8_t byte = 0;
  reader.read(&byte, 1);
  PackageReader::expect(byte <= 1);
  truth = byte != 0;
}

template <class T>
void load(PackageReader& reader, cereal::BinaryData<T>& block) {
  reader.read(block.data, block.size);
}

template <class T>
void load(PackageReader& reader, cereal::SizeTag<T>& count) {
  reader(count.size);
  reader.expectItems(count.size);
}

template <class T>
void load(PackageReader& reader, cereal::NameValuePair<T>& named) {
  reader(named.value);
}

// cereal calls these round everything that it reads.
template <class T>
void prologue(PackageReader& reader, const T& /*item*/) {
  reader.descend();
}
template <class T>
void epilogue(PackageReader& reader, const T& /*item*/) {
  reader.ascend();
}

}  // namespace gridfuse

namespace cereal::traits::detail {
template <>
struct get_output_from_input<gridfuse::PackageReader> {
  using type = BinaryOutputArchive;
};
}  // namespace cereal::traits::detail
