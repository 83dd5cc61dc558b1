#include "recorder/preload/nccl/identities.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "recorder/preload/loader/libraries.h"
#include "recorder/preload/loader/real.h"
#include "recorder/preload/ring_writer.h"

namespace ranktape::preload {
namespace {

constexpr size_t kMaxCounts = 1024;

enum Way : uint64_t { kSplit, kShrink, kGrow };

template <typename... Numbers>
uint64_t Mix(Numbers... numbers) {
  const uint64_t all[] = {static_cast<uint64_t>(numbers)...};
  return Hash(all, sizeof all);
}

// Tells apart the communicators that one rank makes from the same things.
uint64_t Numbered(uint64_t origin, int16_t device) {
  static constinit struct {
    std::atomic<uint64_t> key;
    std::atomic<uint32_t> count;
  } counts[kMaxCounts]{};
  const uint64_t key = Mix(origin, device);
  for (auto& slot : counts) {
    uint64_t found = 0;
    if (slot.key.compare_exchange_strong(found, key) || found == key) {
      return Mix(origin, slot.count++);
    }
  }
  NoteGap("so many communicators were made that later ones may be taken for one another");
  return origin;
}

// A link in the session's folder, whose target is the identity that the earlier ranks use.
struct Tie {
  explicit Tie(uint64_t of_joining) {
    std::snprintf(path, sizeof path, "%s/%lx.tie", session_folder, of_joining);
  }
  char path[PATH_MAX + 32];
};

// The children of a grown communicator need one identity too, and no rank belongs to them all.
uint64_t Lineage(const Communicator& parent) {
  if (!parent.joined_by_growing) return parent.identity;
  const KeepErrno keep;
  char target[32] = {};
  if (syscall(SYS_readlinkat, AT_FDCWD, Tie(parent.identity).path, target, sizeof target - 1) > 0) {
    return std::strtoull(target, nullptr, 16);
  }
  NoteGap("a communicator that was made from a grown one cannot be matched across its ranks");
  return parent.identity;
}

}  // namespace

uint64_t IdentityOfInit(const ncclUniqueId& id, int size, int16_t device) {
  const uint64_t hash = Hash(&id, sizeof id);
  // With this set, every id is the same.
  return std::getenv("NCCL_COMM_ID") != nullptr ? Numbered(Mix(hash, size), device) : hash;
}

uint64_t IdentityOfInitAll() {
  static std::atomic<uint32_t> made{0};
  return Mix(getpid(), Now(), made++);
}

uint64_t IdentityOfSplit(Communicator& parent, int color) {
  return Mix(Lineage(parent), kSplit, parent.splits++, color);
}

// Excluded ranks make no call, so only shrinks that exclude the same ones can be counted.
uint64_t IdentityOfShrink(const Communicator& parent, std::span<const int> excluded) {
  uint64_t in_any_order = 0;
  for (const int member : excluded) in_any_order += Mix(Mix(member));
  return Numbered(Mix(Lineage(parent), kShrink, in_any_order), parent.device);
}

uint64_t IdentityOfGrow(const Communicator& parent, int size) {
  return Numbered(Mix(Lineage(parent), kGrow, size), parent.device);
}

uint64_t IdentityOfJoining(const ncclUniqueId& id) { return Hash(&id, sizeof id); }

void TieIdentities(uint64_t of_grow, uint64_t of_joining, int16_t device) {
  Emit({.object = of_grow, .amount = of_joining, .kind = Kind::kSameGroup, .device = device});
  const KeepErrno keep;
  char target[32];
  std::snprintf(target, sizeof target, "%lx", of_grow);
  syscall(SYS_symlinkat, target, AT_FDCWD, Tie(of_joining).path);
}

}  // namespace ranktape::preload
