// One rank's GPU in a replay worker. It creates the CUDA streams and events that the rank's program
// names, and performs the actions on them: recording, waiting, querying and capturing.
//
// Nothing that a worker creates on its GPU for its own use is ever freed. Freeing could wait for
// the device, or put a call on the tape that the job never made.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <map>

#include "replayer/worker/context.h"

namespace ranktape {

// Checks the result of a call that the tape asks for. On an error the worker exits with code 1, as
// the job is assumed to. The recorder has already noted the error.
void ExitOnError(cudaError_t result);
void ExitOnError(ncclResult_t result);
// Call this before aborting communicators at the end of a replay. An abort makes blocked calls
// fail, and an exit at that point would cut the abort short. So from here on, ExitOnError parks its
// thread.
void ExpectAbortErrors();

class Device {
 public:
  Device(const WorkerContext& context, Rank rank) : context_(context), rank_(rank) {}

  // Call this with each of the rank's actions before the run. It creates their streams and events,
  // and does not start CUDA at all if no action needs it.
  void Prepare(const Action& action);

  Rank rank() const { return rank_; }
  bool is_used() const { return is_used_; }
  cudaStream_t Stream(TextId name) const { return name == 0 ? nullptr : streams_.at(name).handle; }
  cudaStream_t NewStream() const;

  void DeclareStream(const Action& action);
  void RecordEvent(const Action& action) const;
  void WaitForEvent(const Action& action) const;
  void Synchronize(const Action& action) const;
  void Query(const Action& action) const;
  void Capture(const Action& action);

  // CUDA's device number for the GPU of `rank`. The default is this object's own rank.
  int Number(Rank rank = kNoRank) const;
  // Makes that GPU the calling thread's current device.
  void Select(Rank rank = kNoRank) const;

  // Checks the result of a call that the worker makes for its own purposes. On an error it gives up
  // the replay, saying that it could not do `what`, such as "allocate pinned memory".
  void Require(cudaError_t result, const char* what) const;

 private:
  struct NamedStream {
    cudaStream_t handle = nullptr;
    bool blocking = false;
  };

  cudaEvent_t NewEvent() const;

  const WorkerContext& context_;
  Rank rank_;
  bool is_used_ = false;
  bool is_capturing_ = false;
  cudaStream_t captured_ = nullptr;
  std::map<TextId, NamedStream> streams_;
  std::map<TextId, cudaEvent_t> events_;
};

}  // namespace ranktape
