#include "simulator/device/capture.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "simulator/device/context.h"

namespace ranktape::sim {
namespace {

struct State {
  std::recursive_mutex mutex;
  std::vector<std::shared_ptr<Capture>> open;
  std::atomic<bool> is_any_open = false;
  uint64_t begun = 0;
};

State& GetState() {
  static auto* const state = new State;
  return *state;
}

void Merge(std::vector<size_t>& into, const std::vector<size_t>& from) {
  into.resize(std::max(into.size(), from.size()));
  for (size_t lane = 0; lane < from.size(); ++lane) into[lane] = std::max(into[lane], from[lane]);
}

}  // namespace

Markers Graph::Launch(const Markers& after) const {
  GraphLaunch launch;
  for (const int device : devices) {
    launch.lanes.push_back(Stream::CreateUnbounded(device));
    launch.lanes.back()->Enqueue({.after = after});
  }
  for (const GraphOp& op : ops) op(launch);
  Markers ends;
  for (const std::shared_ptr<Stream>& lane : launch.lanes) {
    ends.push_back(lane->Enqueue({}));
    lane->Close();
  }
  return ends;
}

void Graph::AddChild(const Graph& child) {
  GraphOp op = [child, lane = devices.size()](GraphLaunch& launch) {
    Stream& stream = *launch.lanes[lane];
    stream.Enqueue({.after = child.Launch(stream.Frontier())});
  };
  ops.push_back(std::move(op));
  devices.push_back(child.devices.front());
  ++nodes;
}

cudaError_t Capture::Begin(Stream& stream, cudaStreamCaptureMode mode,
                           std::shared_ptr<Graph> existing) {
  if (mode > cudaStreamCaptureModeRelaxed) return cudaErrorInvalidValue;
  if (stream.kind() == Stream::Kind::kLegacy) return cudaErrorStreamCaptureUnsupported;
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  if (Of(stream) != nullptr) return cudaErrorIllegalState;
  state.open.emplace_back(std::make_shared<Capture>(++state.begun, mode))->Join(stream);
  state.open.back()->existing_ = std::move(existing);
  state.is_any_open = true;
  return cudaSuccess;
}

cudaError_t Capture::End(Stream& stream, std::shared_ptr<Graph>& graph) {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  const std::shared_ptr<Capture> capture = Of(stream);
  if (capture == nullptr) return cudaErrorIllegalState;
  if (capture->LaneOf(stream) != 0) return cudaErrorStreamCaptureUnmatched;
  if (capture->mode_ != cudaStreamCaptureModeRelaxed &&
      capture->thread_ != std::this_thread::get_id()) {
    return cudaErrorStreamCaptureWrongThread;
  }
  std::erase(state.open, capture);
  state.is_any_open = !state.open.empty();
  std::vector<Lane> lanes = std::exchange(capture->lanes_, {});
  if (!capture->is_valid_) return cudaErrorStreamCaptureInvalidated;
  lanes[0].seen.resize(lanes.size());
  for (size_t lane = 1; lane < lanes.size(); ++lane) {
    if (lanes[0].seen[lane] < lanes[lane].seen[lane]) return cudaErrorStreamCaptureUnjoined;
  }
  graph = capture->existing_ != nullptr ? capture->existing_ : capture->graph_;
  if (graph != capture->graph_) graph->AddChild(*capture->graph_);
  return cudaSuccess;
}

std::shared_ptr<Capture> Capture::Of(const Stream& stream) {
  State& state = GetState();
  if (!state.is_any_open) return nullptr;
  const std::lock_guard lock(state.mutex);
  for (const std::shared_ptr<Capture>& capture : state.open) {
    if (capture->LaneOf(stream) < capture->lanes_.size()) return capture;
  }
  return nullptr;
}

cudaError_t Capture::CheckUnsafeCall() {
  const cudaStreamCaptureMode own = ThisThread().capture_mode;
  if (own == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  return Refuse(cudaErrorStreamCaptureUnsupported, [own](const Capture& capture) {
    return capture.thread_ == std::this_thread::get_id()
               ? capture.mode_ != cudaStreamCaptureModeRelaxed
               : capture.mode_ == cudaStreamCaptureModeGlobal && own == cudaStreamCaptureModeGlobal;
  });
}

cudaError_t Capture::CheckLegacyStream(int device) {
  return Refuse(cudaErrorStreamCaptureImplicit,
                [device](const Capture& capture) { return capture.HasBlockingStream(device); });
}

cudaError_t Capture::CheckDevice(int device) {
  return Refuse(cudaErrorStreamCaptureUnsupported, [device](const Capture& capture) {
    return std::ranges::count(capture.graph_->devices, device) != 0;
  });
}

bool Capture::HoldsLegacyStream(int device) {
  const std::lock_guard lock(GetState().mutex);
  return std::ranges::any_of(
      GetState().open, [&](const auto& capture) { return capture->HasBlockingStream(device); });
}

cudaError_t Capture::Wait(Stream& stream, const Mark& mark) {
  const std::lock_guard lock(GetState().mutex);
  Capture& capture = *mark.capture;
  if (capture.lanes_.empty()) return cudaErrorInvalidValue;
  if (!capture.is_valid_) return cudaErrorStreamCaptureInvalidated;
  if (stream.kind() == Stream::Kind::kLegacy)
    return capture.Invalidate(cudaErrorStreamCaptureImplicit);
  const std::shared_ptr<Capture> present = Of(stream);
  if (present != nullptr && present != mark.capture)
    return present->Invalidate(cudaErrorStreamCaptureMerge);
  const size_t lane = present != nullptr ? capture.LaneOf(stream) : capture.Join(stream);
  Merge(capture.lanes_[lane].seen, mark.seen);
  capture.graph_->ops.emplace_back([lane, op = mark.op](GraphLaunch& launch) {
    launch.lanes[lane]->Enqueue({.after = launch.events[op]});
  });
  return cudaSuccess;
}

cudaError_t Capture::Add(const std::vector<size_t>& lanes, GraphOp op) {
  const std::lock_guard lock(GetState().mutex);
  if (!is_valid_ || lanes_.empty()) return cudaErrorStreamCaptureInvalidated;
  std::vector<size_t> seen;
  for (const size_t lane : lanes) {
    ++lanes_[lane].seen[lane];
    Merge(seen, lanes_[lane].seen);
  }
  for (const size_t lane : lanes) lanes_[lane].seen = seen;
  graph_->ops.push_back(std::move(op));
  ++graph_->nodes;
  return cudaSuccess;
}

size_t Capture::LaneOf(const Stream& stream) const {
  const std::lock_guard lock(GetState().mutex);
  const auto has_stream = [&](const Lane& lane) { return lane.stream.get() == &stream; };
  return std::ranges::find_if(lanes_, has_stream) - lanes_.begin();
}

Capture::Mark Capture::Record(const Stream& stream) {
  const std::lock_guard lock(GetState().mutex);
  const size_t lane = LaneOf(stream);
  const size_t op = graph_->ops.size();
  graph_->ops.emplace_back(
      [lane, op](GraphLaunch& launch) { launch.events[op] = launch.lanes[lane]->Frontier(); });
  return {shared_from_this(), op, lanes_.at(lane).seen};
}

cudaError_t Capture::Invalidate(cudaError_t error) {
  const std::lock_guard lock(GetState().mutex);
  is_valid_ = false;
  return error;
}

bool Capture::is_valid() const {
  const std::lock_guard lock(GetState().mutex);
  return is_valid_;
}

cudaError_t Capture::Refuse(cudaError_t error, const std::function<bool(const Capture&)>& breaks) {
  if (!GetState().is_any_open) return cudaSuccess;
  const std::lock_guard lock(GetState().mutex);
  cudaError_t result = cudaSuccess;
  for (const std::shared_ptr<Capture>& capture : GetState().open) {
    if (breaks(*capture)) result = capture->Invalidate(error);
  }
  return result;
}

bool Capture::HasBlockingStream(int device) const {
  return std::ranges::any_of(lanes_, [device](const Lane& lane) {
    return lane.stream->device() == device && lane.stream->kind() == Stream::Kind::kBlocking;
  });
}

size_t Capture::Join(Stream& stream) {
  lanes_.push_back({stream.shared_from_this(), std::vector<size_t>(lanes_.size() + 1)});
  graph_->devices.push_back(stream.device());
  return lanes_.size() - 1;
}

cudaError_t Submit(Stream& stream, Work work) {
  const std::shared_ptr<Capture> capture = Capture::Of(stream);
  if (capture == nullptr) {
    stream.Enqueue(std::move(work));
    return cudaSuccess;
  }
  const size_t lane = capture->LaneOf(stream);
  return capture->Add({lane}, [lane, work = std::move(work)](GraphLaunch& launch) {
    launch.lanes[lane]->Enqueue(work);
  });
}

}  // namespace ranktape::sim
