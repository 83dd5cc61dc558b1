// Records the calls of an NCCL that has no hooks in front of it, such as one that is linked
// statically, from what it tells its profiler (plugin.h).
//
// That is less than a hook sees: no reduction, no error, and nothing of how a communicator ends.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/nccl_profiler.h"
#include "recorder/preload/profiler/device_events.h"

namespace ranktape::preload {

class UnhookedCommunicator {
 public:
  // What the profiler says of one call.
  struct Call {
    const char* function;
    const char* dtype;
    size_t count;
    int peer;
    const void* stream;
  };

  // `version` is that of the profiler's interface.
  void Join(const profiler::Membership& membership, int16_t device, int version);
  CallRange RecordCall(const Call& call);
  // Stands for the stream of a call, where the profiler does not name that.
  const void* UnknownStream() const { return this; }

 private:
  uint64_t identity_ = 0;
  int16_t device_ = 0;
  std::atomic<uint32_t> calls_ = 0;
};

// The calls that a thread records between these two are launched together.
void BeginUnhookedBatch();
void EndUnhookedBatch();

// Says that the job captures such calls in a graph, whose launches do not show them.
void NoteUnhookedCapture();

}  // namespace ranktape::preload
