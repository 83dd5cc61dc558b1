// A rank's GPU, with the streams and events that its program names.
//
// Whatever a worker makes on its GPU lasts as long as the process: giving it back would wait for
// the device, or put on the tape what the program never did.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <map>

#include "replayer/worker/context.h"

namespace ranktape {

// For a call of the tape. One that fails ends the program; the recorder has the error.
void ExitOnError(cudaError_t result);
void ExitOnError(ncclResult_t result);
// An abort fails the calls that it frees, and an exit would cut it short. So they park from now on.
void ExpectAbortErrors();

class Device {
 public:
  Device(const WorkerContext& context, Rank rank) : context_(context), rank_(rank) {}

  // Takes each action before the run. CUDA is left alone if none needs it.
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

  // CUDA's number for the GPU of that rank, or with kNoRank for this one.
  int Number(Rank rank = kNoRank) const;
  // Makes that GPU this thread's.
  void Select(Rank rank = kNoRank) const;

  // For a call of the worker's own: gives up, as unable to `what`, if it failed.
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
