#include "simulator/nccl/launch.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "simulator/device/capture.h"
#include "simulator/device/context.h"
#include "simulator/device/memory.h"
#include "simulator/device/settings.h"
#include "simulator/device/threads.h"
#include "simulator/nccl/collective.h"
#include "simulator/nccl/launch_order.h"
#include "simulator/nccl/result.h"

namespace ranktape::sim {
namespace {

// Turns a split into an ordinary creation, from the colours and keys of the parent's ranks.
void PlaceInSplit(const SharedRegion& all, Creation& creation) {
  creation.name += '-' + std::to_string(creation.color);
  for (int rank = 0; rank < all.ranks(); ++rank) {
    const Member& member = all.peer(rank).member;
    if (member.color != creation.color) continue;
    ++creation.ranks;
    if (std::pair(member.key, rank) < std::pair(creation.key, all.rank())) ++creation.rank;
  }
}

ncclResult_t Create(std::vector<Creation>& creations) {
  std::vector<std::pair<Creation*, std::unique_ptr<SharedRegion>>> splits;
  for (Creation& c : creations) {
    if (c.ranks != 0) {
      if (const ncclResult_t result = c.made->Join(c.name, c.ranks, c.rank)) return result;
      continue;
    }
    const SharedRegion& parent = c.parent->region();
    auto all =
        SharedRegion::Join(c.name, parent.ranks(), parent.rank(), {.color = c.color, .key = c.key});
    if (all == nullptr) return Fail(ncclSystemError, "Cannot create shared memory");
    splits.emplace_back(&c, std::move(all));
  }
  for (const auto& split : splits) {
    Creation& c = *split.first;
    const SharedRegion& all = *split.second;
    if (const auto result = c.parent->Await(all, [&] { return all.Complete(); })) return result;
    if (c.made == nullptr) continue;
    PlaceInSplit(all, c);
    if (const ncclResult_t result = c.made->Join(c.name, c.ranks, c.rank)) return result;
  }
  for (const Creation& c : creations) {
    if (c.made == nullptr) continue;
    if (const ncclResult_t result = c.made->AwaitJoined()) return result;
  }
  return ncclSuccess;
}

ncclResult_t Connect(Batch& batch) {
  Communicator& communicator = *batch.communicator;
  if (!batch.collectives.empty()) communicator.ConnectCollectives();
  for (Transfer& transfer : batch.transfers) {
    if (transfer.call.peer == communicator.region().rank()) continue;
    transfer.channel = communicator.ConnectChannel(transfer.call.kind, transfer.call.peer);
    if (transfer.channel == nullptr) return Fail(ncclSystemError, "Cannot create shared memory");
  }
  if (SelfTransfersMatch(batch.transfers)) return ncclSuccess;
  return Fail(ncclInvalidUsage, "Trying to send to self without a matching recv");
}

bool Connected(const Batch& batch) {
  const bool connects =
      !batch.collectives.empty() && GetSettings().transport.Always(Rule::kFirstUse);
  return (!connects || batch.communicator->CollectivesConnected()) &&
         std::ranges::all_of(batch.transfers, [](const Transfer& transfer) {
           return transfer.channel == nullptr || transfer.channel->Connected();
         });
}

bool Addressable(const void* data, size_t pieces, const Call& call) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(pieces, call.piece_bytes(), &bytes)) return false;
  if (bytes == 0) return true;
  const std::optional<Allocation> found = FindAllocation(data);
  return found && found->Holds(data, bytes);
}

bool Addressable(const Batch& batch) {
  const int rank = batch.communicator->region().rank();
  const int ranks = batch.communicator->region().ranks();
  const auto addressable = [&](const Call& call) {
    return Addressable(call.input, call.InputPieces(rank, ranks), call) &&
           Addressable(call.output, call.OutputPieces(rank, ranks), call);
  };
  return std::ranges::all_of(batch.collectives, addressable) &&
         std::ranges::all_of(batch.transfers, addressable, &Transfer::call);
}

std::vector<void*> NoteLaunch(const Batch& batch) {
  const Profiler* profiler = batch.communicator->profiler();
  if (profiler == nullptr) return {};
  std::vector<const Call*> calls;
  calls.reserve(batch.collectives.size() + batch.transfers.size());
  for (const Call& call : batch.collectives) calls.push_back(&call);
  for (const Transfer& transfer : batch.transfers) calls.push_back(&transfer.call);
  return profiler->NoteLaunch(calls);
}

void Run(const Batch& batch, bool addressable, const std::vector<void*>& launched) {
  const Communicator& communicator = *batch.communicator;
  // NCCL does not check buffers: its kernel faults, and the peers are left waiting.
  if (!addressable) SetStickyError(communicator.device(), cudaErrorIllegalAddress);
  if (StickyError(communicator.device()) != cudaSuccess) return;
  const Profiler* profiler = communicator.profiler();
  const std::vector<void*> kernels =
      profiler != nullptr ? profiler->StartKernels(launched) : launched;
  for (const Call& call : batch.collectives) {
    RunCollective(communicator.region(), call, communicator.stopped());
  }
  RunTransfers(communicator.region(), batch.transfers, communicator.stopped());
  if (profiler != nullptr) profiler->StopKernels(kernels);
}

