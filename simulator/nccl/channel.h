// Sends and receives in the simulated NCCL. Each pair of a sender and a receiver has a channel,
// which is a small ring of slots in shared memory. The sender copies a message into slots, and the
// receiver copies it out. A message that is in the ring can still be received after its sender has
// died.
//
// A send that may finish alone and is larger than a slot goes into a file of its own, which its
// slot stands for. So a deep buffer takes memory only while a receiver is behind.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "simulator/device/shared_file.h"
#include "simulator/nccl/call.h"
#include "simulator/nccl/shared_region.h"

namespace ranktape::sim {

class Channel {
 public:
  // Opens this rank's end of the channel to or from `peer`. `kind` is kSend or kRecv. Returns null
  // if the shared memory cannot be created.
  static std::unique_ptr<Channel> Open(const SharedRegion& region, CallKind kind, int peer);

  Channel(std::string name, std::unique_ptr<SharedFile> file);

  // Whether the peer has opened its end too.
  bool Connected() const;

  // Each moves a piece of a message of `total` bytes, of which `done` have been moved. It returns
  // the size of the piece, or nothing if it cannot move one yet. A receive never takes a message of
  // another size than it expects, and so hangs.
  std::optional<size_t> TryPut(const std::byte* message, size_t done, size_t total) const;
  std::optional<size_t> TryTake(std::byte* message, size_t done, size_t total) const;
  // Whether what has been put and not taken fits the transport's buffer.
  bool IsBuffered() const;
  bool Empty() const;

 private:
  struct Ring;
  Ring& ring() const;

  std::string NameOfOverflow(uint64_t piece) const;

  std::string name_;
  std::unique_ptr<SharedFile> file_;
};

// A send or a receive, with its channel.
struct Transfer {
  Call call;
  const Channel* channel;  // Null when a rank sends to itself.
};

// Whether the sends from a rank to itself pair up with its receives from itself, size for size.
bool SelfTransfersMatch(const std::vector<Transfer>& transfers);

// Runs the transfers of one batch side by side, until all are complete or `stopped` is set. Those
// on the same channel run in order.
void RunTransfers(const SharedRegion& region, const std::vector<Transfer>& transfers,
                  const std::atomic<bool>& stopped);

}  // namespace ranktape::sim
