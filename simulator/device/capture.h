// Stream capture. Work given to a captured stream is kept as a step of a graph instead of running.
//
// A launch repeats the steps in order on streams of its own, one "lane" for each stream that was in
// the capture, so branches run side by side.
#pragma once

#include <driver_types.h>

#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "simulator/device/stream.h"

namespace ranktape::sim {

struct GraphLaunch {
  std::vector<std::shared_ptr<Stream>> lanes;
  std::map<size_t, Markers> events;  // By the step that recorded each.
};
using GraphOp = std::function<void(GraphLaunch&)>;

struct Graph {
  std::vector<int> devices;  // Of each lane.
  std::vector<GraphOp> ops;
  size_t nodes = 0;

  // Returns where the launch ends.
  Markers Launch(const Markers& after) const;
  // Adds a copy, which runs beside what is here.
  void AddChild(const Graph& child);
};

class Capture : public std::enable_shared_from_this<Capture> {
 public:
  // An event's record in a capture.
  struct Mark {
    std::shared_ptr<Capture> capture;
    size_t op = 0;
    std::vector<size_t> seen;  // How many nodes of each lane come before it.
  };

  // With `existing`, the work becomes a child of that graph.
  static cudaError_t Begin(Stream& stream, cudaStreamCaptureMode mode,
                           std::shared_ptr<Graph> existing = nullptr);
  // `graph` is null unless that succeeds.
  static cudaError_t End(Stream& stream, std::shared_ptr<Graph>& graph);
  // Null for a stream that is in none.
  static std::shared_ptr<Capture> Of(const Stream& stream);

  // Each of these refuses a call that would break a capture, and invalidates that capture.
  // A call that may wait, which the capture modes govern.
  static cudaError_t CheckUnsafeCall();
  // Use of the legacy stream, which would wait for a captured blocking stream.
  static cudaError_t CheckLegacyStream(int device);
  // A wait for all of a device.
  static cudaError_t CheckDevice(int device);
  static bool HoldsLegacyStream(int device);

  // Brings `stream` into the mark's capture.
  static cudaError_t Wait(Stream& stream, const Mark& mark);

  Capture(uint64_t id, cudaStreamCaptureMode mode) : id_(id), mode_(mode) {}

  // Adds a node that involves all of `lanes`.
  cudaError_t Add(const std::vector<size_t>& lanes, GraphOp op);
  size_t LaneOf(const Stream& stream) const;
  Mark Record(const Stream& stream);
  // Returns `error`.
  cudaError_t Invalidate(cudaError_t error);

  bool is_valid() const;
  uint64_t id() const { return id_; }
  Graph* graph() const { return graph_.get(); }

 private:
  struct Lane {
    std::shared_ptr<Stream> stream;
    std::vector<size_t> seen;
  };

  static cudaError_t Refuse(cudaError_t error, const std::function<bool(const Capture&)>& breaks);
  bool HasBlockingStream(int device) const;
  size_t Join(Stream& stream);

  const uint64_t id_;
  const cudaStreamCaptureMode mode_;
  const std::thread::id thread_ = std::this_thread::get_id();
  const std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();

  // One mutex guards these in all captures.
  std::vector<Lane> lanes_;  // The first began it. Empty once it has ended.
  bool is_valid_ = true;
  std::shared_ptr<Graph> existing_;
};

// Queues `work`, or adds it to the stream's capture.
cudaError_t Submit(Stream& stream, Work work);

}  // namespace ranktape::sim
