// Carries out the faults that act on an NCCL call, such as skipping it, changing its size or making
// it fail, and those that make a new communicator run out of memory. The NCCL hooks ask here before
// and after they call the real function.
#pragma once

#include <optional>

#include "recorder/preload/nccl/communicators.h"
#include "tape/format/record.h"

namespace ranktape::preload {

// One collective, send or receive, with the arguments that the job gave.
struct NcclCall {
  Record record;
  Communicator* communicator;
  void* function;  // The real function, which identifies the copy of NCCL in use.
  ncclComm_t handle;
  ncclRedOp_t reduction;
  const void* in;
  void* out;
};

// If a fault replaces the call, this returns the result to give the job, and the hook must not make
// the call itself.
std::optional<ncclResult_t> ReplaceCall(const NcclCall& call);
// Call this after making a call that was not replaced. It carries out what a fault does afterwards.
void FollowCall(const NcclCall& call);

// Whether a fault makes the creation of this communicator fail for lack of memory. If so, the
// failed allocation has been recorded.
bool RefusesInit(const CommunicatorSpec& spec, uint32_t stack);

}  // namespace ranktape::preload
