#include "recorder/preload/profiler/device_events.h"

#include "recorder/preload/nccl/communicators.h"
#include "recorder/preload/ring_writer.h"

namespace ranktape::preload {
namespace {

struct Issuing {
  CallRange calls;
  uint64_t batch;
  bool is_mixed;  // The batch has calls on other communicators too.
};
constinit thread_local Issuing issuing __attribute__((tls_model("initial-exec"))){};

}  // namespace

void NoteIssuing(const Record& call) {
  const bool continues = InBatch() && issuing.batch == OpenBatch();
  const bool is_same =
      issuing.calls.communicator == call.object && issuing.calls.device == call.device;
  issuing = {.calls = {call.object, continues && is_same ? issuing.calls.first : call.number,
                       call.number, call.device},
             .batch = OpenBatch(),
             .is_mixed = continues && (issuing.is_mixed || !is_same)};
}

CallRange CallBeingIssued() {
  CallRange call = thread.muted != 0 ? issuing.calls : CallRange{};
  call.first = call.last;
  return call;
}

CallRange BatchBeingLaunched() {
  return thread.muted != 0 && !issuing.is_mixed ? issuing.calls : CallRange{};
}

void EmitDeviceEvent(DeviceEvent event, const CallRange& calls) {
  if (session == nullptr) return;
  Emit({.object = calls.communicator,
        .amount = calls.first,
        .peer = static_cast<int>(event),
        .number = calls.last,
        .kind = Kind::kOnDevice,
        .device = calls.device});
}

}  // namespace ranktape::preload
