// libnifti2 interprets the headers, but the voxels go through zlib alone: the library's loader
// turns NaN into 0, pads a short file with zeros, and may open another file of the same stem.

#include "formats/nifti.hpp"

#include <fmt/core.h>
#include <nifti2_io.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace gridfuse::formats {

struct Geometry {
  nifti_image header;  ///< with no names, extensions or voxels
  int version;
};

namespace {

constexpr std::pair<Type, int> kTypes[] = {
    {Type::I8, DT_INT8},     {Type::I16, DT_INT16},     {Type::I32, DT_INT32},
    {Type::I64, DT_INT64},   {Type::U8, DT_UINT8},      {Type::U16, DT_UINT16},
    {Type::U32, DT_UINT32},  {Type::U64, DT_UINT64},    {Type::F32, DT_FLOAT32},
    {Type::F64, DT_FLOAT64}, {Type::C64, DT_COMPLEX64}, {Type::C128, DT_COMPLEX128},
};
constexpr int kMaxNiftiRank = 7;
/// Four zero bytes after the header say that no extension follows.
constexpr std::byte kNoExtension[4] = {};

using Stream = std::unique_ptr<gzFile_s, decltype(&gzclose)>;

/// Takes over what the library allocated.
Geometry adopt(nifti_image* image, int version) {
  if (image == nullptr) fail("the header is damaged");
  const Geometry geometry{*image, version};
  nifti_image_free(image);
  return geometry;
}

void checkStream(gzFile stream) {
  int code = Z_OK;
  gzerror(stream, &code);
  if (code == Z_BUF_ERROR) fail("the file is truncated");
  if (code != Z_OK) fail("the compressed data is damaged");
}

/// `swapped` says whether the file is big-endian.
template <typename Header>
Header headerOf(std::span<const char> start, int version, bool& swapped,
                int (*looksGood)(const Header*)) {
  Header header;
  if (start.size() < sizeof header) fail("the file is truncated within its header");
  std::memcpy(&header, start.data(), sizeof header);
  swapped = header.sizeof_hdr != sizeof header;
  if (swapped) swap_nifti_header(&header, version);
  if (!NIFTI_ONEFILE(header)) fail("this is the header of an .hdr and .img pair, not a .nii file");
  if (header.dim[0] < 1 || header.dim[0] > kMaxNiftiRank || looksGood(&header) == 0 ||
      !nifti_is_valid_datatype(header.datatype) ||
      !(header.vox_offset >= 0 && header.vox_offset < 1e9)) {
    fail("the header is damaged");
  }
  // Some programs leave the offset 0, which stands for the least that is possible.
  if (header.vox_offset == 0) header.vox_offset = sizeof header + sizeof kNoExtension;
  return header;
}

Geometry readHeader(gzFile stream, bool& swapped) {
  char buffer[sizeof(nifti_2_header)] = {};
  const std::span<const char> start(buffer, gzfread(buffer, 1, sizeof buffer, stream));
  checkStream(stream);
  [[maybe_unused]] static const bool quiet = (nifti_set_debug_level(0), true);
  const int version = nifti_header_version(buffer, sizeof buffer);
  if (version == 1) {
    const auto header = headerOf(start, version, swapped, nifti_hdr1_looks_good);
    return adopt(nifti_convert_n1hdr2nim(header, nullptr), version);
  }
  if (version == 2) {
    const auto header = headerOf(start, version, swapped, nifti_hdr2_looks_good);
    return adopt(nifti_convert_n2hdr2nim(header, nullptr), version);
  }
  if (version == 0 && start.size() < sizeof(nifti_1_header)) {
    fail("the file is truncated within its header");
  }
  fail("this is not a NIfTI file");
}

Type typeOf(int datatype) {
  for (const auto& [type, code] : kTypes) {
    if (code == datatype) return type;
  }
  fail(fmt::format(
      "the voxel type {} is not an integer, or a float or a complex number of the usual sizes",
      nifti_datatype_string(datatype)));
}

/// The geometry's transforms and spacings, with the array's shape and nothing about old values.
nifti_image describe(const Array& array, const Geometry* geometry) {
  nifti_image image = (geometry != nullptr ? *geometry : adopt(nifti_simple_init_nim(), 1)).header;
  image.ndim = array.rank();
  std::int64_t* const sizes[] = {&image.nx, &image.ny, &image.nz, &image.nt,
                                 &image.nu, &image.nv, &image.nw};
  for (int axis = 0; axis < kMaxNiftiRank; ++axis) {
    *sizes[axis] = axis < array.rank() ? array.sizes[axis] : 1;
  }
  for (double* spacing :
       {&image.dx, &image.dy, &image.dz, &image.dt, &image.du, &image.dv, &image.dw}) {
    if (*spacing == 0) *spacing = 1;
  }
  image.datatype = std::ranges::find(kTypes, array.type, &std::pair<Type, int>::first)->second;
  image.nbyper = bytesOf(array.type);
  image.scl_slope = 1;
  image.scl_inter = image.cal_min = image.cal_max = 0;
  image.intent_code = NIFTI_INTENT_NONE;
  image.intent_p1 = image.intent_p2 = image.intent_p3 = 0;
  image.intent_name[0] = image.descrip[0] = image.aux_file[0] = '\0';
  return image;
}

template <typename Header>
std::vector<std::byte> encodeHeader(const nifti_image& image, std::string_view magic,
                                    int (*convert)(const nifti_image*, Header*)) {
  Header header;
  if (convert(&image, &header) != 0) fail("the geometry does not fit a NIfTI header");
  std::ranges::copy(magic, header.magic);
  header.vox_offset = sizeof header + sizeof kNoExtension;
  if (header.pixdim[0] == 0) header.pixdim[0] = 1;
  std::vector<std::byte> bytes(sizeof header + sizeof kNoExtension);
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

}  // namespace

Volume readNifti(const std::string& path) {
  const Contents contents = readContents(path);
  const Stream stream(gzopen(path.c_str(), "rbe"), gzclose);
  if (!stream) failTo("read");
  gzbuffer(stream.get(), 1 << 17);
  bool swapped = false;
  const auto geometry = std::make_shared<const Geometry>(readHeader(stream.get(), swapped));
  const nifti_image& header = geometry->header;

  Array array = Array::shaped(typeOf(header.datatype),
                              {header.dim + 1, header.dim + 1 + header.ndim}, Order::ColumnMajor);
  const std::int64_t bytes = array.count() * bytesOf(array.type);
  requireInflatable(contents, bytes);
  array.data = allocateBytes(bytes);
  gzseek(stream.get(), header.iname_offset, SEEK_SET);
  const std::int64_t found = gzfread(array.data.get(), 1, bytes, stream.get());
  // The checksum is tested only by a read that finds the end.
  gzgetc(stream.get());
  checkStream(stream.get());
  if (found < bytes) {
    fail(fmt::format("the file is truncated: {} needs {} bytes, but there are {}",
                     array.description(), bytes, found));
  }
  if (swapped) swapBytes(array);

  const double slope = header.scl_slope, intercept = header.scl_inter;
  if (slope != 0 && (slope != 1 || intercept != 0)) {
    // The standard scales both parts of a complex voxel alike.
    const auto scale = [&](Real value) { return static_cast<double>(value) * slope + intercept; };
    array.data = mapped(asReal(array), Type::F64, scale).data;
    array.type = isComplex(array.type) ? Type::C128 : Type::F64;
  }
  return {array, geometry};
}

void requireNiftiShape(const Array& array) {
  if (array.rank() < 1 || array.rank() > kMaxNiftiRank || array.count() == 0) {
    fail(fmt::format("NIfTI holds 1 to {} axes, none of them empty, but this is {}", kMaxNiftiRank,
                     array.description()));
  }
}

void writeNifti(const PendingFile& file, const Volume& volume, bool gzipped) {
  Array array = volume.array;
  requireNiftiShape(array);
  if (array.type == Type::Bool) array.type = Type::U8;
  if (isHalf(array.type)) array = convert(array, Type::F32);
  array = inOrder(array, Order::ColumnMajor);

  const nifti_image image = describe(array, volume.geometry.get());
  const bool second = std::ranges::max(array.sizes) > INT16_MAX ||
                      (volume.geometry && volume.geometry->version == 2);
  using namespace std::string_view_literals;
  const std::vector<std::byte> header =
      second ? encodeHeader(image, "n+2\0\r\n\x1a\n"sv, nifti_convert_nim2n2hdr)
             : encodeHeader(image, "n+1\0"sv, nifti_convert_nim2n1hdr);
  if (!gzipped) {
    file.write(header);
    file.write(array.bytes());
    return;
  }
  // Level 1, as in NiBabel: floats shrink little more at the slower levels.
  Stream stream(gzopen(file.scratchPath().c_str(), "wb1e"), gzclose);
  const auto put = [&](std::span<const std::byte> bytes) {
    return gzfwrite(bytes.data(), 1, bytes.size(), stream.get()) == bytes.size();
  };
  if (!stream || !put(header) || !put(array.bytes()) || gzclose(stream.release()) != Z_OK) {
    failTo("write");
  }
}

}  // namespace gridfuse::formats
