// Records the NCCL calls that run inside CUDA graphs.
//
// During a capture, an NCCL call is only added to the graph. It runs at each later launch of that
// graph, with no call into NCCL for a hook to see. So the calls are remembered from the capture,
// and written to the tape again at every launch.
#pragma once

#include <cuda.h>

#include <atomic>

#include "recorder/preload/cuda/driver_queries.h"
#include "recorder/preload/nccl/communicators.h"
#include "tape/format/record.h"

namespace ranktape::preload {

// How many captures are under way. While it is 0, IsCaptured does not need to ask CUDA.
extern std::atomic<int> open_captures;

// Whether work on the stream goes into a graph instead of running.
inline bool IsCaptured(CUstream stream) {
  return open_captures.load(std::memory_order_relaxed) != 0 && CaptureNumber(stream) != 0;
}

// Remembers a `call` record that NCCL has accepted on a captured stream. The call gets its number
// within the communicator only when the graph is launched.
void CaptureCall(const Record& call, Communicator& communicator);

// Where the program made a graph call, for the `graph` record.
struct GraphSite {
  CUstream stream;
  uint32_t stack;
  int16_t device;
};

// Call each of these after the CUDA call has succeeded. A graph's handle and an executable graph's
// handle are treated alike.
void BeganCapture(const GraphSite& site, const void* existing_graph);
void CopiedGraph(const void* to, const void* from);
void AddedChildGraph(const void* parent, const void* child);
void LaunchedGraph(const GraphSite& site, const void* graph);

// `graph` is null if the job did not ask for it.
void EndedCapture(const GraphSite& site, bool succeeded, const void* graph);
// Lets faults fire at each of the graph's calls, before the graph is launched.
void BeforeLaunch(CUstream stream, const void* graph);
// Call this before the graph is destroyed, because afterwards its handle may be reused.
void ForgetGraph(const void* graph);

}  // namespace ranktape::preload
