// The shared memory through which the ranks of a simulated communicator find each other and
// exchange data. Ranks that join under the same name get the same region. Each has a `PeerState` in
// it, and two buffers for collectives. A split also uses a short-lived region to exchange colours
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

namespace ranktape::sim {

// What a rank tells the others as it joins.
struct Member {
  uint64_t host = 0;  // With `gpu`, this shows two ranks on one GPU, which NCCL refuses.
  int32_t gpu = 0;
  int32_t color = 0;  // With `key`, the arguments of a split.
  int32_t key = 0;
};

// The arguments of a collective that must be equal on all ranks for it to complete.
struct Signature {
  CallKind kind;
  int32_t root;
  uint64_t count;
  uint64_t element_bytes;

  bool operator==(const Signature&) const = default;
};

// One rank's entry in the region.
struct alignas(128) PeerState {
  std::atomic<uint32_t> doorbell;   // A futex. Others increment it to wake the rank.
  std::atomic<uint32_t> taken;      // A process has joined as this rank.
  std::atomic<uint32_t> connected;  // The rank has issued its first collective.
  std::atomic<uint64_t> rounds;     // How many rounds of collectives it has posted.
  Signature signatures[2];          // Those of its last two rounds, by round % 2.
  Member member;
};

class SharedRegion {
 public:
  // Large enough that copying a buffer costs more than waking a rank, and small enough for a
  // container's /dev/shm.
  static constexpr size_t kBufferBytes = 512 << 10;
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
  // The buffer that `rank` uses in this round of collectives. Each rank has two, and alternates.
  std::byte* buffer(int rank, uint64_t round) const;

  void Wake(int rank) const;
  void WakeAll() const;
  // Sleeps until `done()` is true. It is checked whenever this rank is woken, and now and then
  // besides.
  void SleepUntil(const std::function<bool()>& done) const;

 private:
  struct Header;
  Header& header() const;

  std::unique_ptr<SharedFile> file_;
  int ranks_;
  int rank_;
};

// A number that no other process, past or present, has been given.
uint64_t UniqueNumber();

}  // namespace ranktape::sim
