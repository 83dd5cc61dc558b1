// Creates and ends one rank's NCCL communicators in a replay worker. Each is made as the job made
// it: from a unique id or by splitting another, and blocking or non-blocking. A `group` is an index
// into the job's groups.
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

  // Joins the group. Inside a batch, NCCL does the work only at ncclGroupEnd, so the caller must
  // then call MarkLive and Settle.
  void Init(const Action& init, bool in_batch);
  // Sets whether the communicator is among those that TakeLive returns.
  void MarkLive(int group, bool is_live);
  void Split(const InstructionBody& split);
  void Destroy(int group);
  void Abort(int group);

  // Takes the result of a call on the group. If that is ncclInProgress, as it can be on a
  // non-blocking communicator, this polls until the call is done. Returns the final result.
  ncclResult_t Settle(int group, ncclResult_t result) const;
  // Returns the communicators that nobody has begun to destroy or abort, and forgets them. Any
  // thread may call it.
  std::vector<ncclComm_t> TakeLive();

 private:
  ncclUniqueId UniqueIdOf(int group) const;

  const WorkerContext& context_;
  size_t slot_;
  std::vector<ncclComm_t> handles_;  // By group. NCCL may write one from a thread of its own.
  std::vector<char> polls_ = std::vector<char>(handles_.size());  // By group: it is non-blocking.
  std::mutex mutex_;
  std::vector<ncclComm_t> live_;
};

}  // namespace ranktape
