#include "simulator/nccl/group.h"

#include <algorithm>
#include <utility>

#include "simulator/nccl/launch.h"
#include "simulator/nccl/result.h"

namespace ranktape::sim {
namespace {

// Trivially destructible, so that exit handlers can still call NCCL.
struct OpenGroup {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  Group* group = nullptr;
};
thread_local OpenGroup open_group;

void Start() {
  if (open_group.depth++ == 0) open_group.group = new Group;
}

ncclResult_t End() {
  if (open_group.depth == 0) return Fail(ncclInvalidUsage, "ncclGroupEnd: not in a group call.");
  if (--open_group.depth > 0) return ncclSuccess;
  const OpenGroup closed = std::exchange(open_group, {});
  const std::shared_ptr<Group> group(closed.group);
  const ncclResult_t result = closed.error == ncclSuccess ? Launch(group) : closed.error;
  if (group->profiled_by != nullptr) group->profiled_by->profiler()->Stop(group->profiled);
  if (closed.error == ncclSuccess) return result;
  for (const Creation& creation : group->creations) {
    if (creation.made != nullptr) creation.made->state = closed.error;
  }
  return closed.error;
}

}  // namespace

void Group::Add(const std::shared_ptr<Communicator>& communicator,
                const std::shared_ptr<Stream>& stream, const Call& call) {
  auto batch = std::ranges::find(batches, communicator, &Batch::communicator);
  if (batch == batches.end()) batch = batches.insert(batch, {communicator});
  if (std::ranges::count(batch->streams, stream) == 0) batch->streams.push_back(stream);
  if (call.point_to_point()) {
    batch->transfers.push_back({call, nullptr});
  } else {
    batch->collectives.push_back(call);
  }
}

ncclResult_t InGroup(const std::function<ncclResult_t(Group&)>& add) {
  Start();
  const ncclResult_t added = add(*open_group.group);
  if (added != ncclSuccess) open_group.error = added;
  const ncclResult_t ended = End();
  return added != ncclSuccess ? added : ended;
}

extern "C" {

ncclResult_t ncclGroupStart() {
  Start();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() { return End(); }

}  // extern "C"
}  // namespace ranktape::sim
