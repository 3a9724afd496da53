#pragma once

#include "formats/array.hpp"
#include "formats/file.hpp"

namespace gridfuse::formats {

/// The samples as stored, in u8 or u16: [H, W] for grey, else [H, W, C]. A palette is looked up,
/// and depths under 8 are scaled to 0-255. No gamma or colour profile is applied.
Array decodePng(const Contents& contents);

/// `array` as [H, W] or [H, W, C], without its leading axes of size 1. Throws if no PNG can have
/// its shape or type. The elements are not read.
Array shapedForPng(const Array& array);

/// `array` holds whole numbers that are not negative. The depth is 16 bits for u16 and for values
/// above 255, else 8. True is 255.
void writePng(const PendingFile& file, const Array& array);

}  // namespace gridfuse::formats
