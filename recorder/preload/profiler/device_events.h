// Records when a GPU starts and ends each NCCL call, for `record --device-events`.
//
// NCCL's profiler (plugin.h) reports those moments from a thread of its own, and says nothing that
// identifies the job's call. But it first reports the call on the job's thread, inside our hook. So
// the hook leaves the call's number with the thread, and later events inherit it from their parent.
#pragma once

#include <cstdint>

#include "tape/format/record.h"

namespace ranktape::preload {

// Consecutive calls on one communicator, by their numbers.
struct CallRange {
  uint64_t communicator = 0;  // Its identity, or 0 if it is not known which calls are meant.
  uint32_t first = 0;
  uint32_t last = 0;
  int16_t device = 0;
};

// Says that the thread is about to make the call of this record.
void NoteIssuing(const Record& call);
// The call that the thread is making, if it is inside a hook.
CallRange CallBeingIssued();
// All calls of the batch that the thread is launching, if they are on one communicator.
CallRange BatchBeingLaunched();

void EmitDeviceEvent(DeviceEvent event, const CallRange& calls);

}  // namespace ranktape::preload
