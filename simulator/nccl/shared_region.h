// The shared memory in which a set of ranks meet: a seat for each, with a bell that wakes it.
//
// Ranks publish by writing their own seat and never take a lock, so one that dies at any moment
// leaves everything it had published readable and nothing held.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "simulator/device/shared_file.h"
#include "simulator/nccl/call.h"

namespace ranktape::sim {

// What a rank says about itself as it joins.
struct Member {
  uint64_t host = 0;
  int32_t gpu = 0;
  int32_t color = 0;
  int32_t key = 0;
};

// What must agree for a collective to complete.
struct Signature {
  CallKind kind;
  int32_t root;
  uint64_t count;
  uint64_t element_bytes;

  bool operator==(const Signature&) const = default;
};

struct alignas(128) PeerState {
  std::atomic<uint32_t> doorbell;
  std::atomic<uint32_t> taken;
  std::atomic<uint32_t> connected;  // The rank's host has made its first collective.
  std::atomic<uint64_t> rounds;     // Rounds of collectives that it has posted.
  Signature signatures[2];          // Of its last two rounds, by parity.
  Member member;
};

class SharedRegion {
 public:
  // Large enough that waking costs less than copying; small enough for a container's /dev/shm.
  static constexpr size_t kBufferBytes = 512 << 10;
  static constexpr int kMaxRanks = 4096;

  // Takes seat `rank` and returns at once. Null if the shared memory cannot be made.
  static std::unique_ptr<SharedRegion> Join(const std::string& name, int ranks, int rank,
                                            const Member& member);

  SharedRegion(std::unique_ptr<SharedFile> file, int ranks, int rank);

  int ranks() const { return ranks_; }
  int rank() const { return rank_; }
  // The same on all ranks, and different for every meeting, even if a name is used again.
  std::string id() const;

  bool Complete() const;
  // Ranks disagree on their number, or two took one seat.
  bool Inconsistent() const;

  PeerState& peer(int rank) const;
  // Each rank has two, used in turn.
  std::byte* buffer(int rank, uint64_t round) const;

  void Wake(int rank) const;
  void WakeAll() const;
  // Sleeps until `done`, which is tried again whenever this rank's bell rings.
  void SleepUntil(const std::function<bool()>& done) const;

 private:
  struct Header;
  Header& header() const;

  std::unique_ptr<SharedFile> file_;
  int ranks_;
  int rank_;
};

// A number that no other process, past or present, has drawn.
uint64_t UniqueNumber();

}  // namespace ranktape::sim
