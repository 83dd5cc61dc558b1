#include "simulator/nccl/meeting.h"

#include <linux/futex.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <ctime>
#include <utility>

namespace ranktape::sim {

struct alignas(Seat) Meeting::Header {
  std::atomic<uint64_t> id;
  std::atomic<int32_t> ranks;
  std::atomic<int32_t> joined;
  std::atomic<bool> complete;
  std::atomic<bool> inconsistent;
};

namespace {

// Seats have a fixed place, so that ranks which disagree on their number still find each other.
constexpr size_t kBuffersOffset = (1 + Meeting::kMaxRanks) * sizeof(Seat);

// Covers a peer that is killed between publishing and ringing, and conditions with no bell.
constexpr timespec kLookAgain = {.tv_sec = 0, .tv_nsec = 250'000'000};

}  // namespace

std::unique_ptr<Meeting> Meeting::Join(const std::string& name, int ranks, int rank,
                                       const Member& member) {
  static_assert(sizeof(Header) == sizeof(Seat));
  auto file = SharedFile::Map(name, kBuffersOffset + 2 * kBufferBytes * ranks);
  if (file == nullptr) return nullptr;
  auto meeting = std::make_unique<Meeting>(std::move(file), ranks, rank);
  Header& header = meeting->header();

  uint64_t no_id = 0;
  header.id.compare_exchange_strong(no_id, UniqueNumber());
  int32_t agreed = 0;
  if (header.ranks.compare_exchange_strong(agreed, ranks)) agreed = ranks;
  if (agreed != ranks || meeting->seat(rank).taken.exchange(1) != 0) {
    header.inconsistent = true;
    meeting->RingAll();
    return meeting;
  }
  meeting->seat(rank).member = member;
  if (++header.joined == ranks) {
    meeting->file_->Unlink();  // Before anyone goes on, so that the name can be used again.
    header.complete = true;
    meeting->RingAll();
  }
  return meeting;
}

Meeting::Meeting(std::unique_ptr<SharedFile> file, int ranks, int rank)
    : file_(std::move(file)), ranks_(ranks), rank_(rank) {}

Meeting::Header& Meeting::header() const { return *reinterpret_cast<Header*>(file_->data()); }
std::string Meeting::id() const { return std::to_string(header().id); }
bool Meeting::Complete() const { return header().complete; }
bool Meeting::Inconsistent() const { return header().inconsistent; }
Seat& Meeting::seat(int rank) const { return reinterpret_cast<Seat*>(file_->data())[1 + rank]; }

std::byte* Meeting::buffer(int rank, uint64_t round) const {
  return file_->data() + kBuffersOffset + (2 * rank + round % 2) * kBufferBytes;
}

void Meeting::Ring(int rank) const {
  ++seat(rank).bell;
  syscall(SYS_futex, &seat(rank).bell, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void Meeting::RingAll() const {
  for (int rank = 0; rank < ranks_; ++rank) Ring(rank);
}

void Meeting::SleepUntil(const std::function<bool()>& done) const {
  std::atomic<uint32_t>& bell = seat(rank_).bell;
  for (uint32_t rung = bell; !done(); rung = bell) {
    syscall(SYS_futex, &bell, FUTEX_WAIT, rung, &kLookAgain, nullptr, 0);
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
