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
  // What each slot holds. A piece of more than kSlotBytes lies in a file.
  struct {
    uint64_t total;
    uint64_t bytes;
  } pieces[kBufferSlots];
  std::byte slots[kBufferSlots][kSlotBytes];
};

std::unique_ptr<Channel> Channel::Open(const SharedRegion& region, CallKind kind, int peer) {
  int from = region.rank();
  int to = peer;
  if (kind == CallKind::kRecv) std::swap(from, to);
  std::string name =
      "channel-" + region.id() + '-' + std::to_string(from) + '-' + std::to_string(to);
  auto file = SharedFile::Map(name, sizeof(Ring));
  if (file == nullptr) return nullptr;
  auto channel = std::make_unique<Channel>(std::move(name), std::move(file));
  if (++channel->ring().ends == 2) {
    channel->file_->Unlink();
    region.Wake(peer);
  }
  return channel;
}

Channel::Channel(std::string name, std::unique_ptr<SharedFile> file)
    : name_(std::move(name)), file_(std::move(file)) {}

Channel::Ring& Channel::ring() const { return *reinterpret_cast<Ring*>(file_->data()); }
bool Channel::Connected() const { return ring().ends == 2; }
bool Channel::Empty() const { return ring().taken == ring().put; }

std::string Channel::NameOfOverflow(uint64_t piece) const {
  return name_ + '-' + std::to_string(piece);
}

std::optional<size_t> Channel::TryPut(const std::byte* message, size_t done, size_t total) const {
  if (ring().put - ring().taken == kBufferSlots) return std::nullopt;
  const size_t slot = ring().put % kBufferSlots;
  std::unique_ptr<SharedFile> overflow;
  if (done == 0 && total > kSlotBytes && total <= GetSettings().transport.ForSends().message_bytes)
    overflow = SharedFile::Reserve(NameOfOverflow(ring().put), total);
  const size_t bytes = overflow != nullptr ? total : std::min<size_t>(kSlotBytes, total - done);
  ring().pieces[slot] = {total, bytes};
  std::copy_n(message + done, bytes, overflow != nullptr ? overflow->data() : ring().slots[slot]);
  ++ring().put;
  return bytes;
}

std::optional<size_t> Channel::TryTake(std::byte* message, size_t done, size_t total) const {
  const size_t slot = ring().taken % kBufferSlots;
  if (Empty() || ring().pieces[slot].total != total) return std::nullopt;
  const size_t bytes = ring().pieces[slot].bytes;
  std::unique_ptr<SharedFile> overflow;
  if (bytes > kSlotBytes) {
    overflow = SharedFile::Map(NameOfOverflow(ring().taken), bytes);
    if (overflow == nullptr) return std::nullopt;
    overflow->Unlink();
  }
  std::copy_n(overflow != nullptr ? overflow->data() : ring().slots[slot], bytes, message + done);
  ++ring().taken;
  return bytes;
}

bool Channel::IsBuffered() const {
  const PeerBuffer buffer = GetSettings().transport.ForSends();
  const uint64_t taken = ring().taken;
  uint64_t bytes = 0;
  for (uint64_t piece = taken; piece < ring().put; ++piece) {
    if (ring().pieces[piece % kBufferSlots].total > buffer.message_bytes) return false;
    bytes += ring().pieces[piece % kBufferSlots].bytes;
  }
  return ring().put - taken <= buffer.messages && bytes <= buffer.total_bytes;
}

namespace {

struct Progress {
  const Call* call;
  size_t done = 0;
  bool has_begun =
      false;  // An empty message still takes a slot: it must be matched like any other.
};

// Returns whether the transfer is complete.
bool Advance(const SharedRegion& region, const Channel& channel, Progress& progress) {
  const Call& call = *progress.call;
  const bool sending = call.kind == CallKind::kSend;
  const size_t total = call.piece_bytes();
  while (progress.done < total || !progress.has_begun) {
    const std::optional<size_t> moved = sending
                                            ? channel.TryPut(call.input, progress.done, total)
                                            : channel.TryTake(call.output, progress.done, total);
    if (!moved) return false;
    progress.done += *moved;
    progress.has_begun = true;
    region.Wake(call.peer);
  }
  return !sending || channel.IsBuffered();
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
  const auto awaits = [&](int rank) {
    return std::ranges::any_of(queues, [&](const auto& entry) {
      return !entry.second.empty() && entry.second.front().call->peer == rank;
    });
  };
  const auto advance = [&] {
    if (stopped) return true;
    bool complete = true;
    for (auto& [channel, queue] : queues) {
      while (!queue.empty() && Advance(region, *channel, queue.front())) queue.pop_front();
      complete = complete && queue.empty();
    }
    return complete;
  };
  region.SleepUntil(advance, awaits);
}

}  // namespace ranktape::sim
