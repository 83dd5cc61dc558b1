// Sends and receives. Each ordered pair of ranks has a channel: a ring of slots in shared memory,
// where a message stays even if its sender dies.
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
  // NCCL's defaults over NVLink. A send that fits one slot is eager.
  static constexpr size_t kSlots = 8;
  static constexpr size_t kSlotBytes = 512 << 10;

  // Opens this rank's end, of the kind kSend or kRecv. Null if the shared memory cannot be made.
  static std::unique_ptr<Channel> Open(const SharedRegion& region, CallKind kind, int peer);

  explicit Channel(std::unique_ptr<SharedFile> file);

  // Whether the peer has opened its end too.
  bool Connected() const;

  // Each moves one slot if it can. `total` is the size of the whole message: a receive that
  // expects another size never takes it.
  bool TryPut(const std::byte* data, size_t bytes, size_t total) const;
  bool TryTake(std::byte* data, size_t bytes, size_t total) const;
  bool Empty() const;

 private:
  struct Ring;
  Ring& ring() const;

  std::unique_ptr<SharedFile> file_;
};

struct Transfer {
  Call call;
  const Channel* channel;  // Null when a rank sends to itself.
};

// Whether each send of a rank to itself has a receive of its size, and the reverse.
bool SelfTransfersMatch(const std::vector<Transfer>& transfers);

// Advances the transfers together, each channel's in order, until all are complete or `stopped`.
void RunTransfers(const SharedRegion& region, const std::vector<Transfer>& transfers,
                  const std::atomic<bool>& stopped);

}  // namespace ranktape::sim