// No batch of a group waits for another, even where they share a stream. `checked` is set for the
// launch of a graph, and says whether its buffers were addressable.
void Enqueue(const std::vector<Batch>& batches, std::optional<bool> checked) {
  LaunchOrder order(batches);
  Markers ends;
  for (const Batch& batch : batches) {
    const int device = batch.communicator->device();
    const bool valid = checked.value_or(false) || Addressable(batch);
    // A graph tells the profiler of its calls only when it comes to them.
    const std::vector<void*> launched = checked ? std::vector<void*>() : NoteLaunch(batch);
    Work work = {.run = [=] { Run(batch, valid, checked ? NoteLaunch(batch) : launched); },
                 .may_block = true,
                 .after = order.Before(device)};
    for (const std::shared_ptr<Stream>& stream : batch.streams) {
      for (Marker& marker : stream->Frontier()) work.after.push_back(std::move(marker));
    }
    ends.push_back(batch.communicator->stream().Enqueue(std::move(work)));
    order.Add(device, ends.back());
  }
  for (size_t i = 0; i < batches.size(); ++i) {
    for (const auto& stream : batches[i].streams) stream->Enqueue({.after = {ends[i]}});
  }
}

// Makes one node of the batches. Their buffers are checked now: a graph keeps what is freed in it.
ncclResult_t AddToCapture(Capture& capture, const std::vector<Batch>& batches) {
  std::vector<size_t> lanes;
  for (const Batch& batch : batches) {
    for (const auto& stream : batch.streams) lanes.push_back(capture.LaneOf(*stream));
  }
  const bool addressable =
      std::ranges::all_of(batches, [](const Batch& b) { return Addressable(b); });
  const auto op = [batches, lanes, addressable](GraphLaunch& launch) {
    std::vector<Batch> launched = batches;
    auto lane = lanes.begin();
    for (Batch& batch : launched) {
      for (auto& stream : batch.streams) stream = launch.lanes[*lane++];
    }
    Enqueue(launched, addressable);
  };
  if (capture.Add(lanes, op) == cudaSuccess) return ncclSuccess;
  return Fail(ncclUnhandledCudaError, "Cuda failure 901 'a previous error during capture'");
}

ncclResult_t EnqueueOrCapture(const std::vector<Batch>& batches) {
  std::map<std::shared_ptr<Capture>, std::vector<Batch>> by_capture;
  for (const Batch& batch : batches) {
    const std::shared_ptr<Capture> capture = Capture::Of(*batch.streams.front());
    if (std::ranges::any_of(batch.streams,
                            [&](const auto& s) { return Capture::Of(*s) != capture; })) {
      return Fail(ncclInvalidUsage,
                  "A communicator's streams in a group must be in the same capture");
    }
    by_capture[capture].push_back(batch);
  }
  for (const auto& [capture, own_batches] : by_capture) {
    if (capture == nullptr) {
      Enqueue(own_batches, std::nullopt);
    } else if (const ncclResult_t result = AddToCapture(*capture, own_batches)) {
      return result;
    }
  }
  return ncclSuccess;
}

ncclResult_t AwaitAndEnqueue(Group& group) {
  if (const ncclResult_t result = Create(group.creations)) return result;
  for (const Batch& batch : group.batches) {
    const Communicator& communicator = *batch.communicator;
    const auto connected = [&] { return Connected(batch); };
    if (const auto result = communicator.Await(communicator.region(), connected)) return result;
  }
  return EnqueueOrCapture(group.batches);
}

ncclResult_t Finish(Group& group) {
  const ncclResult_t result = AwaitAndEnqueue(group);
  for (const Creation& creation : group.creations) {
    if (creation.made == nullptr) continue;
    // Launch reports for a polled one. A second report could land in the job's next call.
    if (creation.parent != nullptr || creation.made->blocking()) creation.made->state = result;
    if (creation.parent != nullptr && result == ncclSuccess) {
      *creation.handle = Communicators::Add(creation.made);
    }
  }
  return result;
}

std::vector<std::shared_ptr<Communicator>> NonBlocking(const Group& group) {
  std::vector<std::shared_ptr<Communicator>> found;
  for (const Creation& c : group.creations) found.push_back(c.parent ? c.parent : c.made);
  for (const Batch& batch : group.batches) found.push_back(batch.communicator);
  std::erase_if(found, [](const auto& communicator) { return communicator->blocking(); });
  return found;
}

}  // namespace

ncclResult_t Launch(const std::shared_ptr<Group>& group) {
  for (Batch& batch : group->batches) {
    if (const ncclResult_t result = Connect(batch)) return result;
  }
  const std::vector<std::shared_ptr<Communicator>> polled = NonBlocking(*group);
  if (polled.empty() ||
      (group->creations.empty() && std::ranges::all_of(group->batches, Connected))) {
    return Finish(*group);
  }
  for (const auto& communicator : polled) communicator->state = ncclInProgress;
  StartThread("sim-group", [group, polled] {
    const ncclResult_t result = Finish(*group);
    for (const auto& communicator : polled) communicator->state = result;
  });
  return ncclInProgress;
}

}  // namespace ranktape::sim
