#include "runtime/cuda/strided_copy.hpp"

#include <algorithm>
#include <map>

#include "runtime/cuda/kernel.hpp"

namespace gridfuse {
namespace {

constexpr int kLanes = 256;

static_assert(sizeof(StridedCopy) == 832);
constexpr const char* kPtx = R"(
.version 6.3
.target sm_75
.address_size 64

.visible .entry gridfuse_strided_copy(.param .align 8 .b8 copy[832]) {
  .reg .pred %done, %is;
  .reg .b32 %block, %blocks, %lanes, %lane, %word;
  .reg .b64 %point, %step, %count, %bytes, %rank, %to, %from, %axis, %left, %rest, %next;
  .reg .b64 %size, %index, %stride, %value;

  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %lanes, %ntid.x;
  mov.u32 %lane, %tid.x;
  mad.lo.u32 %word, %block, %lanes, %lane;
  cvt.u64.u32 %point, %word;
  mul.wide.u32 %step, %blocks, %lanes;
  ld.param.u64 %count, [copy + 16];
  ld.param.u64 %bytes, [copy + 24];
  ld.param.u64 %rank, [copy + 32];
next_point:
  setp.ge.u64 %done, %point, %count;
  @%done ret;
  ld.param.u64 %to, [copy];
  ld.param.u64 %from, [copy + 8];
  mov.u64 %axis, copy;
  mov.u64 %left, %rank;
  mov.u64 %rest, %point;
next_axis:
  setp.eq.u64 %done, %left, 0;
  @%done bra move;
  ld.param.u64 %size, [%axis + 40];
  div.u64 %next, %rest, %size;
  mul.lo.u64 %index, %next, %size;
  sub.u64 %index, %rest, %index;
  ld.param.u64 %stride, [%axis + 48];
  mad.lo.s64 %to, %index, %stride, %to;
  ld.param.u64 %stride, [%axis + 56];
  mad.lo.s64 %from, %index, %stride, %from;
  mov.u64 %rest, %next;
  add.u64 %axis, %axis, 24;
  sub.u64 %left, %left, 1;
  bra next_axis;
move:
  setp.eq.u64 %is, %bytes, 1;
  @%is ld.u8 %word, [%from];
  @%is st.u8 [%to], %word;
  setp.eq.u64 %is, %bytes, 2;
  @%is ld.u16 %word, [%from];
  @%is st.u16 [%to], %word;
  setp.eq.u64 %is, %bytes, 4;
  @%is ld.u32 %word, [%from];
  @%is st.u32 [%to], %word;
  setp.eq.u64 %is, %bytes, 8;
  @%is ld.u64 %value, [%from];
  @%is st.u64 [%to], %value;
  add.u64 %point, %point, %step;
  bra next_point;
}
)";

const GpuKernel& kernelFor(Gpu& gpu) {
  static std::mutex mutex;
  // Never destroyed: the driver may have shut down by then.
  static auto& kernels = *new std::map<const Gpu*, GpuKernel>;
  const std::lock_guard lock(mutex);
  if (const auto found = kernels.find(&gpu); found != kernels.end()) return found->second;
  return kernels.try_emplace(&gpu, gpu, stridedCopyKernel()).first->second;
}

}  // namespace

KernelCode stridedCopyKernel() {
  return {.name = "gridfuse_strided_copy", .lanes = kLanes, .image = kPtx};
}

void copyOnGpu(Gpu& gpu, StridedCopy copy, cuda::Stream stream) {
  const std::int64_t enough = 32L * gpu.info().multiprocessors;
  kernelFor(gpu).launch(std::min((copy.count + kLanes - 1) / kLanes, enough), &copy, stream);
}

}  // namespace gridfuse
