// The driver's calls for streams, captures and events.

#include <chrono>
#include <optional>
#include <set>

#include "tests/stand_in/stand_in.h"
#include "tests/stand_in/state.hpp"

namespace gridfuse::stand_in {
namespace {

struct Event {
  bool isTimed = true;
  std::optional<std::chrono::steady_clock::time_point> time;
};

struct Captures {
  std::set<CUstream> active, broken;
};

Handles<CUevent, Event>& events() {
  static auto& events = *new Handles<CUevent, Event>;
  return events;
}

Captures& captures() {
  static auto& captures = *new Captures;
  return captures;
}

thread_local CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void useUncapturedStream(CUstream stream) {
  useStream(stream);
  require(!isCapturing(stream), "a capturing stream cannot do that",
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

}  // namespace

void useStream(CUstream stream) {
  const CUdevice device = currentDevice();
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return;
  require(state().streams[stream] == device, "a stream of another context",
          CUDA_ERROR_INVALID_HANDLE);
}

bool isCapturing(CUstream stream) { return captures().active.contains(stream); }

void breakCaptures() { captures().broken = captures().active; }

void requireNoCapture() {
  if (captures().active.empty() || captureMode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  breakCaptures();
  throw Failure{CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "an unsafe call during a capture"};
}

}  // namespace gridfuse::stand_in

using namespace gridfuse::stand_in;

long standInLiveEvents() {
  return inspect([] { return events().size(); });
}
long standInLiveStreams() {
  return inspect([] { return state().streams.size(); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return call([&] { *stream = state().streams.add(currentDevice()); });
}

CUresult cuStreamDestroy(CUstream stream) {
  return release([&] { state().streams.remove(stream); });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return call([&] {
    useUncapturedStream(stream);
    requireNoCapture();
  });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return call([&] {
    useUncapturedStream(stream);
    *id = reinterpret_cast<std::uintptr_t>(stream == nullptr ? CU_STREAM_LEGACY : stream);
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call([&] {
    useStream(stream);
    *status = captures().active.contains(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                 : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

// No graph is made, and work still runs at once: a capture only refuses what a graph cannot hold.
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return call([&] { captures().active.insert(stream); });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* /*graph*/) {
  return release([&] {
    captures().active.erase(stream);
    require(captures().broken.erase(stream) == 0, "the GPU was waited for during a capture",
            CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return release([&] { std::swap(*mode, captureMode); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return call([&] {
    useStream(stream);
    events()[event];
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return call([&] {
    currentDevice();
    *event = events().add({.isTimed = (flags & CU_EVENT_DISABLE_TIMING) == 0});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return release([&] { events().remove(event); });
}
CUresult cuEventSynchronize(CUevent event) {
  return call([&] { events()[event]; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call([&] {
    useStream(stream);
    events()[event].time = std::chrono::steady_clock::now();
  });
}

// cuda.h renames this to a version that drivers before 12.8 lack.
#undef cuEventElapsedTime
extern "C" [[gnu::visibility("default")]] CUresult cuEventElapsedTime(float* milliseconds,
                                                                      CUevent start, CUevent end) {
  return call([&] {
    const auto timeOf = [](const Event& event) {
      require(event.isTimed && event.time, "an event has no time", CUDA_ERROR_INVALID_HANDLE);
      return *event.time;
    };
    const auto elapsed = timeOf(events()[end]) - timeOf(events()[start]);
    *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}
