#include "cli/outputs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>
#include <set>

#include "cli/plot/plot.hpp"
#include "cli/terminal.hpp"
#include "formats/png.hpp"

namespace gridfuse::cli {
namespace {

using formats::Array;
using formats::Format;
using formats::Real;
using formats::Volume;

constexpr int kSpatialAxes = 3;

bool isNifti(std::optional<Format> format) {
  return format == Format::Nifti || format == Format::NiftiGzipped;
}

bool isOneArchive(const Options& options) {
  return options.outputs.size() == 1 && formats::formatOf(options.outputs[0]) == Format::Npz;
}

std::size_t plottedResult(const Options& options, std::span<const Array> results) {
  if (options.plotted) return *options.plotted;
  const auto longAxes = [](const Array& result) {
    return std::min<std::int64_t>(2, result.rank() - std::ranges::count(result.sizes, 1));
  };
  return std::ranges::max_element(results, {}, longAxes) - results.begin();
}

const Arguments::Grid& volumeNamed(const Arguments& arguments, const std::string& name) {
  for (const Arguments::Grid& grid : arguments.grids()) {
    if (grid.parameter == name && grid.volume.geometry) return grid;
  }
  throw UsageError(fmt::format("--like {}: no argument of that name is a NIfTI file", name));
}

/// `result` with as few leading axes of size 1 dropped as make it start with `sizes`.
std::optional<Array> startingWith(const Array& result, std::span<const std::int64_t> sizes) {
  for (int rank = result.rank(); rank >= std::ssize(sizes); --rank) {
    Array trimmed = formats::withoutLeadingOnes(result, rank);
    if (std::equal(sizes.begin(), sizes.end(), trimmed.sizes.begin())) return trimmed;
  }
  return std::nullopt;
}

/// `result` in the geometry of `grid`, if it has the same sizes along `axes` axes.
std::optional<Volume> placedLike(const Array& result, const Arguments::Grid& grid,
                                 std::size_t axes) {
  const std::span sizes = grid.givenSizes;
  const std::optional<Array> array =
      startingWith(result, sizes.first(std::min(axes, sizes.size())));
  if (!array || !grid.volume.geometry) return std::nullopt;
  return Volume{*array, grid.volume.geometry};
}

Volume asNifti(const std::string& path, const Array& result, const Options& options,
               const Arguments& arguments) {
  const Array trimmed = formats::withoutLeadingOnes(result, kSpatialAxes);
  if (!options.like.empty()) {
    const Arguments::Grid& model = volumeNamed(arguments, options.like);
    return placedLike(result, model, kSpatialAxes).value_or(Volume{trimmed, model.volume.geometry});
  }
  // An argument of the very size wins over one that differs in time points or components.
  for (const bool whole : {true, false}) {
    for (const Arguments::Grid& grid : arguments.grids()) {
      const auto placed = placedLike(result, grid, whole ? GRIDFUSE_MAX_RANK : kSpatialAxes);
      if (placed && (!whole || placed->array.sizes == grid.givenSizes)) return *placed;
    }
  }
  const auto isPlaced = [](const Arguments::Grid& grid) { return grid.volume.geometry != nullptr; };
  if (std::ranges::any_of(arguments.grids(), isPlaced)) {
    note(
        fmt::format("no NIfTI argument has the size of {}, so {} has no geometry; --like NAME "
                    "would give it one",
                    result.description(), path));
  }
  return {trimmed};
}

/// PNG holds only integers, and float images run either to 1 or to 255.
Volume asPng(const std::string& path, const Array& result) {
  if (!isFloat(result.type)) return {result};
  const formats::Range range = formats::rangeOf(result);
  if (range.allWhole || !range.allFinite || range.least < -0.5 || range.most >= 255.5) {
    return {result};
  }
  const int scale = 255 * range.least >= -0.5 && 255 * range.most < 255.5 ? 255 : 1;
  note(
      fmt::format("{} holds the values, which run from {:g} to {:g}, {}rounded to 8 bits; --plot "
                  "would draw them with a colour scale",
                  path, range.least, range.most, scale == 1 ? "" : "times 255 and "));
  return {
      formats::mapped(result, Type::U8, [&](Real x) { return std::abs(std::rint(x * scale)); })};
}

Volume prepare(const std::string& path, const Array& result, const Options& options,
               const Arguments& arguments) {
  const std::optional<Format> format = formats::formatOf(path);
  if (format == Format::Png) return asPng(path, result);
  if (isNifti(format)) return asNifti(path, result, options, arguments);
  return {result};
}

void checkShape(const std::string& path, const Array& result) {
  const std::optional<Format> format = formats::formatOf(path);
  formats::aboutFile(path, [&] {
    if (format == Format::Png) formats::shapedForPng(result);
    if (isNifti(format)) {
      formats::requireNiftiShape(formats::withoutLeadingOnes(result, kSpatialAxes));
    }
  });
}

void checkPlot(const Options& options, std::span<const Array> results) {
  if (formats::formatOf(options.plot) != Format::Png) {
    throw UsageError(fmt::format("--plot {}: the name must end in .png", options.plot));
  }
  const std::size_t index = plottedResult(options, results);
  if (index >= results.size()) {
    throw UsageError(fmt::format("there is no result {} to plot: the function has {}",
                                 static_cast<std::int64_t>(index), results.size()));
  }
  if (results[index].count() < 2) {
    throw formats::fileError(
        options.plot, fmt::format("there is nothing to draw in {}", results[index].description()));
  }
}

}  // namespace

void checkOutputs(const Options& options, const Arguments& arguments,
                  std::span<const Array> results) {
  std::vector<std::string> paths = options.outputs;
  for (const std::string& path : paths) {
    if (formats::formatOf(path)) continue;
    throw UsageError(fmt::format("-o {}: the name must end in {}", path, formats::kExtensions));
  }
  if (!paths.empty() && paths.size() != results.size() &&
      (results.empty() || !isOneArchive(options))) {
    throw UsageError(fmt::format(
        "the function has {} result{}, but there {} {} -o\nnote: give one for each result, or one "
        ".npz for all",
        results.size(), results.size() == 1 ? "" : "s", paths.size() == 1 ? "is" : "are",
        paths.size()));
  }
  for (std::size_t i = 0; i < paths.size(); ++i) checkShape(paths[i], results[i]);
  if (!options.like.empty()) volumeNamed(arguments, options.like);
  if (!options.plot.empty()) {
    checkPlot(options, results);
    paths.push_back(options.plot);
  }

  std::set<std::filesystem::path> targets;
  for (const std::string& path : paths) {
    // Opening a pipe and closing it again would end its reader.
    std::error_code ignored;
    if (std::filesystem::is_fifo(path, ignored)) continue;
    const formats::PendingFile trial(path);
    if (!targets.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(path)))
             .second) {
      throw UsageError(fmt::format("{} would be written twice", path));
    }
  }
}

