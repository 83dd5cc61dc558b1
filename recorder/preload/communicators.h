// The communicators of this process, each under an identity that all its ranks share.
#pragma once

#include <nccl.h>

#include <atomic>
#include <cstdint>

namespace ranktape::preload {

struct Communicator {
  std::atomic<ncclComm_t> handle;
  uint64_t identity;
  int16_t device;
  std::atomic<uint32_t> calls;
  std::atomic<uint32_t> splits;
  std::atomic<bool> is_named;
  std::atomic<bool> has_failed;
};

// Null for a handle whose creation was not seen.
Communicator* FindCommunicator(ncclComm_t handle);
// The same, for a handle that the job is about to use, and so is ready.
Communicator* FindOrAdoptCommunicator(ncclComm_t handle);
void NameCommunicator(Communicator& communicator, uint32_t name);

// NCCL makes the communicators of a batch at its end.
void BeginBatch();
// Returns whether that was the outermost.
bool EndBatch();
bool InBatch();
void AdoptCreated();

}  // namespace ranktape::preload
