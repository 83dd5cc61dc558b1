// CUDA graphs. A launch runs the NCCL calls that were captured, with no call into NCCL, so they are
// kept from the capture and put on the tape at each launch.
#pragma once

#include <cuda.h>

#include <atomic>

#include "recorder/preload/cuda/driver_queries.h"
#include "recorder/preload/nccl/communicators.h"
#include "tape/format/record.h"

namespace ranktape::preload {

// Nothing is asked of CUDA while this is 0.
extern std::atomic<int> open_captures;

// Whether work on the stream goes into a graph instead of running.
inline bool IsCaptured(CUstream stream) {
  return open_captures.load(std::memory_order_relaxed) != 0 && CaptureNumber(stream) != 0;
}

// Keeps a `call` record that NCCL has accepted for a captured stream. A launch gives it its number.
void CaptureCall(const Record& call, Communicator& communicator);

// Where the program is, for a `graph` record.
struct GraphSite {
  CUstream stream;
  uint32_t stack;
  int16_t device;
};

// Each of these follows a call that succeeded. Graphs and executable graphs are alike to them.
void BeganCapture(const GraphSite& site, const void* existing_graph);
void CopiedGraph(const void* to, const void* from);
void AddedChildGraph(const void* parent, const void* child);
void LaunchedGraph(const GraphSite& site, const void* graph);

// `graph` is null if the job did not ask for it.
void EndedCapture(const GraphSite& site, bool succeeded, const void* graph);
// Gives faults their chance at each of the graph's calls.
void BeforeLaunch(CUstream stream, const void* graph);
// Comes before the call, after which the handle may be another graph's.
void ForgetGraph(const void* graph);

}  // namespace ranktape::preload
