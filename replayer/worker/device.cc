#include "replayer/worker/device.h"

#include <atomic>

#include "absl/strings/str_cat.h"
#include "replayer/worker/annotations.h"

namespace ranktape {
namespace {

bool NeedsDevice(const Action& action) {
  return !action.IsFile() && (!action.Has(kTensor) || action.device != kNoRank) &&
         action.act != Act::kStep && action.act != Act::kError && !action.OnlyOrders();
}

bool NamesEvent(const Action& action) {
  return action.act == Act::kEventRecord || action.act == Act::kEventWait || action.Has(kEvent);
}

std::atomic<bool> expects_abort_errors = false;

[[noreturn]] void Fail() {
  if (expects_abort_errors) Park();
  _exit(1);
}

}  // namespace

void ExpectAbortErrors() { expects_abort_errors = true; }

void ExitOnError(cudaError_t result) {
  if (result != cudaSuccess) Fail();
}

void ExitOnError(ncclResult_t result) {
  if (result != ncclSuccess) Fail();
}

void Device::Prepare(const Action& action) {
  if (!NeedsDevice(action)) return;
  is_used_ = true;
  Select();
  if (action.act == Act::kCaptureBegin && !action.Has(kMay) && captured_ == nullptr)
    captured_ = NewStream();
  if (NamesEvent(action) && !events_.contains(action.event())) events_[action.event()] = NewEvent();
  // A stream with no declaration is made now, since its first use may be inside a batch.
  if (action.stream == 0 || !streams_.try_emplace(action.stream).second) return;
  if (action.act != Act::kStream) DeclareStream({.stream = action.stream});
}

cudaStream_t Device::NewStream() const {
  const Quiet quiet;
  cudaStream_t stream = nullptr;
  Require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return stream;
}

void Device::DeclareStream(const Action& action) {
  NamedStream& stream = streams_[action.stream];
  const bool blocking = action.Has(kBlocking);
  if (stream.handle != nullptr && stream.blocking == blocking) return;
  cudaStream_t former = std::exchange(stream, {.blocking = blocking}).handle;
  ExitOnError(cudaStreamCreateWithFlags(&stream.handle,
                                        blocking ? cudaStreamDefault : cudaStreamNonBlocking));
  if (former == nullptr) return;
  // CUDA cannot change a stream's kind, so a new one takes over behind the old one's work.
  cudaEvent_t handover = NewEvent();
  const Quiet quiet;
  Require(cudaEventRecord(handover, former), "replace a stream");
  Require(cudaStreamWaitEvent(stream.handle, handover, 0), "replace a stream");
}

void Device::RecordEvent(const Action& action) const {
  ExitOnError(cudaEventRecord(events_.at(action.event()), Stream(action.stream)));
}

void Device::WaitForEvent(const Action& action) const {
  ExitOnError(cudaStreamWaitEvent(Stream(action.stream), events_.at(action.event()), 0));
}

void Device::Synchronize(const Action& action) const {
  if (action.Has(kDevice)) return ExitOnError(cudaDeviceSynchronize());
  if (action.Has(kEvent)) return ExitOnError(cudaEventSynchronize(events_.at(action.event())));
  ExitOnError(cudaStreamSynchronize(Stream(action.stream)));
}

int Device::Number(Rank rank) const {
  const std::vector<int>& gpus = context_.setup.gpus;
  return rank != kNoRank && gpus[rank] >= 0 ? gpus[rank] : gpus[rank_];
}

void Device::Select(Rank rank) const {
  thread_local int selected = -1;
  if (!is_used_ || std::exchange(selected, Number(rank)) == Number(rank)) return;
  Require(cudaSetDevice(selected), "use a GPU");
}

// The graph stays empty: a tape has its calls where it is launched.
void Device::Capture(const Action& action) {
  const bool begins = action.act == Act::kCaptureBegin && !action.Has(kMay);
  if (begins == std::exchange(is_capturing_, begins)) return;
  cudaGraph_t graph = nullptr;
  ExitOnError(begins ? cudaStreamBeginCapture(captured_, cudaStreamCaptureModeGlobal)
                     : cudaStreamEndCapture(captured_, &graph));
}

// Only in a capture does the answer matter. Elsewhere it could pass for a wait.
void Device::Query(const Action& action) const {
  if (!is_capturing_) return;
  const cudaError_t result = action.Has(kEvent) ? cudaEventQuery(events_.at(action.event()))
                                                : cudaStreamQuery(Stream(action.stream));
  if (result != cudaErrorNotReady) ExitOnError(result);
}

void Device::Require(cudaError_t result, const char* what) const {
  if (result == cudaSuccess) return;
  context_.coordinator.GiveUp(
      absl::StrCat("rank ", rank_, " cannot ", what, ": ", cudaGetErrorString(result),
                   result == cudaErrorMemoryAllocation ? ". --scale makes a tape smaller" : ""));
}

cudaEvent_t Device::NewEvent() const {
  const Quiet quiet;
  cudaEvent_t event = nullptr;
  Require(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return event;
}

}  // namespace ranktape
