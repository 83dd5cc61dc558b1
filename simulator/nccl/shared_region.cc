#include "simulator/nccl/shared_region.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <cstring>
#include <ctime>
#include <utility>

#include "simulator/device/settings.h"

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
  static_assert(sizeof(Header) <= sizeof(PeerState));
  auto file = SharedFile::Map(name, kBuffersOffset + kBuffers * kBufferBytes * ranks);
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

std::byte* SharedRegion::buffer(int rank, size_t index) const {
  return file_->data() + kBuffersOffset + (kBuffers * rank + index) * kBufferBytes;
}

// A process that nobody has reaped yet is dead too. Raw calls keep this from the recorder.
bool SharedRegion::IsGone(int rank) const {
  if (peer(rank).has_left != 0) return true;
  const std::string path = "/proc/" + std::to_string(peer(rank).member.pid) + "/stat";
  const long fd = syscall(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return errno == ENOENT;
  char text[128] = {};
  syscall(SYS_read, fd, text, sizeof text - 1);
  syscall(SYS_close, fd);
  const char* end_of_name = std::strrchr(text, ')');
  return end_of_name == nullptr || std::strncmp(end_of_name, ") Z", 3) == 0;
}

void SharedRegion::Wake(int rank) const {
  ++peer(rank).doorbell;
  syscall(SYS_futex, &peer(rank).doorbell, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void SharedRegion::WakeAll() const {
  for (int rank = 0; rank < ranks_; ++rank) Wake(rank);
}

void SharedRegion::SleepUntil(const std::function<bool()>& done,
                              const std::function<bool(int)>& awaits) const {
  const bool notices = awaits && !GetSettings().transport.Always(Rule::kDeadPeer);
  std::atomic<uint32_t>& doorbell = peer(rank_).doorbell;
  for (uint32_t rung = doorbell; !done(); rung = doorbell) {
    const bool was_woken =
        syscall(SYS_futex, &doorbell, FUTEX_WAIT, rung, &kLookAgain, nullptr, 0) == 0 ||
        errno != ETIMEDOUT;
    for (int rank = 0; notices && !was_woken && rank < ranks_; ++rank) {
      if (!awaits(rank) || !IsGone(rank)) continue;
      // It may have done its part just before it went.
      if (done()) return;
      if (awaits(rank)) has_lost_peer_ = true;
    }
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
