// The effects of faults on NCCL's calls and communicators, and on the device below them.
#pragma once

#include <optional>

#include "recorder/preload/nccl/communicators.h"
#include "tape/format/record.h"

namespace ranktape::preload {

// A call as the job makes it.
struct NcclCall {
  Record record;
  Communicator* communicator;
  void* function;  // The real one, which tells its copy of NCCL.
  ncclComm_t handle;
  ncclRedOp_t reduction;
  const void* in;
  void* out;
};

// The result to give the job in place of making the call, if a fault has one.
std::optional<ncclResult_t> ReplaceCall(const NcclCall& call);
// The call has been made as it is.
void FollowCall(const NcclCall& call);

// Whether making the communicator is to fail for lack of memory, which is then on the tape.
bool RefusesInit(const Birth& birth, uint32_t stack);

}  // namespace ranktape::preload
