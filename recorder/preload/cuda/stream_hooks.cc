// CUDA's streams and events, and the calls that wait for them or ask after them. Their results are
// all that the tape knows of what a device has completed.

#include "recorder/preload/cuda/cuda_hook.h"
#include "recorder/preload/cuda/graphs.h"
#include "recorder/preload/handle_table.h"

namespace ranktape::preload {
namespace {

// How often a thread that keeps polling says so.
constexpr uint64_t kPollInterval = 250 * kMillisecond;

constinit thread_local uint64_t last_poll __attribute__((tls_model("initial-exec"))) = 0;

// A new event may have the handle of a destroyed one. Until it is recorded, it is complete however
// the old one's work stands, and so it goes on the tape under a number that no record has.
constinit HandleTable<bool, 12> unrecorded_events;

uint64_t NumberOf(CUevent event) {
  return Bits(event) | (unrecorded_events.Find(Bits(event)) != nullptr ? 1 : 0);
}

template <typename Result>
Result EventCreated(Result result, const CUevent* event) {
  if (result == 0 && Recording()) unrecorded_events.Set(Bits(*event), true);
  return result;
}

template <typename Hook, typename... Rest>
auto CreateStream(const Hook& hook, unsigned flags, CUstream* stream, Rest... rest) {
  const auto result = hook.Checked(stream, rest...);
  if (result == 0 && Recording()) {
    Emit({.stream = Bits(*stream),
          .kind = Kind::kStreamCreate,
          .flags = static_cast<Flags>((flags & cudaStreamNonBlocking) != 0 ? 0 : kBlocking),
          .device = hook.Device()});
  }
  return result;
}

// In a capture, events only shape the graph. That is asked afterwards, since a wait can bring its
// stream into a capture.
template <typename Hook, typename Result>
Result Ordered(const Hook& hook, Result result, Kind kind, CUevent event, CUstream stream) {
  if (result != 0 || !Recording() || IsCaptured(hook.Named(stream))) return result;
  if (kind == Kind::kEventRecord) unrecorded_events.Take(Bits(event));
  Emit({.object = NumberOf(event),
        .stream = Bits(hook.Named(stream)),
        .kind = kind,
        .device = hook.Device()});
  return result;
}

template <typename Hook, typename... Rest>
auto RecordEvent(const Hook& hook, CUevent event, CUstream stream, Rest... rest) {
  return Ordered(hook, hook.Launching(event, stream, rest...), Kind::kEventRecord, event, stream);
}

template <typename Hook>
auto WaitEvent(const Hook& hook, CUstream stream, CUevent event, unsigned flags) {
  return Ordered(hook, hook.Launching(stream, event, flags), Kind::kEventWait, event, stream);
}

// A thread that makes calls and polls one thing over and over is waiting for it. Any other
// success is only evidence that the work is done: PyTorch's watchdog polls all the time.
template <typename Hook, typename Handle>
auto Query(const Hook& hook, Record target, Handle handle) {
  const auto result = hook.Checked(handle);
  const bool is_done = result == 0;
  if (!Recording() || (!is_done && static_cast<int>(result) != cudaErrorNotReady)) return result;
  const uint64_t key = (target.object ^ target.stream) * 4 + 1;
  const bool was_unfinished = thread.polled == key;
  const uint64_t now = Now();
  if (!is_done && (!thread.makes_calls || !was_unfinished)) last_poll = now;
  if (now > last_poll + kPollInterval || (is_done && thread.polled != key + 1)) {
    const bool waits = thread.makes_calls && (was_unfinished || (target.flags & kEvent) == 0);
    target.kind = Kind::kQuery;
    target.result = result;
    target.stack = waits ? hook.Stack() : 0;
    target.flags |= waits ? kWaited : 0;
    target.device = hook.Device();
    Emit(target);
    last_poll = now;
  }
  thread.polled = is_done ? key + 1 : key;
  return result;
}

template <typename Hook>
CUresult WaitForContext(const Hook& hook, CUcontext context) {
  if (!Recording()) return hook.Call(context);
  return hook.Opening({.stack = hook.Stack(),
                       .kind = Kind::kSync,
                       .flags = kDevice,
                       .device = DriverDevice(context)},
                      context);
}

Record Of(CUevent event) { return {.object = NumberOf(event), .flags = kEvent}; }
Record Of(CUstream stream) { return {.stream = Bits(stream)}; }

}  // namespace

RUNTIME_HOOK(cudaStreamCreate, (cudaStream_t * stream),
             CreateStream(hook, cudaStreamDefault, stream))
RUNTIME_HOOK(cudaStreamCreateWithFlags, (cudaStream_t * stream, unsigned flags),
             CreateStream(hook, flags, stream, flags))
RUNTIME_HOOK(cudaStreamCreateWithPriority, (cudaStream_t * stream, unsigned flags, int priority),
             CreateStream(hook, flags, stream, flags, priority))
RUNTIME_HOOKS(cudaStreamSynchronize, _ptsz, (cudaStream_t stream),
              Wait(hook, Of(hook.Named(stream)), stream))
RUNTIME_HOOKS(cudaStreamQuery, _ptsz, (cudaStream_t stream),
              Query(hook, Of(hook.Named(stream)), stream))
RUNTIME_HOOKS(cudaStreamWaitEvent, _ptsz, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
              WaitEvent(hook, stream, event, flags))

RUNTIME_HOOK(cudaEventCreate, (cudaEvent_t * event), EventCreated(hook.Checked(event), event))
RUNTIME_HOOK(cudaEventCreateWithFlags, (cudaEvent_t * event, unsigned flags),
             EventCreated(hook.Checked(event, flags), event))
RUNTIME_HOOKS(cudaEventRecord, _ptsz, (cudaEvent_t event, cudaStream_t stream),
              RecordEvent(hook, event, stream))
RUNTIME_HOOKS(cudaEventRecordWithFlags, _ptsz,
              (cudaEvent_t event, cudaStream_t stream, unsigned flags),
              RecordEvent(hook, event, stream, flags))
RUNTIME_HOOK(cudaEventSynchronize, (cudaEvent_t event), Wait(hook, Of(event), event))
RUNTIME_HOOK(cudaEventQuery, (cudaEvent_t event), Query(hook, Of(event), event))

RUNTIME_HOOK(cudaDeviceSynchronize, (), Wait(hook, {.flags = kDevice}))

DRIVER_HOOK(cuStreamCreate, 2000, (CUstream * stream, unsigned flags),
            CreateStream(hook, flags, stream, flags))
DRIVER_HOOK(cuStreamCreateWithPriority, 5050, (CUstream * stream, unsigned flags, int priority),
            CreateStream(hook, flags, stream, flags, priority))
DRIVER_HOOKS(cuStreamSynchronize, _ptsz, 2000, (CUstream stream),
             Wait(hook, Of(hook.Named(stream)), stream))
DRIVER_HOOKS(cuStreamQuery, _ptsz, 2000, (CUstream stream),
             Query(hook, Of(hook.Named(stream)), stream))
DRIVER_HOOKS(cuStreamWaitEvent, _ptsz, 3020, (CUstream stream, CUevent event, unsigned flags),
             WaitEvent(hook, stream, event, flags))

DRIVER_HOOK(cuEventCreate, 2000, (CUevent * event, unsigned flags),
            EventCreated(hook.Checked(event, flags), event))
DRIVER_HOOKS(cuEventRecord, _ptsz, 2000, (CUevent event, CUstream stream),
             RecordEvent(hook, event, stream))
DRIVER_HOOKS(cuEventRecordWithFlags, _ptsz, 11010, (CUevent event, CUstream stream, unsigned flags),
             RecordEvent(hook, event, stream, flags))
DRIVER_HOOK(cuEventSynchronize, 2000, (CUevent event), Wait(hook, Of(event), event))
DRIVER_HOOK(cuEventQuery, 2000, (CUevent event), Query(hook, Of(event), event))

DRIVER_HOOK(cuCtxSynchronize, 2000, (), Wait(hook, {.flags = kDevice}))
DRIVER_HOOK(cuCtxSynchronize_v2, 13000, (CUcontext context), WaitForContext(hook, context))

}  // namespace ranktape::preload
