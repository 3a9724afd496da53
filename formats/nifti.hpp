#pragma once

#include <memory>
#include <string>

#include "formats/array.hpp"
#include "formats/file.hpp"

namespace gridfuse::formats {

/// Where a volume lies in the scanner: both transforms, the spacings and their units.
struct Geometry;

struct Volume {
  Array array;
  std::shared_ptr<const Geometry> geometry;
};

/// Reads NIfTI-1 or NIfTI-2, gzipped or not, as NiBabel does: x is the first axis, and values that
/// the header scales become f64.
Volume readNifti(const std::string& path);

/// Throws if no NIfTI file can have this shape. The elements are not read.
void requireNiftiShape(const Array& array);

/// Without a geometry, voxels are 1 apart. bool is stored as u8, and 16-bit floats as f32.
void writeNifti(const PendingFile& file, const Volume& volume, bool gzipped);

}  // namespace gridfuse::formats
