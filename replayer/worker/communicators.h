// A rank's communicators, made as the job made them: anew or by a split, and blocking or not.
#pragma once

#include <mutex>
#include <vector>

#include "replayer/worker/device.h"

namespace ranktape {

class Communicators {
 public:
  Communicators(const WorkerContext& context, size_t slot)
      : context_(context),
        slot_(slot),
        handles_(context.setup.memberships.size()),
        live_(handles_.size()) {}

  ncclComm_t Handle(int group) const { return handles_[group]; }
  int Size(int group) const { return context_.setup.memberships[group].size; }
  int MemberIn(int group) const { return context_.setup.memberships[group].members[slot_]; }

  // In a batch, the caller settles the communicator at its end, and then marks it live.
  void Init(const Action& init, bool in_batch);
  void MarkLive(int group, bool is_live);
  void Split(const InstructionBody& split);
  void Destroy(int group);
  void Abort(int group);

  // Polls until what has returned `result` is done, which only a non-blocking one need not be.
  ncclResult_t Settle(int group, ncclResult_t result) const;
  // Hands out those that nobody has begun to end. Any thread may call it.
  std::vector<ncclComm_t> TakeLive();

 private:
  ncclUniqueId UniqueIdOf(int group) const;

  const WorkerContext& context_;
  size_t slot_;
  std::vector<ncclComm_t> handles_;  // By group. NCCL may write one from a thread of its own.
  std::vector<char> polls_ = std::vector<char>(handles_.size());
  std::mutex mutex_;
  std::vector<ncclComm_t> live_;
};

}  // namespace ranktape
