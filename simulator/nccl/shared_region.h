// The shared memory through which the ranks of a simulated communicator find each other and
// exchange data. Ranks that join under the same name get the same region. Each has a `PeerState` in
// it, and buffers for collectives. A split also uses a short-lived region to exchange colours
// and keys.
//
// A rank publishes by writing its own state, and never takes a lock. So a rank can be killed at any
// moment: what it had published stays readable, and it holds nothing that others need.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "simulator/device/shared_file.h"
#include "simulator/nccl/call.h"
#include "tape/format/transport.h"

namespace ranktape::sim {

// What a rank tells the others as it joins.
struct Member {
  uint64_t host = 0;  // With `gpu`, this shows two ranks on one GPU, which NCCL refuses.
  int32_t gpu = 0;
  int32_t color = 0;  // With `key`, the arguments of a split.
  int32_t key = 0;
  int32_t pid = 0;
  bool may_share_gpu = false;
};

// The arguments of a collective that must be equal on all ranks for it to complete.
struct Signature {
  CallKind kind;
  int32_t root;
  uint64_t count;
  uint64_t element_bytes;

  bool operator==(const Signature&) const = default;
};

inline constexpr size_t kSignatures = size_t{2} * kBufferSlots;

// One rank's entry in the region.
struct alignas(128) PeerState {
  std::atomic<uint32_t> doorbell;   // A futex. Others increment it to wake the rank.
  std::atomic<uint32_t> taken;      // A process has joined as this rank.
  std::atomic<uint32_t> connected;  // The rank has issued its first collective.
  std::atomic<uint32_t> has_left;   // It has destroyed or aborted the communicator.
  std::atomic<uint64_t> rounds;     // How many rounds of collectives it has posted.
  std::atomic<uint64_t> finished;   // How many of those it is done with.
  uint64_t full_rounds;             // How many of them needed all ranks. Only it uses this.
  // Those of its last rounds, by the round's remainder. No rank is that many ahead of another.
  Signature signatures[kSignatures];
  Member member;
};

class SharedRegion {
 public:
  // Large enough that copying a buffer costs more than waking a rank, and small enough for a
  // container's /dev/shm.
  static constexpr size_t kBufferBytes = kSlotBytes;
  // Of each rank: two for rounds that need all ranks, and the rest for those that do not.
  static constexpr size_t kBuffers = 2 + kBufferSlots;
  static constexpr int kMaxRanks = 4096;

  // Joins the region `name` as `rank` of `ranks`, without waiting for the others. Returns null if
  // the shared memory cannot be created.
  static std::unique_ptr<SharedRegion> Join(const std::string& name, int ranks, int rank,
                                            const Member& member);

  SharedRegion(std::unique_ptr<SharedFile> file, int ranks, int rank);

  int ranks() const { return ranks_; }
  int rank() const { return rank_; }
  // An id that is the same on all ranks, and differs between regions even if they had the same
  // name.
  std::string id() const;

  // Whether all ranks have joined.
  bool Complete() const;
  // Whether the ranks disagree on how many they are, or two joined as the same rank.
  bool Inconsistent() const;

  PeerState& peer(int rank) const;
  std::byte* buffer(int rank, size_t index) const;
  // Whether the rank has ended the communicator, or its process has ended.
  bool IsGone(int rank) const;
  // Whether a call has waited for such a rank, on a transport that notices.
  bool has_lost_peer() const { return has_lost_peer_; }

  void Wake(int rank) const;
  void WakeAll() const;
  // Sleeps until `done()` is true. It is checked whenever this rank is woken, and now and then
  // besides. `awaits` says whether a call is held up by that rank.
  void SleepUntil(const std::function<bool()>& done,
                  const std::function<bool(int)>& awaits = {}) const;

 private:
  struct Header;
  Header& header() const;

  std::unique_ptr<SharedFile> file_;
  int ranks_;
  int rank_;
  mutable std::atomic<bool> has_lost_peer_ = false;
};

// A number that no other process, past or present, has been given.
uint64_t UniqueNumber();

}  // namespace ranktape::sim
