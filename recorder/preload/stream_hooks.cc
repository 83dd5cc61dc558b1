// CUDA's streams and events, and every call in which a host waits for its device.

#include "recorder/preload/device_calls.h"

// What nvcc's --default-stream per-thread makes of the calls below.
extern "C" {
decltype(cudaStreamSynchronize) cudaStreamSynchronize_ptsz;
decltype(cudaStreamQuery) cudaStreamQuery_ptsz;
decltype(cudaStreamWaitEvent) cudaStreamWaitEvent_ptsz;
decltype(cudaEventRecord) cudaEventRecord_ptsz;
decltype(cudaEventRecordWithFlags) cudaEventRecordWithFlags_ptsz;
decltype(cudaMemcpy) cudaMemcpy_ptds;
decltype(cudaMemcpyAsync) cudaMemcpyAsync_ptsz;
}

namespace ranktape::preload {
namespace {

// How often a thread that keeps polling says so.
constexpr uint64_t kPollInterval = 250 * kMillisecond;

constinit thread_local uint64_t last_poll __attribute__((tls_model("initial-exec"))) = 0;

cudaStream_t PerThread(cudaStream_t stream) {
  return stream == nullptr ? cudaStreamPerThread : stream;
}

cudaError_t Created(cudaError_t result, const cudaStream_t* stream, unsigned flags) {
  if (result == cudaSuccess && Recording()) {
    Emit({.stream = Bits(*stream),
          .kind = Kind::kStreamCreate,
          .flags = static_cast<Flags>((flags & cudaStreamNonBlocking) != 0 ? 0 : kBlocking),
          .device = CurrentDevice()});
  }
  return result;
}

cudaError_t Ordered(cudaError_t result, Kind kind, cudaEvent_t event, cudaStream_t stream) {
  if (result == cudaSuccess && Recording()) {
    Emit({.object = Bits(event), .stream = Bits(stream), .kind = kind, .device = CurrentDevice()});
  }
  return result;
}

template <typename Hook, typename... Arguments>
cudaError_t Wait(const Hook& hook, Record target, Arguments... arguments) {
  if (!Recording()) return hook.Call(arguments...);
  target.kind = Kind::kSync;
  target.stack = hook.Stack();
  target.device = CurrentDevice();
  return hook.Opening(target, arguments...);
}

// A thread that makes calls and polls one thing over and over is waiting for it. Any other
// success is only evidence that the work is done: PyTorch's watchdog polls all the time.
template <typename Hook, typename Handle>
cudaError_t Query(const Hook& hook, Record target, Handle handle) {
  const cudaError_t result = hook.Checked(handle);
  if (!Recording() || (result != cudaSuccess && result != cudaErrorNotReady)) return result;
  const uint64_t key = (target.object ^ target.stream) * 4 + 1;
  const bool was_unfinished = thread.polled == key;
  const uint64_t now = Now();
  if (result == cudaErrorNotReady && (!thread.makes_calls || !was_unfinished)) last_poll = now;
  const bool is_news = result == cudaSuccess
                           ? thread.polled != key + 1 || now > last_poll + kPollInterval
                           : now > last_poll + kPollInterval;
  if (is_news) {
    const bool waits = thread.makes_calls && (was_unfinished || (target.flags & kEvent) == 0);
    target.kind = Kind::kQuery;
    target.result = result;
    target.stack = waits ? hook.Stack() : 0;
    target.flags |= waits ? kWaited : 0;
    target.device = CurrentDevice();
    Emit(target);
    last_poll = now;
  }
  thread.polled = result == cudaSuccess ? key + 1 : key;
  return result;
}

cudaMemoryType MemoryType(const void* pointer) {
  cudaPointerAttributes attributes{};
  const auto real = REAL(cudaPointerGetAttributes);
  return real != nullptr && Muted(real, &attributes, pointer) == cudaSuccess ? attributes.type
                                                                             : cudaMemoryTypeDevice;
}

bool IsOnHost(const void* pointer) { return MemoryType(pointer) <= cudaMemoryTypeHost; }

// A copy that involves the host waits for its stream.
template <typename Hook>
cudaError_t Copy(const Hook& hook, cudaStream_t stream, void* to, const void* from, size_t bytes,
                 cudaMemcpyKind kind) {
  const bool waits = Recording() && bytes > 0 &&
                     (kind == cudaMemcpyDefault
                          ? IsOnHost(to) != IsOnHost(from)
                          : kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToHost);
  return waits ? Wait(hook, {.stream = Bits(stream)}, to, from, bytes, kind)
               : hook.Checked(to, from, bytes, kind);
}

// So does an "asynchronous" one into pageable memory.
template <typename Hook>
cudaError_t CopyAsync(const Hook& hook, cudaStream_t named, void* to, const void* from,
                      size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  const bool waits = Recording() && bytes > 0 &&
                     (kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDefault) &&
                     MemoryType(to) == cudaMemoryTypeUnregistered;
  return waits ? Wait(hook, {.stream = Bits(named)}, to, from, bytes, kind, stream)
               : hook.Checked(to, from, bytes, kind, stream);
}

}  // namespace

RANKTAPE_HOOK cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return Created(HOOKED(cudaStreamCreate).Checked(stream), stream, cudaStreamDefault);
}
RANKTAPE_HOOK cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return Created(HOOKED(cudaStreamCreateWithFlags).Checked(stream, flags), stream, flags);
}
RANKTAPE_HOOK cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags,
                                                       int priority) {
  return Created(HOOKED(cudaStreamCreateWithPriority).Checked(stream, flags, priority), stream,
                 flags);
}

