#include "simulator/nccl/channel.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include "simulator/device/settings.h"

namespace ranktape::sim {

struct Channel::Ring {
  std::atomic<uint32_t> ends;
  std::atomic<uint64_t> put;
  std::atomic<uint64_t> taken;
  uint64_t totals[kSlots];
  std::byte slots[kSlots][kSlotBytes];
};

std::unique_ptr<Channel> Channel::Open(const SharedRegion& region, CallKind kind, int peer) {
  int from = region.rank();
  int to = peer;
  if (kind == CallKind::kRecv) std::swap(from, to);
  auto file = SharedFile::Map(
      "channel-" + region.id() + '-' + std::to_string(from) + '-' + std::to_string(to),
      sizeof(Ring));
  if (file == nullptr) return nullptr;
  auto channel = std::make_unique<Channel>(std::move(file));
  if (++channel->ring().ends == 2) {
    channel->file_->Unlink();
    region.Wake(peer);
  }
  return channel;
}

Channel::Channel(std::unique_ptr<SharedFile> file) : file_(std::move(file)) {}

Channel::Ring& Channel::ring() const { return *reinterpret_cast<Ring*>(file_->data()); }
bool Channel::Connected() const { return ring().ends == 2; }
bool Channel::Empty() const { return ring().taken == ring().put; }

bool Channel::TryPut(const std::byte* data, size_t bytes, size_t total) const {
  if (ring().put - ring().taken == kSlots) return false;
  const size_t slot = ring().put % kSlots;
  ring().totals[slot] = total;
  std::copy_n(data, bytes, ring().slots[slot]);
  ++ring().put;
  return true;
}

bool Channel::TryTake(std::byte* data, size_t bytes, size_t total) const {
  const size_t slot = ring().taken % kSlots;
  if (Empty() || ring().totals[slot] != total) return false;
  std::copy_n(ring().slots[slot], bytes, data);
  ++ring().taken;
  return true;
}

namespace {

struct Progress {
  const Call* call;
  size_t slots_moved = 0;
};

// Returns whether the transfer is complete.
bool Advance(const SharedRegion& region, const Channel& channel, Progress& progress) {
  const Call& call = *progress.call;
  const bool sending = call.kind == CallKind::kSend;
  const size_t total = call.piece_bytes();
  // An empty message still takes a slot: it must be matched like any other.
  const size_t slots = std::max<size_t>(1, (total + Channel::kSlotBytes - 1) / Channel::kSlotBytes);
  for (; progress.slots_moved < slots; ++progress.slots_moved) {
    const size_t offset = progress.slots_moved * Channel::kSlotBytes;
    const size_t bytes = std::min(Channel::kSlotBytes, total - offset);
    const bool moved = sending ? channel.TryPut(call.input + offset, bytes, total)
                               : channel.TryTake(call.output + offset, bytes, total);
    if (!moved) return false;
    region.Wake(call.peer);
  }
  return !sending || (slots == 1 && GetSettings().eager_sends) || channel.Empty();
}

std::vector<const Call*> ToSelf(const std::vector<Transfer>& transfers, CallKind kind) {
  std::vector<const Call*> calls;
  for (const Transfer& transfer : transfers) {
    if (transfer.channel == nullptr && transfer.call.kind == kind) calls.push_back(&transfer.call);
  }
  return calls;
}

}  // namespace

bool SelfTransfersMatch(const std::vector<Transfer>& transfers) {
  return std::ranges::equal(ToSelf(transfers, CallKind::kSend), ToSelf(transfers, CallKind::kRecv),
                            {}, &Call::piece_bytes, &Call::piece_bytes);
}

void RunTransfers(const SharedRegion& region, const std::vector<Transfer>& transfers,
                  const std::atomic<bool>& stopped) {
  if (stopped) return;
  const std::vector<const Call*> sends = ToSelf(transfers, CallKind::kSend);
  const std::vector<const Call*> receives = ToSelf(transfers, CallKind::kRecv);
  for (size_t i = 0; i < sends.size(); ++i) {
    if (sends[i]->count == 0) continue;
    std::memmove(receives[i]->output, sends[i]->input, sends[i]->piece_bytes());
  }

  std::map<const Channel*, std::deque<Progress>> queues;
  for (const Transfer& transfer : transfers) {
    if (transfer.channel != nullptr) queues[transfer.channel].push_back({&transfer.call});
  }
  region.SleepUntil([&] {
    if (stopped) return true;
    bool complete = true;
    for (auto& [channel, queue] : queues) {
      while (!queue.empty() && Advance(region, *channel, queue.front())) queue.pop_front();
      complete = complete && queue.empty();
    }
    return complete;
  });
}

}  // namespace ranktape::sim
