#include "simulator/nccl/communicator.h"

#include <unistd.h>

#include <cstdlib>
#include <set>
#include <string_view>

#include "simulator/device/settings.h"
#include "simulator/device/threads.h"
#include "simulator/nccl/result.h"

namespace ranktape::sim {
namespace {

// Ranks with different NCCL_HOSTID may share a GPU, as in NCCL.
uint64_t HostHash() {
  const char* id = std::getenv("NCCL_HOSTID");
  return id != nullptr ? std::hash<std::string_view>()(id) : 0;
}

bool MayShareGpu() {
  const char* value = std::getenv("NCCL_MULTI_RANK_GPU_ENABLE");
  return value != nullptr && *value == '1';
}

}  // namespace

Communicator::Communicator(int device, bool blocking)
    : device_(device), blocking_(blocking), stream_(Stream::CreateUnbounded(device)) {}

Communicator::~Communicator() { stream_->Close(); }

ncclResult_t Communicator::Join(const std::string& name, int ranks, int rank) {
  const std::lock_guard lock(joining_);
  region_ = SharedRegion::Join(name, ranks, rank,
                               {.host = HostHash(),
                                .gpu = VisibleGpus()[device_],
                                .pid = getpid(),
                                .may_share_gpu = MayShareGpu()});
  return region_ != nullptr ? ncclSuccess : Fail(ncclSystemError, "Cannot create shared memory");
}

ncclResult_t Communicator::AwaitJoined() {
  const auto settled = [&] { return region_->Complete() || region_->Inconsistent(); };
  if (const ncclResult_t result = Await(*region_, settled)) return result;
  if (!region_->Complete()) {
    return Fail(ncclInvalidUsage, "Ranks disagree on their number, or two have the same rank");
  }
  std::map<std::pair<uint64_t, int>, int> users;
  std::set<uint64_t> hosts;
  for (int rank = 0; rank < region_->ranks(); ++rank) {
    const Member& member = region_->peer(rank).member;
    const auto [user, added] = users.try_emplace({member.host, member.gpu}, rank);
    hosts.insert(member.host);
    if (!added && !member.may_share_gpu) {
      return Fail(ncclInvalidUsage,
                  "Duplicate GPU detected : rank %d and rank %d both on CUDA device %s",
                  user->second, rank, GpuBusId(member.gpu).c_str());
    }
  }
  profiler_ = Profiler::Attach(device_, {.hash = std::stoull(region_->id()),
                                         .nodes = static_cast<int>(hosts.size()),
                                         .ranks = region_->ranks(),
                                         .rank = region_->rank()});
  return ncclSuccess;
}

void Communicator::ConnectCollectives() const {
  const bool first = region_->peer(region_->rank()).connected.exchange(1) == 0;
  if (first && CollectivesConnected()) region_->WakeAll();
}

bool Communicator::CollectivesConnected() const {
  for (int rank = 0; rank < region_->ranks(); ++rank) {
    if (region_->peer(rank).connected == 0) return false;
  }
  return true;
}

const Channel* Communicator::ConnectChannel(CallKind kind, int peer) {
  std::unique_ptr<Channel>& channel = channels_[{kind, peer}];
  if (channel == nullptr) channel = Channel::Open(*region_, kind, peer);
  return channel.get();
}

ncclResult_t Communicator::Await(const SharedRegion& region,
                                 const std::function<bool()>& done) const {
  if (done()) return ncclSuccess;
  BlockThread([&] { region.SleepUntil([&] { return stopped_ || done(); }); });
  return stopped_ ? Fail(ncclInternalError, "The communicator was aborted") : ncclSuccess;
}

void Communicator::Stop() {
  const std::lock_guard lock(joining_);
  stopped_ = true;
  if (region_ != nullptr) region_->Wake(region_->rank());
}

void Communicator::Leave() {
  const std::lock_guard lock(joining_);
  if (region_ == nullptr) return;
  region_->peer(region_->rank()).has_left = 1;
  region_->WakeAll();
}

void Communicator::AwaitLeaving() const {
  if (region_ == nullptr || !region_->Complete()) return;
  // NCCL ends the communicators of one process together, when the last of them is destroyed.
  std::set<int> processes;
  for (int rank = 0; rank < region_->ranks(); ++rank) {
    if (!processes.insert(region_->peer(rank).member.pid).second) return;
  }
  const uint64_t host = region_->peer(region_->rank()).member.host;
  int next = 0;
  const auto is_out_of_the_way = [&] {
    return region_->peer(next).member.host != host || region_->IsGone(next);
  };
  BlockThread([&] {
    region_->SleepUntil([&] {
      while (next < region_->ranks() && is_out_of_the_way()) ++next;
      return stopped_ || next == region_->ranks();
    });
  });
}

ncclResult_t Communicator::Poll() {
  if (state == ncclSuccess && region_->has_lost_peer())
    state = Fail(ncclRemoteError, "socketProgress: Connection closed by remote peer");
  return state;
}

std::string Communicator::PeekName(const std::string& purpose) {
  return purpose + '-' + region_->id() + '-' + std::to_string(names_[purpose]);
}

std::string Communicator::NextName(const std::string& purpose) {
  std::string name = PeekName(purpose);
  ++names_[purpose];
  return name;
}

ncclRedOp_t Communicator::AddReduction(int type, const Factor& factor) {
  int op = ncclNumOps;
  while (!reductions_.try_emplace(op, type, factor).second) ++op;
  return static_cast<ncclRedOp_t>(op);
}

std::optional<Reduction> Communicator::FindReduction(ncclRedOp_t op, int type) const {
  if (static_cast<unsigned>(op) < ncclNumOps) return Reduction{.op = op};
  const auto found = reductions_.find(op);
  if (found == reductions_.end() || found->second.first != type) return std::nullopt;
  return Reduction{.op = ncclSum, .premultiplied = true, .factor = found->second.second};
}

ncclResult_t FindReady(ncclComm_t handle, std::shared_ptr<Communicator>& found) {
  if (handle == nullptr) return Fail(ncclInvalidArgument, "comm argument is NULL");
  found = Communicators::Find(handle);
  if (found == nullptr) return Fail(ncclInvalidArgument, "Corrupted comm object detected");
  const ncclResult_t state = found->state;
  if (state != ncclInProgress) return state;
  return Fail(ncclInvalidArgument,
              "Attempt to use communicator before the previous operation returned ncclSuccess");
}

}  // namespace ranktape::sim
