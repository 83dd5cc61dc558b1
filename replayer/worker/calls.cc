#include "replayer/worker/calls.h"

#include "replayer/worker/annotations.h"
#include "replayer/worker/nccl_call.h"

namespace ranktape {
namespace {

constexpr size_t kMostGraphs = 256;
constexpr TextId kNoCall = UINT32_MAX;

}  // namespace

thread_local Calls::Pending Calls::pending_;

void Calls::Prepare(const Instruction& instruction) {
  const Act act = instruction.action.act;
  if (instruction.role == Instruction::kAboutToFail) buffers_.ExpectToFail();
  if (instruction.role == Instruction::kGraphBegin ||
      instruction.role == Instruction::kGraphLaunch) {
    pending_.in_graph = instruction.role == Instruction::kGraphBegin;
    if (!pending_.in_graph && captured_ == nullptr) captured_ = device_.NewStream();
  } else if (act == Act::kBatchBegin || act == Act::kBatchEnd) {
    pending_.in_batch = act == Act::kBatchBegin;
  } else if (act == Act::kCall) {
    Place(instruction);
  }
  if (act == Act::kAbort) last_streams_[instruction.action.group] = kNoCall;
  joins_ += act == Act::kInit || instruction.child >= 0 ? 1 : 0;
  if (pending_.in_batch || pending_.in_graph) return;
  for (const Launch& launch : pending_.launches) Buffers::Release(launch.placed);
  pending_.launches.clear();
}

void Calls::AllocateBuffers() {
  // A program may end inside a batch.
  for (const Launch& launch : std::exchange(pending_, {}).launches) Buffers::Release(launch.placed);
  buffers_.Allocate();
}

void Calls::Perform(const Instruction& instruction) {
  const Action& action = instruction.action;
  if (instruction.role == Instruction::kAboutToFail)
    return buffers_.LoseAllAfter(action.finished_calls());
  if (instruction.role == Instruction::kGraphBegin) return void(pending_.in_graph = true);
  if (instruction.role == Instruction::kGraphLaunch) return LaunchGraph(action.stream);
  if (pending_.in_graph) pending_.graph.push_back(instruction);
  switch (action.act) {
    case Act::kCall:
      Place(instruction);
      if (const auto last = last_streams_.find(action.group); last != last_streams_.end())
        last->second = action.stream;
      buffers_.QueueFill(pending_.launches.back().placed);
      if (pending_.in_graph) return;
      Issue(action, pending_.launches.back().placed, device_.Stream(action.stream));
      return pending_.in_batch ? void() : QueueChecks();
    case Act::kBatchBegin:
      if (pending_.in_graph) return;
      pending_.in_batch = true;
      return ExitOnError(ncclGroupStart());
    case Act::kBatchEnd:
      if (pending_.in_graph) return;
      EndBatch();
      return QueueChecks();
    case Act::kInit:
      if (pending_.in_batch) pending_.inits.emplace_back(this, action.group);
      return groups_.Init(action, pending_.in_batch);
    case Act::kSplit:
      return groups_.Split(instruction);
    default:
      return Leave(action);
  }
}

void Calls::Place(const Instruction& call) {
  const int group = call.action.group;
  pending_.launches.push_back(
      {this, group, buffers_.Place(call, groups_.Size(group), groups_.MemberIn(group))});
}

void Calls::Issue(const Action& call, const Buffers::Placed& placed, cudaStream_t stream) {
  if (call.Has(kContinues)) Annotate(ranktape_continue_call);
  if (call.Has(kGuardFlags)) Annotate(ranktape_flag_call, call.flags);
  const bool is_framed =
      call.outer != Operation::kNone || call.shape() != 0 || MayBeUneven(call.operation);
  if (is_framed)
    Annotate(ranktape_begin_call, Info(call.outer).name.data(), context_.Text(call.shape()),
             nullptr);
  std::byte* memory = placed.arena->memory;
  const ncclResult_t result = CallNccl(placed.pattern, memory + placed.input,
                                       memory + placed.output, groups_.Handle(call.group), stream);
  if (is_framed) Annotate(ranktape_end_call);
  if (result == ncclSuccess || (result == ncclInProgress && pending_.in_batch)) return;
  ExitOnError(groups_.Settle(call.group, result));
}

void Calls::EndBatch() {
  pending_.in_batch = false;
  const ncclResult_t result = ncclGroupEnd();
  if (result != ncclInProgress) ExitOnError(result);
  for (const auto& [owner, group] : std::exchange(pending_.inits, {})) {
    owner->groups_.MarkLive(group, true);
    ExitOnError(owner->groups_.Settle(group, result));
  }
  for (const Launch& launch : pending_.launches)
    ExitOnError(launch.owner->groups_.Settle(launch.group, result));
}

void Calls::QueueChecks() {
  for (const Launch& launch : pending_.launches) {
    launch.owner->buffers_.QueueCheck(launch.placed);
    Buffers::Release(launch.placed);
  }
  pending_.launches.clear();
}

// The default stream cannot be captured, so all captures are made on one of the worker's own.
cudaGraphExec_t Calls::CaptureGraph() {
  device_.Require(cudaStreamBeginCapture(captured_, cudaStreamCaptureModeRelaxed),
                  "begin a capture");
  auto launch = pending_.launches.begin();
  for (const InstructionBody& body : pending_.graph) {
    SetSite(context_.Text(body.action.site));
    if (body.action.act == Act::kCall) Issue(body.action, launch++->placed, captured_);
    if (body.action.act == Act::kBatchEnd) EndBatch();
    if (body.action.act != Act::kBatchBegin) continue;
    pending_.in_batch = true;
    ExitOnError(ncclGroupStart());
  }
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  device_.Require(cudaStreamEndCapture(captured_, &graph), "end a capture");
  device_.Require(cudaGraphInstantiateWithFlags(&executable, graph, 0), "make a graph");
  device_.Require(cudaGraphDestroy(graph), "make a graph");
  return executable;
}

// Equal calls lie at equal places in the arena, so one graph serves all their launches.
void Calls::LaunchGraph(TextId stream) {
  pending_.in_graph = false;
  const std::string key(reinterpret_cast<const char*>(pending_.graph.data()),
                        pending_.graph.size() * sizeof(InstructionBody));
  std::unique_lock lock(graphs_mutex_);
  const auto known = graphs_.find(key);
  cudaGraphExec_t graph = known != graphs_.end() ? known->second : nullptr;
  const bool is_full = graphs_.size() >= kMostGraphs;
  lock.unlock();
  if (graph == nullptr) {
    if (is_full) DestroyGraphs();
    graph = CaptureGraph();
    const std::lock_guard again(graphs_mutex_);
    graphs_[key] = graph;
  }
  pending_.graph.clear();
  ExitOnError(cudaGraphLaunch(graph, device_.Stream(stream)));
  QueueChecks();
}

void Calls::DestroyGraphs() {
  const std::lock_guard lock(graphs_mutex_);
  for (const auto& [key, graph] : std::exchange(graphs_, {})) cudaGraphExecDestroy(graph);
}

// NCCL ends no communicator while a graph holds it.
void Calls::Leave(const Action& action) {
  DestroyGraphs();
  if (action.act == Act::kDestroy) return groups_.Destroy(action.group);
  // A worker runs far ahead of its streams, and would abort calls that the job had finished.
  if (const TextId stream = last_streams_.at(action.group); stream != kNoCall)
    device_.Synchronize({.stream = stream});
  groups_.Abort(action.group);
}

std::vector<ncclComm_t> Calls::Abandon() {
  DestroyGraphs();
  return groups_.TakeLive();
}

}  // namespace ranktape