RANKTAPE_HOOK cudaError_t cudaDeviceSynchronize() {
  return Wait(HOOKED(cudaDeviceSynchronize), {.flags = kDevice});
}
RANKTAPE_HOOK cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Wait(HOOKED(cudaEventSynchronize), {.object = Bits(event), .flags = kEvent}, event);
}
RANKTAPE_HOOK cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Query(HOOKED(cudaEventQuery), {.object = Bits(event), .flags = kEvent}, event);
}

// The calls that exist twice, once for each meaning of stream 0.
#define STREAM_HOOKS(ptsz, ptds, Named)                                                            \
  RANKTAPE_HOOK cudaError_t cudaStreamSynchronize##ptsz(cudaStream_t stream) {                     \
    return Wait(HOOKED(cudaStreamSynchronize##ptsz), {.stream = Bits(Named(stream))}, stream);     \
  }                                                                                                \
  RANKTAPE_HOOK cudaError_t cudaStreamQuery##ptsz(cudaStream_t stream) {                           \
    return Query(HOOKED(cudaStreamQuery##ptsz), {.stream = Bits(Named(stream))}, stream);          \
  }                                                                                                \
  RANKTAPE_HOOK cudaError_t cudaStreamWaitEvent##ptsz(cudaStream_t stream, cudaEvent_t event,      \
                                                      unsigned flags) {                            \
    return Ordered(HOOKED(cudaStreamWaitEvent##ptsz).Checked(stream, event, flags),                \
                   Kind::kEventWait, event, Named(stream));                                        \
  }                                                                                                \
  RANKTAPE_HOOK cudaError_t cudaEventRecord##ptsz(cudaEvent_t event, cudaStream_t stream) {        \
    return Ordered(HOOKED(cudaEventRecord##ptsz).Checked(event, stream), Kind::kEventRecord,       \
                   event, Named(stream));                                                          \
  }                                                                                                \
  RANKTAPE_HOOK cudaError_t cudaEventRecordWithFlags##ptsz(cudaEvent_t event, cudaStream_t stream, \
                                                           unsigned flags) {                       \
    return Ordered(HOOKED(cudaEventRecordWithFlags##ptsz).Checked(event, stream, flags),           \
                   Kind::kEventRecord, event, Named(stream));                                      \
  }                                                                                                \
  RANKTAPE_HOOK cudaError_t cudaMemcpy##ptds(void* to, const void* from, size_t bytes,             \
                                             cudaMemcpyKind kind) {                                \
    return Copy(HOOKED(cudaMemcpy##ptds), Named(nullptr), to, from, bytes, kind);                  \
  }                                                                                                \
  RANKTAPE_HOOK cudaError_t cudaMemcpyAsync##ptsz(void* to, const void* from, size_t bytes,        \
                                                  cudaMemcpyKind kind, cudaStream_t stream) {      \
    return CopyAsync(HOOKED(cudaMemcpyAsync##ptsz), Named(stream), to, from, bytes, kind, stream); \
  }

STREAM_HOOKS(, , static_cast<cudaStream_t>)
STREAM_HOOKS(_ptsz, _ptds, PerThread)

}  // namespace ranktape::preload
