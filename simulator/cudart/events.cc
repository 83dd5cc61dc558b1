// The CUDA runtime: events. Each record starts a new generation, and a wait binds to the
// generation that is current when it is called.

#include <chrono>
#include <mutex>

#include "simulator/cudart/api.h"
#include "simulator/device/handles.h"
#include "simulator/device/unsupported.h"

namespace ranktape::sim {
namespace {

using Clock = std::chrono::steady_clock;

struct Generation {
  Marker marker;
  // Null if the event was never recorded or has no timing.
  std::shared_ptr<Clock::time_point> time;
  Capture::Mark mark;  // If it was recorded in a capture.
};

class Event {
 public:
  Event(int device, bool timed) : device_(device), timed_(timed) {}

  int device() const { return device_; }

  void Record(Stream& stream) {
    Generation next;
    Work work;
    if (const std::shared_ptr<Capture> capture = Capture::Of(stream)) {
      next.mark = capture->Record(stream);
    } else {
      if (timed_) {
        next.time = std::make_shared<Clock::time_point>();
        work.run = [time = next.time] { *time = Clock::now(); };
      }
      next.marker = stream.Enqueue(std::move(work));
    }
    const std::lock_guard lock(mutex_);
    latest_ = std::move(next);
  }

  Generation Latest() {
    const std::lock_guard lock(mutex_);
    return latest_;
  }

 private:
  const int device_;
  const bool timed_;
  std::mutex mutex_;
  Generation latest_;
};

using Events = Handles<cudaEvent_t, Event>;

// Unlike InContext, this leaves the current device alone: watchdog threads never choose one.
template <typename Body>
cudaError_t OnEvent(cudaEvent_t handle, Body body) {
  return InProcess([&]() -> cudaError_t {
    const std::shared_ptr<Event> event = Events::Find(handle);
    return event != nullptr ? body(*event) : cudaErrorInvalidResourceHandle;
  });
}

// For a call that waits for an event's latest record, or asks whether it is done.
template <typename Body>
cudaError_t OnRecord(cudaEvent_t handle, Body body) {
  return OnEvent(handle, [&](Event& event) -> cudaError_t {
    const Generation latest = event.Latest();
    if (latest.mark.capture != nullptr)
      return latest.mark.capture->Invalidate(cudaErrorCapturedEvent);
    const cudaError_t error = Capture::CheckUnsafeCall();
    return error != cudaSuccess ? error : body(latest.marker, event.device());
  });
}

// A graph's records and waits that reach outside it are lacking.
cudaError_t CheckFlags(const char* name, unsigned flags, const Stream& stream) {
  if (flags == 0 || Capture::Of(stream) == nullptr) return cudaSuccess;
  ReportUnsupported(name);
  return cudaErrorNotSupported;
}

cudaError_t Create(cudaEvent_t* handle, unsigned flags) {
  return InContext([&] {
    constexpr unsigned kKnown =
        cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess;
    if (handle == nullptr || (flags & ~kKnown) != 0) return cudaErrorInvalidValue;
    const bool timed = (flags & cudaEventDisableTiming) == 0;
    *handle = Events::Add(std::make_shared<Event>(ThisThread().device, timed));
    return cudaSuccess;
  });
}

cudaError_t Record(cudaEvent_t event_handle, cudaStream_t stream_handle, unsigned flags) {
  return OnStream(stream_handle, [&](Stream& stream) {
    return OnEvent(event_handle, [&](Event& event) {
      if (event.device() != stream.device()) return cudaErrorInvalidResourceHandle;
      if (const auto error = CheckFlags("cudaEventRecordExternal", flags, stream)) return error;
      event.Record(stream);
      return cudaSuccess;
    });
  });
}

cudaError_t WaitEvent(cudaStream_t stream_handle, cudaEvent_t event_handle, unsigned flags) {
  return OnStream(stream_handle, [&](Stream& stream) {
    return OnEvent(event_handle, [&](Event& event) {
      if (const auto error = CheckFlags("cudaEventWaitExternal", flags, stream)) return error;
      const Generation latest = event.Latest();
      if (latest.mark.capture != nullptr) return Capture::Wait(stream, latest.mark);
      if (const std::shared_ptr<Capture> capture = Capture::Of(stream)) {
        if (latest.marker.stream == nullptr) return cudaSuccess;
        return capture->Invalidate(cudaErrorStreamCaptureIsolation);
      }
      stream.Enqueue({.after = {latest.marker}});
      return cudaSuccess;
    });
  });
}

cudaError_t Elapsed(float* milliseconds, const Generation& start, const Generation& end) {
  if (start.time == nullptr || end.time == nullptr) return cudaErrorInvalidResourceHandle;
  if (!Stream::Reached({start.marker, end.marker})) return cudaErrorNotReady;
  return Store(milliseconds,
               std::chrono::duration<float, std::milli>(*end.time - *start.time).count());
}

}  // namespace

extern "C" {

cudaError_t cudaEventCreate(cudaEvent_t* event) { return Create(event, 0); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Create(event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return InProcess(
      [&] { return Events::Remove(event) ? cudaSuccess : cudaErrorInvalidResourceHandle; });
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return OnRecord(handle, [](const Marker& marker, int device) {
    const bool reached = Stream::Reached({marker});
    const cudaError_t error = StickyError(device);
    return error != cudaSuccess || reached ? error : cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  return OnRecord(handle, [](const Marker& marker, int device) { return Await({marker}, device); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return OnEvent(start, [&](Event& first) {
    return OnEvent(
        end, [&](Event& last) { return Elapsed(milliseconds, first.Latest(), last.Latest()); });
  });
}

}  // extern "C"

RANKTAPE_SIM_STREAM_CALL(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream),
                         Record(event, stream, 0))
RANKTAPE_SIM_STREAM_CALL(cudaEventRecordWithFlags,
                         (cudaEvent_t event, cudaStream_t stream, unsigned flags),
                         Record(event, stream, flags))
RANKTAPE_SIM_STREAM_CALL(cudaStreamWaitEvent,
                         (cudaStream_t stream, cudaEvent_t event, unsigned flags),
                         WaitEvent(stream, event, flags))

}  // namespace ranktape::sim
