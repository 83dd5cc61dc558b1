// The table of this process's NCCL communicators. It maps each handle to an identity that is equal
// on all of the communicator's ranks (identities.h), and counts the calls on it.
//
// Two habits of NCCL make this harder. It may store a new handle when the creating call returns, at
// the end of a batch (ncclGroupStart to ncclGroupEnd), or later from a thread of its own. And any
// call on a non-blocking communicator may return before it is done. The call's `returned` record is
// then written only when the job has polled the result.
#pragma once

#include <atomic>
#include <cstdint>

#include "recorder/preload/nccl/nccl_releases.h"

namespace ranktape::preload {

// What is known about a communicator before NCCL has created it.
struct CommunicatorSpec {
  uint64_t identity;
  int16_t device;
  int member;       // This rank's number within the communicator.
  int size;         // 0 for the child of a split, whose size NCCL must be asked for.
  int rank;         // The global rank.
  ncclComm_t* out;  // Where NCCL will store the handle.
  ncclComm_t parent;
  void* create_function;   // The real function that creates it, which identifies the copy of NCCL.
  bool joined_by_growing;  // The older ranks know the communicator by another identity.
  bool polls;              // It is non-blocking.
};

struct Communicator : CommunicatorSpec {
  std::atomic<uint32_t> calls;
  std::atomic<uint32_t> splits;
  std::atomic<uint64_t> batch;  // The latest batch that it took part in.
  // The sequence number of a record that still lacks its `returned`.
  std::atomic<uint64_t> unfinished;
  std::atomic<bool> is_named;
  std::atomic<bool> has_failed;
  std::atomic<uint32_t> name;
  std::atomic<int> injected_error;  // It lasts until the communicator is aborted or destroyed.
};

// Returns null for a handle whose creation was not seen.
Communicator* FindCommunicator(ncclComm_t handle);
// The same, for a handle that the job is about to use. It must be ready, so this also matches it
// with a creation that NCCL finished in the background.
Communicator* FindOrAdoptCommunicator(ncclComm_t handle);
// Returns null unless NCCL stored this handle after the creating call had returned.
Communicator* FindStoredLate(ncclComm_t handle);
// Finds a handle that is about to be aborted or destroyed, even if another thread is still creating
// it.
Communicator* FindEvenIfCreating(ncclComm_t handle);
void NameCommunicator(Communicator& communicator, uint32_t name);

uint64_t EmitInit(const CommunicatorSpec& spec, uint32_t stack);
// Call ExpectCommunicator before the call that creates a communicator, and AfterCreation after it.
// The latter writes the `returned` for the record `sequence`. `child` is null if the table had no
// room, or if the call creates no communicator for this rank.
Communicator* ExpectCommunicator(const CommunicatorSpec& spec);
void AfterCreation(Communicator* child, Communicator* parent, uint64_t sequence, int result);

// Call these around the call that destroys or aborts a communicator. BeginRemoval returns true only
// for the first thread, and only that one may remove it.
bool BeginRemoval(Communicator& communicator);
void EndRemoval(Communicator& communicator, bool is_gone);

// Writes the `returned` of a call on the communicator, now or when its result is known.
void AfterCall(Communicator& communicator, uint64_t sequence, int result);
// Writes the `returned` for the record `sequence`, unless that is 0.
void Finish(uint64_t sequence, int result);
// Call this when the job has seen that `parent` is idle. NCCL has then stored its children's
// handles.
void AdoptChildren(ncclComm_t parent);

// Notes an ncclGroupStart. The `sequence` of the outermost one identifies the batch.
void BeginBatch(uint64_t sequence);
// Notes an ncclGroupEnd. Returns whether it ended the outermost batch.
bool EndBatch();
bool InBatch();
// Returns the id of the thread's open batch, or 0 outside any.
uint64_t OpenBatch();
// Writes the `returned` of the batch that the thread has just ended, now or later.
void AfterBatch(uint64_t sequence, int result);

// Empties the table in a forked child, which cannot use its parent's communicators.
void ForgetCommunicators();

}  // namespace ranktape::preload
