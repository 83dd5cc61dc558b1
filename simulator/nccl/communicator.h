// One rank's end of a communicator.
#pragma once

#include <nccl.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "simulator/device/handles.h"
#include "simulator/device/stream.h"
#include "simulator/nccl/channel.h"
#include "simulator/nccl/shared_region.h"

namespace ranktape::sim {

// As in NCCL, one thread at a time may issue calls; any thread may Stop it or read its state.
class Communicator {
 public:
  Communicator(int device, bool blocking);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  // Announces this rank, and then waits for the others. They are separate steps so that one
  // thread can bring up several ranks.
  ncclResult_t Join(const std::string& name, int ranks, int rank);
  ncclResult_t AwaitJoined() const;

  // Each announces a first use, which the host must then await. A later use changes nothing.
  void ConnectCollectives() const;
  const Channel* ConnectChannel(CallKind kind, int peer);
  bool CollectivesConnected() const;

  // Blocks the host until `done`, or fails once the communicator is stopped.
  ncclResult_t Await(const SharedRegion& region, const std::function<bool()>& done) const;

  // Makes this rank's calls give up, now and from now on. Peers are not told.
  void Stop();

  ncclRedOp_t AddReduction(int type, const Factor& factor);
  bool RemoveReduction(ncclRedOp_t op) { return reductions_.erase(op) != 0; }
  std::optional<Reduction> FindReduction(ncclRedOp_t op, int type) const;

  // A name for meeting other ranks. Those that ask for the same purpose as often get the same one.
  std::string NextName(const std::string& purpose);
  std::string PeekName(const std::string& purpose);

  int device() const { return device_; }
  bool blocking() const { return blocking_; }
  const SharedRegion& region() const { return *region_; }
  const std::atomic<bool>& stopped() const { return stopped_; }
  // All of this rank's calls run here, which puts them in the order they were issued.
  Stream& stream() const { return *stream_; }

  // NCCL's communicators start with a number that is the same in all of them.
  const uint64_t magic = 0x6d6d6f632d6d6973;
  std::atomic<ncclResult_t> state = ncclInProgress;  // What ncclCommGetAsyncError reports.
  std::atomic<bool> finalized = false;

 private:
  const int device_;
  const bool blocking_;
  const std::shared_ptr<Stream> stream_;
  std::mutex joining_;  // Stop may race with Join.
  std::unique_ptr<SharedRegion> region_;
  std::atomic<bool> stopped_ = false;
  std::map<std::pair<CallKind, int>, std::unique_ptr<Channel>> channels_;
  std::map<int, std::pair<int, Factor>> reductions_;
  std::map<std::string, int> names_;
};

using Communicators = Handles<ncclComm_t, Communicator>;

// Finds a communicator that is ready for calls.
ncclResult_t FindReady(ncclComm_t handle, std::shared_ptr<Communicator>& found);

}  // namespace ranktape::sim
