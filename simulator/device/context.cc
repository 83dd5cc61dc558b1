#include "simulator/device/context.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <map>

#include "simulator/device/libraries.h"
#include "simulator/device/settings.h"

namespace ranktape::sim {
namespace {

// Short, since a process that exits with a stuck stream pays all of it.
constexpr std::chrono::milliseconds kQuietAtExit{200};

struct Context {
  std::atomic<bool> active = false;
  std::atomic<cudaError_t> sticky_error = cudaSuccess;
};

std::atomic<bool> forked = false;

Context& ContextOf(int device) {
  static auto* const contexts = new Context[VisibleGpus().size()];
  return contexts[device];
}

void WatchForkAndExit() {
  [[maybe_unused]] static const bool watching = [] {
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    std::atexit([] {
      if (!forked) Stream::Drain(kQuietAtExit);
    });
    return true;
  }();
}

// Owned through a pthread key, not a thread_local, so that the main thread's streams are still
// there for exit handlers.
using PerThreadStreams = std::map<int, std::shared_ptr<Stream>>;

std::shared_ptr<Stream> PerThreadStream(int device) {
  static const pthread_key_t key = [] {
    pthread_key_t result;
    pthread_key_create(&result, [](void* value) {
      const std::unique_ptr<PerThreadStreams> streams(static_cast<PerThreadStreams*>(value));
      for (const auto& [index, stream] : *streams) stream->Close();
    });
    return result;
  }();
  auto* streams = static_cast<PerThreadStreams*>(pthread_getspecific(key));
  if (streams == nullptr) {
    streams = new PerThreadStreams;
    pthread_setspecific(key, streams);
  }
  std::shared_ptr<Stream>& stream = (*streams)[device];
  if (stream == nullptr) stream = Stream::Create(device, Stream::Kind::kBlocking);
  return stream;
}

}  // namespace

ThreadState& ThisThread() {
  thread_local ThreadState state;
  return state;
}

cudaError_t CheckProcess() {
  if (forked) return cudaErrorInitializationError;
  return VisibleGpus().empty() ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t EnterContext() {
  if (const cudaError_t error = CheckProcess()) return error;
  ActivateContext(ThisThread().device);
  return StickyError(ThisThread().device);
}

void ActivateContext(int device) {
  WatchForkAndExit();
  // NVIDIA's runtime cannot work without the driver, so whatever runs beside it may count on one.
  if (!ContextIsActive(device)) LoadDriver();
  ContextOf(device).active = true;
}

bool ContextIsActive(int device) { return ContextOf(device).active; }

void SetStickyError(int device, cudaError_t error) {
  cudaError_t none = cudaSuccess;
  ContextOf(device).sticky_error.compare_exchange_strong(none, error);
}

cudaError_t StickyError(int device) { return ContextOf(device).sticky_error; }

std::shared_ptr<Stream> ResolveStream(cudaStream_t handle, int device) {
  if (handle == nullptr || handle == cudaStreamLegacy) return Stream::Legacy(device);
  if (handle == cudaStreamPerThread) return PerThreadStream(device);
  return Stream::Find(handle);
}

}  // namespace ranktape::sim
