// The simulator's CUDA graphs. While a stream is being captured, work that is given to it does not
// run, but is added to a graph. This file also has CUDA's rules for which calls a capture forbids.
//
// A graph is not stored as nodes and edges. It is the list of what was done to the captured
// streams, in order: work was queued, an event was recorded, an event was waited for. A launch
// creates a new stream, called a lane, for each stream of the capture, and repeats the list on
// those. So the branches of a graph run side by side, as they would on a GPU.
#pragma once

#include <driver_types.h>

#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "simulator/device/stream.h"

namespace ranktape::sim {

// The state of one launch of a graph.
struct GraphLaunch {
  std::vector<std::shared_ptr<Stream>> lanes;
  std::map<size_t, Markers> events;  // By the index of the op that recorded the event.
};
// One entry of a graph's list. It queues its work on the lanes of a launch.
using GraphOp = std::function<void(GraphLaunch&)>;

struct Graph {
  std::vector<int> devices;  // The device of each lane.
  std::vector<GraphOp> ops;
  size_t nodes = 0;  // How many of the ops CUDA would count as nodes.

  // Queues the graph's work behind `after`. Returns the markers that are reached when it is all
  // done.
  Markers Launch(const Markers& after) const;
  // Adds a copy of `child` as one node, which does not wait for the nodes that are already here.
  void AddChild(const Graph& child);
};

// A capture that is under way, from cudaStreamBeginCapture to cudaStreamEndCapture.
class Capture : public std::enable_shared_from_this<Capture> {
 public:
  // The point in a capture at which an event was recorded.
  struct Mark {
    std::shared_ptr<Capture> capture;
    size_t op = 0;             // An index into the graph's ops.
    std::vector<size_t> seen;  // For each lane, how many of its nodes come before this point.
  };

  // Begins to capture the stream. If `existing` is given, what is captured becomes a child of that
  // graph.
  static cudaError_t Begin(Stream& stream, cudaStreamCaptureMode mode,
                           std::shared_ptr<Graph> existing = nullptr);
  // Ends the capture that began on this stream. It sets `graph` only if it succeeds.
  static cudaError_t End(Stream& stream, std::shared_ptr<Graph>& graph);
  // The capture that the stream is in, or null.
  static std::shared_ptr<Capture> Of(const Stream& stream);

  // Each of the three checks returns an error if a call would break a capture that is under way,
  // and then invalidates that capture, as CUDA does.
  //
  // This one is for a call that may wait, such as cudaMalloc. The capture modes decide whose
  // captures forbid it.
  static cudaError_t CheckUnsafeCall();
  // For a use of the legacy default stream, which would have to wait for a captured blocking
  // stream.
  static cudaError_t CheckLegacyStream(int device);
  // For a wait for the whole device.
  static cudaError_t CheckDevice(int device);
  // Whether CheckLegacyStream would fail. It invalidates nothing.
  static bool HoldsLegacyStream(int device);

  // Makes `stream` wait for an event that was recorded in a capture. That brings the stream into
  // the capture.
  static cudaError_t Wait(Stream& stream, const Mark& mark);

  Capture(uint64_t id, cudaStreamCaptureMode mode) : id_(id), mode_(mode) {}

  // Adds a node that comes after the earlier nodes of all the given lanes.
  cudaError_t Add(const std::vector<size_t>& lanes, GraphOp op);
  size_t LaneOf(const Stream& stream) const;
  Mark Record(const Stream& stream);
  // Marks the capture as broken, so that ending it fails. Returns `error`.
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

  // One mutex guards these members in all captures.
  //
  // The first lane is the stream that began the capture. The list is empty once the capture has
  // ended.
  std::vector<Lane> lanes_;
  bool is_valid_ = true;
  std::shared_ptr<Graph> existing_;
};

// Queues `work` on the stream, or adds it to the graph if the stream is being captured.
cudaError_t Submit(Stream& stream, Work work);

}  // namespace ranktape::sim
