#include "simulator/nccl/shared_region.h"

#include <linux/futex.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <ctime>
#include <utility>

namespace ranktape::sim {

struct alignas(PeerState) SharedRegion::Header {
  std::atomic<uint64_t> id;
  std::atomic<int32_t> ranks;
  std::atomic<int32_t> joined;
  std::atomic<bool> complete;
  std::atomic<bool> inconsistent;
};

namespace {

// Each rank's state has a fixed place, so that ranks which disagree on the size still find it.
constexpr size_t kBuffersOffset = (1 + SharedRegion::kMaxRanks) * sizeof(PeerState);

// Covers a peer that is killed between publishing and waking, and conditions with no doorbell.
constexpr timespec kLookAgain = {.tv_sec = 0, .tv_nsec = 250'000'000};

}  // namespace

std::unique_ptr<SharedRegion> SharedRegion::Join(const std::string& name, int ranks, int rank,
                                                 const Member& member) {
  static_assert(sizeof(Header) == sizeof(PeerState));
  auto file = SharedFile::Map(name, kBuffersOffset + 2 * kBufferBytes * ranks);
  if (file == nullptr) return nullptr;
  auto region = std::make_unique<SharedRegion>(std::move(file), ranks, rank);
  Header& header = region->header();

  uint64_t no_id = 0;
  header.id.compare_exchange_strong(no_id, UniqueNumber());
  int32_t agreed = 0;
  if (header.ranks.compare_exchange_strong(agreed, ranks)) agreed = ranks;
  if (agreed != ranks || region->peer(rank).taken.exchange(1) != 0) {
    header.inconsistent = true;
    region->WakeAll();
    return region;
  }
  region->peer(rank).member = member;
  if (++header.joined == ranks) {
    region->file_->Unlink();  // Before anyone goes on, so that the name can be used again.
    header.complete = true;
    region->WakeAll();
  }
  return region;
}

SharedRegion::SharedRegion(std::unique_ptr<SharedFile> file, int ranks, int rank)
    : file_(std::move(file)), ranks_(ranks), rank_(rank) {}

SharedRegion::Header& SharedRegion::header() const {
  return *reinterpret_cast<Header*>(file_->data());
}
std::string SharedRegion::id() const { return std::to_string(header().id); }
bool SharedRegion::Complete() const { return header().complete; }
bool SharedRegion::Inconsistent() const { return header().inconsistent; }
PeerState& SharedRegion::peer(int rank) const {
  return reinterpret_cast<PeerState*>(file_->data())[1 + rank];
}

std::byte* SharedRegion::buffer(int rank, uint64_t round) const {
  return file_->data() + kBuffersOffset + (2 * rank + round % 2) * kBufferBytes;
}

void SharedRegion::Wake(int rank) const {
  ++peer(rank).doorbell;
  syscall(SYS_futex, &peer(rank).doorbell, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void SharedRegion::WakeAll() const {
  for (int rank = 0; rank < ranks_; ++rank) Wake(rank);
}

void SharedRegion::SleepUntil(const std::function<bool()>& done) const {
  std::atomic<uint32_t>& doorbell = peer(rank_).doorbell;
  for (uint32_t rung = doorbell; !done(); rung = doorbell) {
    syscall(SYS_futex, &doorbell, FUTEX_WAIT, rung, &kLookAgain, nullptr, 0);
  }
}

uint64_t UniqueNumber() {
  uint64_t number = 0;
  if (getrandom(&number, sizeof number, 0) != sizeof number) {
    number = std::chrono::steady_clock::now().time_since_epoch().count() << 22 ^ getpid();
  }
  return number | 1;
}

}  // namespace ranktape::sim
