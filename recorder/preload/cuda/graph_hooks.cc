// The calls that capture, copy, launch and destroy CUDA graphs.

// CUDA 11's versions of these have more parameters than the headers say, and all must be passed on.
#define cudaGraphInstantiate DeclaredGraphInstantiate
#define cudaGraphExecUpdate DeclaredGraphExecUpdate
#include <cuda_runtime.h>
#undef cudaGraphInstantiate
#undef cudaGraphExecUpdate

#include "recorder/preload/cuda/cuda_hook.h"
#include "recorder/preload/cuda/graphs.h"

#undef cuGraphAddNode
#undef cuGraphInstantiate
#undef cuGraphExecUpdate
#undef cuStreamBeginCapture

namespace ranktape::preload {
namespace {

template <typename Hook>
GraphSite SiteOf(const Hook& hook, CUstream stream) {
  return {hook.Named(stream), hook.Stack(), hook.Device()};
}

template <typename Hook, typename... Rest>
auto Begin(const Hook& hook, CUgraph existing_graph, CUstream stream, Rest... rest) {
  const auto result = hook.Checked(stream, rest...);
  if (result == 0 && Recording()) BeganCapture(SiteOf(hook, stream), existing_graph);
  return result;
}

// Most failures end the capture too.
template <typename Hook>
auto End(const Hook& hook, CUstream stream, CUgraph* graph) {
  const auto result = hook.Checked(stream, graph);
  if (Recording() && !IsCaptured(hook.Named(stream))) {
    EndedCapture(SiteOf(hook, stream), result == 0,
                 result == 0 && graph != nullptr ? *graph : nullptr);
  }
  return result;
}

template <typename Hook, typename Handle, typename... Rest>
auto Copy(const Hook& hook, Handle* made, CUgraph graph, Rest... rest) {
  const auto result = hook.Checked(made, graph, rest...);
  if (result == 0 && Recording()) CopiedGraph(*made, graph);
  return result;
}

// Programs try this first and instantiate anew if it fails, so that failure is none.
template <typename Hook, typename... Rest>
auto Update(const Hook& hook, CUgraphExec executable, CUgraph graph, Rest... rest) {
  const auto result = hook.Call(executable, graph, rest...);
  if (result == 0 && Recording()) CopiedGraph(executable, graph);
  return result;
}

template <typename Hook>
auto AddChild(const Hook& hook, CUgraphNode* node, CUgraph parent, const CUgraphNode* after,
              size_t count, CUgraph child) {
  const auto result = hook.Checked(node, parent, after, count, child);
  if (result == 0 && Recording()) AddedChildGraph(parent, child);
  return result;
}

CUresult AddedNode(CUresult result, CUgraph parent, const CUgraphNodeParams* added) {
  if (result == CUDA_SUCCESS && Recording() && added->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    AddedChildGraph(parent, added->graph.graph);
  }
  return result;
}

// The calls are recorded afterwards: a launch that fails, or waits for room, has issued none.
template <typename Hook>
auto Launch(const Hook& hook, CUgraphExec graph, CUstream stream) {
  if (!Recording()) return hook.Call(graph, stream);
  BeforeLaunch(hook.Named(stream), graph);
  const auto result = hook.Launching(graph, stream);
  if (result == 0) LaunchedGraph(SiteOf(hook, stream), graph);
  return result;
}

template <typename Hook, typename Handle>
auto Destroy(const Hook& hook, Handle graph) {
  if (Recording()) ForgetGraph(graph);
  return hook.Checked(graph);
}

}  // namespace

RUNTIME_HOOKS(cudaStreamBeginCapture, _ptsz, (cudaStream_t stream, cudaStreamCaptureMode mode),
              Begin(hook, nullptr, stream, mode))
RUNTIME_HOOKS(cudaStreamBeginCaptureToGraph, _ptsz,
              (cudaStream_t stream, cudaGraph_t graph, const cudaGraphNode_t* after,
               const cudaGraphEdgeData* edges, size_t count, cudaStreamCaptureMode mode),
              Begin(hook, graph, stream, graph, after, edges, count, mode))
RUNTIME_HOOKS(cudaStreamEndCapture, _ptsz, (cudaStream_t stream, cudaGraph_t* graph),
              End(hook, stream, graph))
RUNTIME_HOOK(cudaGraphClone, (cudaGraph_t * made, cudaGraph_t graph), Copy(hook, made, graph))
RUNTIME_HOOK(cudaGraphAddChildGraphNode,
             (cudaGraphNode_t * node, cudaGraph_t parent, const cudaGraphNode_t* after,
              size_t count, cudaGraph_t child),
             AddChild(hook, node, parent, after, count, child))
RUNTIME_HOOK(cudaGraphInstantiate,
             (cudaGraphExec_t * made, cudaGraph_t graph, uint64_t flags_or_node, char* log,
              size_t log_bytes),
             Copy(hook, made, graph, flags_or_node, log, log_bytes))
RUNTIME_HOOK(cudaGraphInstantiateWithFlags,
             (cudaGraphExec_t * made, cudaGraph_t graph, unsigned long long flags),
             Copy(hook, made, graph, flags))
RUNTIME_HOOKS(cudaGraphInstantiateWithParams, _ptsz,
              (cudaGraphExec_t * made, cudaGraph_t graph, cudaGraphInstantiateParams* options),
              Copy(hook, made, graph, options))
RUNTIME_HOOK(cudaGraphExecUpdate,
             (cudaGraphExec_t executable, cudaGraph_t graph, void* result_or_node, void* result),
             Update(hook, executable, graph, result_or_node, result))
RUNTIME_HOOKS(cudaGraphLaunch, _ptsz, (cudaGraphExec_t graph, cudaStream_t stream),
              Launch(hook, graph, stream))
RUNTIME_HOOK(cudaGraphDestroy, (cudaGraph_t graph), Destroy(hook, graph))
RUNTIME_HOOK(cudaGraphExecDestroy, (cudaGraphExec_t graph), Destroy(hook, graph))

DRIVER_HOOKS(cuStreamBeginCapture, _ptsz, 10000, (CUstream stream), Begin(hook, nullptr, stream))
DRIVER_HOOKS(cuStreamBeginCapture_v2, _ptsz, 10010, (CUstream stream, CUstreamCaptureMode mode),
             Begin(hook, nullptr, stream, mode))
DRIVER_HOOKS(cuStreamBeginCaptureToGraph, _ptsz, 12030,
             (CUstream stream, CUgraph graph, const CUgraphNode* after,
              const CUgraphEdgeData* edges, size_t count, CUstreamCaptureMode mode),
             Begin(hook, graph, stream, graph, after, edges, count, mode))
DRIVER_HOOKS(cuStreamEndCapture, _ptsz, 10000, (CUstream stream, CUgraph* graph),
             End(hook, stream, graph))
DRIVER_HOOK(cuGraphClone, 10000, (CUgraph * made, CUgraph graph), Copy(hook, made, graph))
DRIVER_HOOK(cuGraphAddChildGraphNode, 10000,
            (CUgraphNode * node, CUgraph parent, const CUgraphNode* after, size_t count,
             CUgraph child),
            AddChild(hook, node, parent, after, count, child))
// The runtime's cudaGraphAddNode is seen here: its parameters differ between CUDA 12 and 13.
DRIVER_HOOK(cuGraphAddNode, 12020,
            (CUgraphNode * node, CUgraph parent, const CUgraphNode* after, size_t count,
             CUgraphNodeParams* added),
            AddedNode(hook.Checked(node, parent, after, count, added), parent, added))
DRIVER_HOOK(cuGraphAddNode_v2, 12030,
            (CUgraphNode * node, CUgraph parent, const CUgraphNode* after,
             const CUgraphEdgeData* edges, size_t count, CUgraphNodeParams* added),
            AddedNode(hook.Checked(node, parent, after, edges, count, added), parent, added))
DRIVER_HOOK(cuGraphInstantiate, 10000,
            (CUgraphExec * made, CUgraph graph, CUgraphNode* node, char* log, size_t log_bytes),
            Copy(hook, made, graph, node, log, log_bytes))
DRIVER_HOOK(cuGraphInstantiate_v2, 11000,
            (CUgraphExec * made, CUgraph graph, CUgraphNode* node, char* log, size_t log_bytes),
            Copy(hook, made, graph, node, log, log_bytes))
DRIVER_HOOK(cuGraphInstantiateWithFlags, 11040,
            (CUgraphExec * made, CUgraph graph, unsigned long long flags),
            Copy(hook, made, graph, flags))
DRIVER_HOOKS(cuGraphInstantiateWithParams, _ptsz, 12000,
             (CUgraphExec * made, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS* options),
             Copy(hook, made, graph, options))
DRIVER_HOOK(cuGraphExecUpdate, 10020,
            (CUgraphExec executable, CUgraph graph, CUgraphNode* node,
             CUgraphExecUpdateResult* result),
            Update(hook, executable, graph, node, result))
DRIVER_HOOK(cuGraphExecUpdate_v2, 12000,
            (CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* result),
            Update(hook, executable, graph, result))
DRIVER_HOOKS(cuGraphLaunch, _ptsz, 10000, (CUgraphExec graph, CUstream stream),
             Launch(hook, graph, stream))
DRIVER_HOOK(cuGraphDestroy, 10000, (CUgraph graph), Destroy(hook, graph))
DRIVER_HOOK(cuGraphExecDestroy, 10000, (CUgraphExec graph), Destroy(hook, graph))

}  // namespace ranktape::preload
