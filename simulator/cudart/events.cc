// The CUDA runtime: events. Each record starts a new generation, and a wait binds to the
// generation that is current when it is called.

#include <chrono>
#include <mutex>

#include "simulator/cudart/api.h"
#include "simulator/device/handles.h"

namespace ranktape::sim {
namespace {

using Clock = std::chrono::steady_clock;

struct Generation {
  Marker marker;
  std::shared_ptr<Clock::time_point>
      time;  // Null if the event was never recorded or has no timing.
};

class Event {
 public:
  Event(int device, bool timed) : device_(device), timed_(timed) {}

  int device() const { return device_; }

  void Record(Stream& stream) {
    Generation next;
    Work work;
    if (timed_) {
      next.time = std::make_shared<Clock::time_point>();
      work.run = [time = next.time] { *time = Clock::now(); };
    }
    next.marker = stream.Enqueue(std::move(work));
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

cudaError_t Record(cudaEvent_t event_handle, cudaStream_t stream_handle) {
  return OnStream(stream_handle, [&](Stream& stream) {
    return OnEvent(event_handle, [&](Event& event) {
      if (event.device() != stream.device()) return cudaErrorInvalidResourceHandle;
      event.Record(stream);
      return cudaSuccess;
    });
  });
}

cudaError_t WaitEvent(cudaStream_t stream_handle, cudaEvent_t event_handle) {
  return OnStream(stream_handle, [&](Stream& stream) {
    return OnEvent(event_handle, [&](Event& event) {
      stream.Enqueue({.after = {event.Latest().marker}});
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
  return OnEvent(handle, [](Event& event) {
    const bool reached = Stream::Reached({event.Latest().marker});
    const cudaError_t error = StickyError(event.device());
    return error != cudaSuccess || reached ? error : cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  return OnEvent(handle,
                 [](Event& event) { return Await({event.Latest().marker}, event.device()); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return OnEvent(start, [&](Event& first) {
    return OnEvent(
        end, [&](Event& last) { return Elapsed(milliseconds, first.Latest(), last.Latest()); });
  });
}

}  // extern "C"

RANKTAPE_SIM_STREAM_CALL(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream),
                         Record(event, stream))
RANKTAPE_SIM_STREAM_CALL(cudaEventRecordWithFlags,
                         (cudaEvent_t event, cudaStream_t stream, unsigned), Record(event, stream))
RANKTAPE_SIM_STREAM_CALL(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned),
                         WaitEvent(stream, event))

}  // namespace ranktape::sim
