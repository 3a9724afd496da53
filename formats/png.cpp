#include "formats/png.hpp"

#include <fmt/core.h>
#include <png.h>

#include <cstring>

namespace gridfuse::formats {
namespace {

/// libpng's state, whose faults are thrown.
class Codec {
 public:
  enum class Direction : std::uint8_t { Read, Write };

  explicit Codec(Direction direction) : direction_(direction) {
    const auto create =
        direction == Direction::Read ? png_create_read_struct : png_create_write_struct;
    png = create(
        PNG_LIBPNG_VER_STRING, nullptr,
        [](png_structp, const char* text) { fail(fmt::format("bad PNG data: {}", text)); },
        [](png_structp, const char*) {});
    info = png_create_info_struct(png);
    if (info == nullptr) throw std::bad_alloc();
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  }
  ~Codec() {
    if (direction_ == Direction::Read) {
      png_destroy_read_struct(&png, &info, nullptr);
    } else {
      png_destroy_write_struct(&png, &info);
    }
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  Direction direction_;
};

png_bytep rowOf(const Array& image, std::int64_t row) {
  const std::int64_t rowBytes = std::ssize(image.bytes()) / image.sizes[0];
  return reinterpret_cast<png_bytep>(image.data.get()) + row * rowBytes;
}

void readBytes(png_structp png, png_bytep target, std::size_t count) {
  std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.size() < count) fail("the file is truncated");
  std::memcpy(target, rest.data(), count);
  rest.remove_prefix(count);
}

void writeBytes(png_structp png, png_bytep source, std::size_t count) {
  static_cast<const PendingFile*>(png_get_io_ptr(png))
      ->write(std::as_bytes(std::span(source, count)));
}

std::int64_t channelsOf(const Array& image) { return image.rank() == 3 ? image.sizes[2] : 1; }

Array samplesOf(const Array& image) {
  if (image.type == Type::U8 || image.type == Type::U16) return image;
  if (image.type == Type::Bool) return mapped(image, Type::U8, [](Real on) { return 255 * on; });
  const Range range = rangeOf(image);
  if (!range.allWhole || range.least < 0 || range.most > 65535) {
    fail(fmt::format(
        "PNG holds whole numbers from 0 to 65535, but this {} runs from {:g} to {:g}{}\n"
        "note: return astype(round(clip(x, 0, 255)), u8), or draw it with --plot",
        image.description(), range.least, range.most,
        range.allFinite ? "" : " and has NaN or infinity"));
  }
  return convert(image, range.most > 255 ? Type::U16 : Type::U8);
}

}  // namespace

Array decodePng(const Contents& contents) {
  std::string_view rest = contents.text();
  if (!rest.starts_with("\x89PNG")) fail("this is not a PNG file");
  const Codec codec(Codec::Direction::Read);
  png_set_read_fn(codec.png, &rest, readBytes);
  png_read_info(codec.png, codec.info);

  const std::int64_t height = png_get_image_height(codec.png, codec.info);
  const std::int64_t width = png_get_image_width(codec.png, codec.info);
  requireInflatable(contents, Real(height) * png_get_rowbytes(codec.png, codec.info));
  const int colour = png_get_color_type(codec.png, codec.info);
  const int depth = png_get_bit_depth(codec.png, codec.info);
  if (colour == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(codec.png);
  if (colour == PNG_COLOR_TYPE_GRAY && depth < 8) png_set_expand_gray_1_2_4_to_8(codec.png);
  png_set_swap(codec.png);
  const int passes = png_set_interlace_handling(codec.png);
  png_read_update_info(codec.png, codec.info);

  std::vector<std::int64_t> sizes = {height, width};
  const int channels = png_get_channels(codec.png, codec.info);
  if (channels > 1) sizes.push_back(channels);
  Array image = Array::allocate(depth == 16 ? Type::U16 : Type::U8, sizes);
  for (int pass = 0; pass < passes; ++pass) {
    for (std::int64_t y = 0; y < height; ++y) png_read_row(codec.png, rowOf(image, y), nullptr);
  }
  png_read_end(codec.png, nullptr);
  return image;
}

Array shapedForPng(const Array& array) {
  if (isComplex(array.type)) {
    fail(
        "PNG holds no complex numbers\nnote: return their abs() or angle(), or draw it with "
        "--plot");
  }
  Array image = withoutLeadingOnes(array, 3);
  if (image.rank() == 3 && image.sizes[2] > 4) image = withoutLeadingOnes(image, 2);
  if (image.rank() < 2 || image.rank() > 3 || channelsOf(image) > 4 || image.count() == 0 ||
      std::max(image.sizes[0], image.sizes[1]) > PNG_UINT_31_MAX) {
    fail(fmt::format("PNG holds [H, W], or [H, W, C] with 1 to 4 channels, but this is {}",
                     array.description()));
  }
  return image;
}

void writePng(const PendingFile& file, const Array& array) {
  const Array image = inOrder(samplesOf(shapedForPng(array)), Order::RowMajor);
  constexpr int kColours[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                              PNG_COLOR_TYPE_RGB_ALPHA};
  const Codec codec(Codec::Direction::Write);
  png_set_write_fn(codec.png, const_cast<PendingFile*>(&file), writeBytes, [](png_structp) {});
  png_set_IHDR(codec.png, codec.info, image.sizes[1], image.sizes[0], 8 * bytesOf(image.type),
               kColours[channelsOf(image) - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(codec.png, codec.info);
  png_set_swap(codec.png);
  for (std::int64_t y = 0; y < image.sizes[0]; ++y) png_write_row(codec.png, rowOf(image, y));
  png_write_end(codec.png, nullptr);
}

}  // namespace gridfuse::formats
