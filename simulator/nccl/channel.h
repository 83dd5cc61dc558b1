// Sends and receives in the simulated NCCL. Each pair of a sender and a receiver has a channel,
// which is a small ring of slots in shared memory. The sender copies a message into slots, and the
// receiver copies it out. A message that is in the ring can still be received after its sender has
// died.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "simulator/device/shared_file.h"
#include "simulator/nccl/call.h"
#include "simulator/nccl/shared_region.h"

namespace ranktape::sim {

class Channel {
 public:
  // These are NCCL's defaults over NVLink. A send that fits one slot is eager: it can finish before
  // its receive starts, unless RANKTAPE_SIM_SENDS is `rendezvous`.
  static constexpr size_t kSlots = 8;
  static constexpr size_t kSlotBytes = 512 << 10;

  // Opens this rank's end of the channel to or from `peer`. `kind` is kSend or kRecv. Returns null
  // if the shared memory cannot be created.
  static std::unique_ptr<Channel> Open(const SharedRegion& region, CallKind kind, int peer);

  explicit Channel(std::unique_ptr<SharedFile> file);

  // Whether the peer has opened its end too.
  bool Connected() const;

  // Each moves up to one slot's worth of a message, and returns false if it cannot yet. `total` is
  // the size of the whole message. A receive never takes a message of another size than it expects,
  // and so hangs.
  bool TryPut(const std::byte* data, size_t bytes, size_t total) const;
  bool TryTake(std::byte* data, size_t bytes, size_t total) const;
  bool Empty() const;

 private:
  struct Ring;
  Ring& ring() const;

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
