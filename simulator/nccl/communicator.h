// The object behind an ncclComm_t in the simulated NCCL: one rank's end of a communicator. It owns
// the rank's view of the shared memory, its channels to its peers, and the stream on which its
// calls run.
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
#include "simulator/nccl/profiler.h"
#include "simulator/nccl/shared_region.h"

namespace ranktape::sim {

// As in NCCL, only one thread at a time may issue calls. Any thread may call Stop or read `state`.
class Communicator {
 public:
  Communicator(int device, bool blocking);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  // Join announces this rank and returns at once. AwaitJoined waits for the other ranks. They are
  // separate so that one thread can announce several ranks before it waits for any.
  ncclResult_t Join(const std::string& name, int ranks, int rank);
  ncclResult_t AwaitJoined();

  // NCCL connects on first use, and blocks the caller until the peers do the same. These announce
  // the first collective, and the first send to or receive from a peer. The caller must then Await
  // the connection. Calling them again does nothing.
  void ConnectCollectives() const;
  const Channel* ConnectChannel(CallKind kind, int peer);
  bool CollectivesConnected() const;

  // Blocks the calling thread until `done()` is true. It fails if the communicator is stopped
  // first.
  ncclResult_t Await(const SharedRegion& region, const std::function<bool()>& done) const;

  // Makes this rank's running and future calls give up, as ncclCommAbort does. Peers are not told.
  void Stop();
  // Tells the peers that this rank has ended the communicator.
  void Leave();
  // Blocks the calling thread until the other processes of this host have ended it too.
  void AwaitLeaving() const;

  // What ncclCommGetAsyncError reports. On a transport that notices, that includes a running call
  // whose peer has died.
  ncclResult_t Poll();

  // The reductions that the job has made with ncclRedOpCreatePreMulSum.
  ncclRedOp_t AddReduction(int type, const Factor& factor);
  bool RemoveReduction(ncclRedOp_t op) { return reductions_.erase(op) != 0; }
  std::optional<Reduction> FindReduction(ncclRedOp_t op, int type) const;

  // Returns a name for a new SharedRegion, for example for a split. Every rank gets the same name
  // from its nth call with the same `purpose`. PeekName returns the name without using it up.
  std::string NextName(const std::string& purpose);
  std::string PeekName(const std::string& purpose);

  int device() const { return device_; }
  bool blocking() const { return blocking_; }
  const SharedRegion& region() const { return *region_; }
  const std::atomic<bool>& stopped() const { return stopped_; }
  // Null unless a profiler plugin is loaded.
  const Profiler* profiler() const { return profiler_.get(); }
  // All of this rank's calls on the communicator run on this stream, and so in the order of issue.
  Stream& stream() const { return *stream_; }

  // A real communicator starts with a number that is the same in all of them, and so does this one.
  const uint64_t magic = 0x6d6d6f632d6d6973;
  std::atomic<ncclResult_t> state = ncclInProgress;
  std::atomic<bool> finalized = false;

 private:
  const int device_;
  const bool blocking_;
  const std::shared_ptr<Stream> stream_;
  std::mutex joining_;  // Stop may race with Join.
  std::unique_ptr<SharedRegion> region_;
  std::atomic<bool> stopped_ = false;
  std::unique_ptr<Profiler> profiler_;
  std::map<std::pair<CallKind, int>, std::unique_ptr<Channel>> channels_;
  std::map<int, std::pair<int, Factor>> reductions_;
  std::map<std::string, int> names_;
};

using Communicators = Handles<ncclComm_t, Communicator>;

// Looks up the handle. It fails unless that is a communicator which is ready for calls.
ncclResult_t FindReady(ncclComm_t handle, std::shared_ptr<Communicator>& found);

}  // namespace ranktape::sim
