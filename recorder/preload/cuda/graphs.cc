#include "recorder/preload/cuda/graphs.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

#include "recorder/preload/cuda/device_calls.h"
#include "recorder/preload/handle_table.h"
#include "recorder/preload/ranks.h"

namespace ranktape::preload {

std::atomic<int> open_captures{0};

namespace {

struct Call {
  Record record;
  Communicator* communicator;
  uint64_t batch;  // 0 outside any.
  Call* earlier;   // During the capture, to which several threads may add.
};

struct Graph {
  uint32_t number;
  uint32_t count;
  Call* calls;  // Its own, from malloc.
  // The tape has no place for a graph's edges. One stream or one communicator runs its calls in the
  // order of issue. Otherwise they count as one batch, which claims no order.
  bool is_ordered;

  std::span<Call> Calls() const { return {calls, count}; }
};

struct Capture {
  std::atomic<uint64_t> origin;  // 0 if the slot is free.
  std::atomic<uint64_t> driver_number;
  std::atomic<Call*> latest;
  uint32_t number;
  const void* existing_graph;  // The one that it adds to, if any.
  bool is_nested;              // That is taken for the body of a conditional node.
};

constexpr size_t kMaxCaptures = 256;

constinit Capture captures[kMaxCaptures]{};
// An inference server keeps thousands.
constinit HandleTable<Graph, 15> graphs;
std::atomic<uint32_t> last_graph{0};
constinit thread_local int own_captures __attribute__((tls_model("initial-exec"))) = 0;

enum class Gap { kNoRoom, kNested };

void NoteGap(Gap gap) {
  constexpr const char* kTexts[] = {
      "NCCL calls in some CUDA graphs are not recorded: there was no room to keep them",
      "NCCL calls in a CUDA graph that is nested in a capture are not recorded"};
  static std::atomic<bool> noted[std::size(kTexts)];
  const auto index = static_cast<size_t>(gap);
  if (noted[index].exchange(true)) return;
  Emit({.text = TextId(kTexts[index]), .kind = Kind::kNotice, .flags = kGap});
}

// Every thread has a stream of its own under the same handle.
uint64_t OriginOf(CUstream stream) {
  return stream == CU_STREAM_PER_THREAD ? Bits(&own_captures) : Bits(stream);
}

Capture* CaptureWith(std::atomic<uint64_t> Capture::*field, uint64_t value) {
  const auto matches = [&](const Capture& capture) { return (capture.*field).load() == value; };
  Capture* found = std::ranges::find_if(captures, matches);
  return value != 0 && found != std::end(captures) ? found : nullptr;
}

Call* NewCalls(size_t count) {
  const KeepErrno keep;
  auto* calls = count != 0 ? static_cast<Call*>(std::malloc(count * sizeof(Call))) : nullptr;
  if (calls == nullptr && count != 0) NoteGap(Gap::kNoRoom);
  return calls;
}

bool AllAlike(std::span<const Call> calls, uint64_t Record::*field) {
  return std::ranges::all_of(calls, [&](const Call& call) {
    return call.record.*field == calls[0].record.*field &&
           call.record.device == calls[0].record.device;
  });
}

// Empties the capture.
Graph TakeCalls(Capture& capture) {
  Call* latest = capture.latest.exchange(nullptr);
  Graph graph = {.number = capture.number};
  for (const Call* call = latest; call != nullptr; call = call->earlier) ++graph.count;
  graph.calls = NewCalls(graph.count);
  for (size_t index = graph.count; latest != nullptr;) {
    if (graph.calls != nullptr) graph.calls[--index] = *latest;
    std::free(std::exchange(latest, latest->earlier));
  }
  if (graph.calls == nullptr) graph.count = 0;
  graph.is_ordered =
      AllAlike(graph.Calls(), &Record::stream) || AllAlike(graph.Calls(), &Record::object);
  return graph;
}

// Stores the calls of both under `handle`, whose own graph either may be.
void Store(const void* handle, const Graph& first, const Graph& second = {}) {
  Graph graph = {
      .number = first.number != 0 ? first.number : second.number,
      .calls = NewCalls(first.count + second.count),
      .is_ordered = second.count == 0 ? first.is_ordered : first.count == 0 && second.is_ordered};
  if (graph.calls != nullptr) {
    graph.count = first.count + second.count;
    std::ranges::copy(second.Calls(), std::ranges::copy(first.Calls(), graph.calls).out);
  }
  ForgetGraph(handle);
  if (graph.number == 0 || graphs.Set(Bits(handle), graph)) return;
  if (graph.count != 0) NoteGap(Gap::kNoRoom);
  std::free(graph.calls);
}

// Empty for one that holds no capture.
Graph GraphOf(const void* handle) {
  const Graph* graph = graphs.Find(Bits(handle));
  return graph != nullptr ? *graph : Graph{};
}

void EmitGraph(GraphEvent event, const GraphSite& site, const Graph& graph) {
  Emit({.object = graph.number,
        .stream = Bits(site.stream),
        .amount = graph.count,
        .stack = site.stack,
        .peer = static_cast<int32_t>(event),
        .kind = Kind::kGraph,
        .device = site.device});
}

// Calls that are alone, or all of one batch.
void EmitCalls(const GraphSite& site, std::span<const Call> calls, bool as_batch) {
  if (as_batch) Emit({.kind = Kind::kBatchBegin, .flags = kInGraph});
  for (const Call& call : calls) {
    Record record = call.record;
    // An aborted communicator's place may have gone to another.
    if (call.communicator->identity == record.object) record.number = call.communicator->calls++;
    record.stream = Bits(site.stream);
    record.flags |= kInGraph;
    EmitReturned(Emit(record), 0);
  }
  if (!as_batch) return;
  EmitReturned(Emit({.kind = Kind::kBatchEnd, .flags = kInGraph, .device = calls[0].record.device}),
               0);
}

}  // namespace

void CaptureCall(const Record& call, Communicator& communicator) {
  const uint64_t number = CaptureNumber(reinterpret_cast<CUstream>(call.stream));
  Capture* capture = CaptureWith(&Capture::driver_number, number);
  if (capture == nullptr) return NoteGap(Gap::kNoRoom);
  if (capture->is_nested) return NoteGap(Gap::kNested);
  Call* added = NewCalls(1);
  if (added == nullptr) return;
  *added = {call, &communicator, OpenBatch(), capture->latest.load()};
  while (!capture->latest.compare_exchange_weak(added->earlier, added)) {
  }
}

void BeganCapture(const GraphSite& site, const void* existing_graph) {
  // An earlier stream with this handle may have been destroyed in the middle of its capture.
  EndedCapture(site, false, nullptr);
  ++open_captures;
  for (Capture& capture : captures) {
    if (uint64_t none = 0; !capture.origin.compare_exchange_strong(none, OriginOf(site.stream))) {
      continue;
    }
    capture.number = ++last_graph;
    capture.existing_graph = existing_graph;
    capture.is_nested = own_captures++ > 0 && existing_graph != nullptr;
    capture.driver_number = CaptureNumber(site.stream);
    return EmitGraph(GraphEvent::kCaptureBegan, site, {.number = capture.number});
  }
}

void EndedCapture(const GraphSite& site, bool succeeded, const void* graph) {
  Capture* capture = CaptureWith(&Capture::origin, OriginOf(site.stream));
  if (capture == nullptr) return;
  capture->driver_number = 0;
  const Graph captured = TakeCalls(*capture);
  if (succeeded && capture->existing_graph != nullptr) {
    Store(capture->existing_graph, GraphOf(capture->existing_graph), captured);
  } else if (succeeded && graph != nullptr) {
    Store(graph, captured);
  }
  EmitGraph(GraphEvent::kCaptureEnded, site, succeeded ? captured : Graph{captured.number});
  std::free(captured.calls);
  capture->origin = 0;
  own_captures = std::max(own_captures - 1, 0);
  --open_captures;
}

void CopiedGraph(const void* to, const void* from) { Store(to, GraphOf(from)); }

void AddedChildGraph(const void* parent, const void* child) {
  Store(parent, GraphOf(parent), GraphOf(child));
}

void ForgetGraph(const void* graph) { std::free(graphs.Take(Bits(graph)).calls); }

void BeforeLaunch(CUstream stream, const void* graph) {
  if (session->fault_count == 0 || IsCaptured(stream)) return;
  for (const Call& call : GraphOf(graph).Calls()) {
    const Record& record = call.record;
    if ((record.flags & kContinues) != 0) continue;
    const Firing firing =
        BeforeCall(record.device, record.stack,
                   record.outer != Operation::kNone ? record.outer : record.operation,
                   {call.communicator->name, call.communicator->size}, kCallChanges | kCallErrors);
    if (firing && FaultAt(firing.fault).inside) Fire(firing);
  }
}

void LaunchedGraph(const GraphSite& site, const void* handle) {
  const Graph graph = GraphOf(handle);
  const std::span<const Call> calls = graph.Calls();
  if (IsCaptured(site.stream)) return calls.empty() ? void() : NoteGap(Gap::kNested);
  EmitGraph(GraphEvent::kLaunched, site, graph);
  if (calls.empty()) return;
  thread.makes_calls = true;
  if (!graph.is_ordered) return EmitCalls(site, calls, true);
  for (auto first = calls.begin(); first != calls.end();) {
    const auto end = std::find_if(first, calls.end(),
                                  [&](const Call& call) { return call.batch != first->batch; });
    EmitCalls(site, {first, end}, first->batch != 0);
    first = end;
  }
}

}  // namespace ranktape::preload