void writeOutputs(const Options& options, const Arguments& arguments,
                  std::span<const Array> results) {
  const DeferredInterrupts interrupts;
  std::deque<formats::PendingFile> files;
  for (std::size_t i = 0; i < options.outputs.size() && !DeferredInterrupts::pending(); ++i) {
    const std::string& path = options.outputs[i];
    std::vector<Volume> volumes;
    for (const Array& result : isOneArchive(options) ? results : results.subspan(i, 1)) {
      volumes.push_back(prepare(path, result, options, arguments));
    }
    formats::write(files.emplace_back(path), volumes);
  }
  if (!options.plot.empty()) {
    const Array& result = results[plottedResult(options, results)];
    const Volume picture{plot(isComplex(result.type) ? formats::magnitudes(result) : result)};
    formats::write(files.emplace_back(options.plot), {&picture, 1});
  }
  if (DeferredInterrupts::pending()) return;
  for (formats::PendingFile& file : files) file.flush();
  for (formats::PendingFile& file : files) file.commit();
}

void writeText(const std::string& path, std::string_view text) {
  const DeferredInterrupts interrupts;
  formats::PendingFile file(path);
  formats::aboutFile(path, [&] { file.write(std::as_bytes(std::span(text))); });
  file.commit();
}

}  // namespace gridfuse::cli
