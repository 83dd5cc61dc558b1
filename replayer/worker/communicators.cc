#include "replayer/worker/communicators.h"

#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "replayer/worker/annotations.h"

namespace ranktape {
namespace {

constexpr int kQuickPolls = 1000;
constexpr useconds_t kSlowPollMicroseconds = 500;

ncclConfig_t ConfigFor(const Action& action) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = action.Has(kWaited) ? 0 : 1;
  return config;
}

}  // namespace

ncclUniqueId Communicators::UniqueIdOf(int group) const {
  ncclUniqueId id;
  const std::string text = context_.coordinator.ShareWithGroup(group, [&] {
    if (const ncclResult_t result = ncclGetUniqueId(&id); result != ncclSuccess)
      context_.coordinator.GiveUp(absl::StrCat("cannot start NCCL: ", ncclGetErrorString(result)));
    return absl::BytesToHexString({id.internal, sizeof id.internal});
  });
  absl::HexStringToBytes(text).copy(id.internal, sizeof id.internal);
  return id;
}

ncclResult_t Communicators::Settle(int group, ncclResult_t result) const {
  for (int polls = 0; result == ncclInProgress; ++polls) {
    context_.coordinator.ParkIfEnding();
    polls < kQuickPolls ? std::this_thread::yield() : void(usleep(kSlowPollMicroseconds));
    ExitOnError(ncclCommGetAsyncError(handles_[group], &result));
  }
  return result;
}

void Communicators::Init(const Action& init, bool in_batch) {
  const int group = init.group;
  const ncclUniqueId id = UniqueIdOf(group);
  const std::string& name = context_.setup.memberships[group].group;
  Annotate(ranktape_name_next_group, name.c_str());
  ncclConfig_t config = ConfigFor(init);
  polls_[group] = init.Has(kWaited);
  ncclResult_t result =
      init.Has(kWaited)
          ? ncclCommInitRankConfig(&handles_[group], Size(group), id, MemberIn(group), &config)
          : ncclCommInitRank(&handles_[group], Size(group), id, MemberIn(group));
  if (!in_batch && (result == ncclSuccess || result == ncclInProgress)) {
    MarkLive(group, true);
    result = Settle(group, result);
  }
  // No fault gives these: the machine cannot hold the group.
  if (result == ncclInvalidUsage || result == ncclSystemError || result == ncclInternalError) {
    context_.coordinator.GiveUp(
        absl::StrCat("rank ", context_.setup.ranks[slot_], " cannot join the group ", name, ": ",
                     ncclGetErrorString(result), ". NCCL_DEBUG=WARN says more"));
  }
  if (result != ncclInProgress) ExitOnError(result);
}

void Communicators::Split(const InstructionBody& split) {
  const int parent = split.action.group;
  if (split.child < 0) {
    static thread_local ncclComm_t none = nullptr;
    const ncclResult_t result =
        ncclCommSplit(Handle(parent), NCCL_SPLIT_NOCOLOR, 0, &none, nullptr);
    return ExitOnError(
        Settle(parent, result == ncclSuccess && polls_[parent] ? ncclInProgress : result));
  }
  Annotate(ranktape_name_next_group, context_.setup.memberships[split.child].group.c_str());
  ncclConfig_t config = ConfigFor(split.action);
  polls_[split.child] = split.action.Has(kWaited);
  ncclComm_t& child = handles_[split.child];
  ExitOnError(Settle(
      parent, ncclCommSplit(Handle(parent), split.child, MemberIn(split.child), &child, &config)));
  // A non-blocking split may report success before it has handed its child out.
  while (__atomic_load_n(&child, __ATOMIC_ACQUIRE) == nullptr)
    ExitOnError(Settle(parent, ncclInProgress));
  if (polls_[parent]) ExitOnError(Settle(parent, ncclInProgress));
  MarkLive(split.child, true);
  if (polls_[split.child]) ExitOnError(Settle(split.child, ncclInProgress));
}

// It stays live while it finalises, since that is where it waits for its calls.
void Communicators::Destroy(int group) {
  if (polls_[group]) ExitOnError(Settle(group, ncclCommFinalize(Handle(group))));
  MarkLive(group, false);
  const ncclResult_t result = ncclCommDestroy(Handle(group));
  if (result != ncclInProgress) ExitOnError(result);
}

void Communicators::Abort(int group) {
  MarkLive(group, false);
  ExitOnError(ncclCommAbort(Handle(group)));
}

void Communicators::MarkLive(int group, bool is_live) {
  {
    const std::lock_guard lock(mutex_);
    live_[group] = is_live ? handles_[group] : nullptr;
  }
  context_.coordinator.ParkIfEnding();
}

std::vector<ncclComm_t> Communicators::TakeLive() {
  const std::lock_guard lock(mutex_);
  std::vector<ncclComm_t> live = std::exchange(live_, std::vector<ncclComm_t>(live_.size()));
  std::erase(live, nullptr);
  return live;
}

}  // namespace ranktape
