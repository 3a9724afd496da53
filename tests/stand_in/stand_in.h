/* A stand-in for NVIDIA's driver, which interprets PTX on the host. Every call finishes before it
 * returns. It refuses what the real driver documents as an error, and a kernel's stray, misaligned,
 * stale or divergent step fails the launch and is described on standard error.
 *
 * Device addresses mean nothing to the host, and fresh memory holds NaNs. cuMemHostRegister makes
 * host memory usable as device memory at the same address.
 *
 *   GRIDFUSE_STAND_IN_GPUS     how many GPUs there are (1)
 *   GRIDFUSE_STAND_IN_ARCH     their compute capability (90)
 *   GRIDFUSE_STAND_IN_VERSION  the driver's, as in 12010 (that of cuda.h)
 *   GRIDFUSE_STAND_IN_POOLS    0 if they have no memory pools
 *   GRIDFUSE_STAND_IN_FAIL_AT  as standInFailCall, from the start of the process
 *   GRIDFUSE_STAND_IN_PTXAS    the ptxas program, which must then assemble every module
 */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Makes the n-th driver call from now fail; 0 cancels that. A call that releases something still
 * does so. cuGetErrorString does not count. */
void standInFailCall(long n);
long standInCalls(void);

long standInLiveAllocations(void);
long standInLiveModules(void);
long standInLiveEvents(void);
long standInLiveStreams(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
