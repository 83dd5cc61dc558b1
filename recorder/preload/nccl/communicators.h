// The communicators of this process, each under an identity that all its ranks share.
//
// NCCL may hand a communicator out when the call that makes it returns, at the end of the batch,
// or on a thread of its own. And on a non-blocking one, any call may return before it is done:
// its `returned` record then waits until the job has polled the result.
#pragma once

#include <atomic>
#include <cstdint>

#include "recorder/preload/nccl/nccl_releases.h"

namespace ranktape::preload {

// What is known of a communicator before it exists.
struct Birth {
  uint64_t identity;
  int16_t device;
  int member;
  int size;  // 0 for a split's child, which must be asked.
  int rank;  // The global one.
  ncclComm_t* out;
  ncclComm_t parent;
  void* maker;        // The function that makes it, which tells its copy of NCCL.
  bool has_grown_in;  // The ranks that were there before know it by another identity.
  bool polls;         // It is non-blocking.
};

struct Communicator : Birth {
  std::atomic<uint32_t> calls;
  std::atomic<uint32_t> splits;
  std::atomic<uint64_t> batch;       // The latest that it took part in.
  std::atomic<uint64_t> unfinished;  // The sequence of a record that awaits its `returned`.
  std::atomic<bool> is_named;
  std::atomic<bool> has_failed;
  std::atomic<uint32_t> name;
  std::atomic<int> injected_error;  // It lasts until the communicator is aborted or destroyed.
};

// Null for a handle whose creation was not seen.
Communicator* FindCommunicator(ncclComm_t handle);
// The same, for a handle that the job is about to use, and so is ready.
Communicator* FindOrAdoptCommunicator(ncclComm_t handle);
// Null unless NCCL has handed it out since the call that made it returned.
Communicator* FindStoredLate(ncclComm_t handle);
// For a handle that is about to be ended, perhaps while another thread still makes it.
Communicator* FindEvenUnborn(ncclComm_t handle);
void NameCommunicator(Communicator& communicator, uint32_t name);

uint64_t EmitInit(const Birth& birth, uint32_t stack);
// These stand around the call that makes a communicator, whose record is `sequence`. They write
// its `returned`. `child` is null if there was no room, or if the call makes none for this rank.
Communicator* ExpectCommunicator(const Birth& birth);
void AfterCreation(Communicator* child, Communicator* parent, uint64_t sequence, int result);

// Stands around the call that ends one. Only the first thread to begin may remove it.
bool BeginRemoval(Communicator& communicator);
void EndRemoval(Communicator& communicator, bool is_gone);

// Writes the `returned` of a call on the communicator, now or when its result is known.
void AfterCall(Communicator& communicator, uint64_t sequence, int result);
// The record `sequence`, which may be 0, has come to this result.
void Finish(uint64_t sequence, int result);
// The job has seen that the communicator is idle, so NCCL has handed out its children.
void AdoptChildren(ncclComm_t parent);

// `sequence` tells the batch from all others, and matters only for the outermost.
void BeginBatch(uint64_t sequence);
// Returns whether that was the outermost.
bool EndBatch();
bool InBatch();
// What tells the thread's open batch from all others, or 0 outside any.
uint64_t OpenBatch();
// Writes the `returned` of the batch that the thread has just ended, now or later.
void AfterBatch(uint64_t sequence, int result);

// A forked child cannot use its parent's.
void ForgetCommunicators();

}  // namespace ranktape::preload
