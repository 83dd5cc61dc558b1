// What the Python numerics layer needs from the device. ranktape_sim/device.py is the other side.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <shared_mutex>

#include "simulator/device/capture.h"
#include "simulator/device/context.h"
#include "simulator/device/threads.h"
#include "simulator/device/unsupported.h"

namespace ranktape::sim {
namespace {

// Longer than for native programs: here a peer may be computing on a busy CPU.
constexpr std::chrono::seconds kQuietAtExit{2};

using Compute = void (*)(uint64_t ticket);

// Held shared around each call into Python, so that none is under way when Python shuts down.
std::shared_mutex calling;
std::atomic<Compute> compute = nullptr;

}  // namespace

extern "C" {

void ranktape_sim_attach(Compute function) {
  compute = function;
  ShareInterpreterLock(true);
}

// The caller must not hold the interpreter lock.
void ranktape_sim_detach() {
  if (CheckProcess() != cudaSuccess) return;
  Stream::Drain(kQuietAtExit);
  compute = nullptr;
  const std::unique_lock lock(calling);
  ShareInterpreterLock(false);
}

void ranktape_sim_mute() {
  ThisThread().muted = true;
  ThisThread().read_while_muted = false;
}

// Returns whether the muted code tried to read device memory.
int ranktape_sim_unmute() {
  ThisThread().muted = false;
  return ThisThread().read_while_muted;
}

// Whether work given to the stream now would start at once.
int ranktape_sim_idle(int device, cudaStream_t handle) {
  const std::shared_ptr<Stream> stream = ResolveStream(handle, device);
  return stream == nullptr || (Capture::Of(*stream) == nullptr && stream->Frontier().empty());
}

// Whether work given to the stream now goes into a graph, and so may run many times.
int ranktape_sim_captured(int device, cudaStream_t handle) {
  const std::shared_ptr<Stream> stream = ResolveStream(handle, device);
  return stream != nullptr && Capture::Of(*stream) != nullptr;
}

// Queues a call of the attached function.
void ranktape_sim_enqueue(int device, cudaStream_t handle, uint64_t ticket) {
  const auto run = [ticket] {
    const std::shared_lock lock(calling);
    if (const Compute function = compute) function(ticket);
  };
  if (const auto stream = ResolveStream(handle, device)) {
    Submit(*stream, {.run = run, .may_block = true});
  }
}

void ranktape_sim_fail(int device, cudaError_t error) { SetStickyError(device, error); }
void ranktape_sim_unsupported(const char* name) { ReportUnsupported(name); }

}  // extern "C"
}  // namespace ranktape::sim
