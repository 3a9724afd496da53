#include <atomic>

#include "runtime/api/guard.hpp"
#include "runtime/arrays/copy.hpp"
#include "runtime/arrays/values.hpp"
#include "runtime/call/placement.hpp"
#include "runtime/cuda/gpu.hpp"
#include "runtime/host/system.hpp"
#include "runtime/plans/profile.hpp"
#include "runtime/programs/compiler.hpp"
#include "runtime/reject.hpp"

using namespace gridfuse;
using cuda::check;
using cuda::driver;

namespace {

/// There is nothing to do on a CPU.
template <class Action>
gridfuse_status onGpu(gridfuse_device device, const Action& action) {
  return guarded([&] {
    if (!isGpu(checkedDevice(device))) return;
    const GpuScope scope(Gpu::get(device.index));
    action();
  });
}

double secondsToCopy(const Array& to, const Array& from) {
  if (!isGpu(to.device)) {
    const Stopwatch clock;
    copyArray(to, from, nullptr);
    return clock.seconds();
  }
  const GpuScope scope(Gpu::get(to.device.index));
  const GpuEvent before(nullptr);
  copyArray(to, from, nullptr);
  const GpuEvent after(nullptr);
  synchronize(nullptr);
  return after.secondsSince(before);
}

double measureBandwidth(gridfuse_device device) {
  const std::int64_t memory = isGpu(device) ? Gpu::get(device.index).info().memory : memoryLimit();
  // Far more than any cache holds.
  const std::int64_t bytes = std::min<std::int64_t>(256 << 20, memory / 16);
  Workspace workspace;
  const Array like =
      Array::of(gridfuse_array(nullptr, GRIDFUSE_U8, 1, &bytes, nullptr, device), workspace);
  const std::array arrays{makeArray(like, device, nullptr), makeArray(like, device, nullptr)};
  double best = 0;
  // The first two rounds bring the pages in.
  for (int round = 0; round < 5; ++round) {
    const double seconds =
        secondsToCopy(Array::of(arrays[round % 2].get()), Array::of(arrays[1 - round % 2].get()));
    if (round >= 2 && seconds > 0) best = std::max(best, 2 * static_cast<double>(bytes) / seconds);
  }
  return best;
}

std::string describeGpus() {
  std::string text;
  try {
    const int version = driverVersion();
    text = fmt::format("driver: CUDA {}.{}\n", version / 1000, version % 1000 / 10);
    for (int index = 0; index < gpuCount(); ++index) {
      const GpuInfo gpu = describeGpu(index);
      text += fmt::format("cuda:{}: {}, {}, {} multiprocessors, {} MiB\n", index, gpu.name,
                          gpu.machine.arch(), gpu.multiprocessors, gpu.memory >> 20);
    }
  } catch (const Error& error) {
    const std::string_view message = error.what();
    text += fmt::format("cuda:{}\n", message.substr(message.find(' ')));
  }
  return text;
}

}  // namespace

const char* gridfuse_version() { return GRIDFUSE_VERSION; }

gridfuse_status gridfuse_info(gridfuse_value* output) {
  return guarded([&] {
    required(output, "output") = gridfuse_none();
    const int threads = threadCount();
    const std::string text = fmt::format(
        "gridfuse {}\ncpu: {}, {}, {} thread{}\n{}{}", gridfuse_version(), hostName(),
        hostMachine().arch(), threads, threads == 1 ? "" : "s", describeGpus(), describeCompiler());
    *output = makeString(text).detach();
  });
}

gridfuse_status gridfuse_find_device(const char* name, gridfuse_device* device) {
  return guarded([&] {
    required(device, "device") = Placement(name).choose(gridfuse_cpu());
    if (isGpu(*device)) Gpu::get(device->index);
  });
}

gridfuse_status gridfuse_bandwidth(gridfuse_device device, double* bytes_per_second) {
  return guarded([&] {
    // No lock, which a fork would have to wait for. Two threads may both measure.
    static constinit std::atomic<double> ofHost = 0;
    std::atomic<double>& bandwidth =
        isGpu(checkedDevice(device)) ? Gpu::get(device.index).bandwidth : ofHost;
    if (bandwidth == 0) bandwidth = measureBandwidth(checkedDevice(device));
    required(bytes_per_second, "bytes_per_second") = bandwidth;
  });
}

gridfuse_status gridfuse_create_stream(gridfuse_device device, gridfuse_stream* stream) {
  if (stream != nullptr) *stream = nullptr;
  return onGpu(device, [&] {
    check(driver().createStream(&required(stream, "stream"), cuda::kStreamNonBlocking),
          "create a CUDA stream");
  });
}

gridfuse_status gridfuse_destroy_stream(gridfuse_device device, gridfuse_stream stream) {
  return onGpu(device, [&] {
    if (stream != nullptr) check(driver().destroyStream(stream), "destroy the CUDA stream");
  });
}

gridfuse_status gridfuse_synchronize(gridfuse_device device, gridfuse_stream stream) {
  return onGpu(device, [&] { synchronize(stream); });
}

gridfuse_status gridfuse_order_streams(gridfuse_device device, gridfuse_stream stream,
                                       gridfuse_stream earlier) {
  return onGpu(device, [&] {
    if (stream == earlier) return;
    const GpuEvent event(earlier, cuda::kEventDisableTiming);
    check(driver().awaitEvent(stream, event.get(), 0), "order two CUDA streams");
  });
}
