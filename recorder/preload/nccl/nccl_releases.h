// Includes nccl.h, and declares the NCCL functions that are newer than the header that ranktape is
// built with. One build can then hook a job that uses a later release.
#pragma once

#include <nccl.h>

extern "C" {

#if NCCL_VERSION_CODE < NCCL_VERSION(2, 28, 7)
ncclResult_t ncclCommRevoke(ncclComm_t, int flags);
#endif

#if NCCL_VERSION_CODE < NCCL_VERSION(2, 29, 0)
struct ncclWaitSignalDesc_t;
ncclResult_t ncclCommGetUniqueId(ncclComm_t, ncclUniqueId*);
ncclResult_t ncclCommGrow(ncclComm_t, int size, const ncclUniqueId*, int member, ncclComm_t*,
                          ncclConfig_t*);
ncclResult_t ncclPutSignal(const void*, size_t count, ncclDataType_t, int peer, ncclWindow_t,
                           size_t offset, int signal, int context, unsigned flags, ncclComm_t,
                           cudaStream_t);
ncclResult_t ncclSignal(int peer, int signal, int context, unsigned flags, ncclComm_t,
                        cudaStream_t);
ncclResult_t ncclWaitSignal(int count, ncclWaitSignalDesc_t*, ncclComm_t, cudaStream_t);
#endif

#if NCCL_VERSION_CODE < NCCL_VERSION(2, 29, 7)
ncclResult_t ncclCommSuspend(ncclComm_t, int flags);
ncclResult_t ncclCommResume(ncclComm_t);
#endif

// Each collective has a variant, such as ncclAllReduceConfig, whose last parameter is one of these.
// The variant's hook declares it.
#ifndef NCCL_COLLCONFIG_INITIALIZER
struct ncclCollConfig_t;
#endif

// From nccl_device.h, which needs nvcc.
ncclResult_t ncclDevCommCreate(ncclComm_t, const void* requirements, void* out);
ncclResult_t ncclDevCommDestroy(ncclComm_t, const void* device_communicator);

}  // extern "C"
