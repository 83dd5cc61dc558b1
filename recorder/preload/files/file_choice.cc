#include "recorder/preload/files/file_choice.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "base/file_names.h"
#include "recorder/preload/fault_effects.h"
#include "recorder/preload/ring_writer.h"
#include "recorder/preload/stacks/stacks.h"
#include "recorder/shared/file_globs.h"

namespace ranktape::preload {
namespace {

// So many uses in a row are recorded, and after that one in each period.
struct Allowance {
  uint64_t burst;
  uint64_t period;
  int tag;
};
// Room for a checkpoint of many shards.
constexpr Allowance kChanges = {256, kSecond / 2, 0};
constexpr Allowance kFailures = {256, kSecond / 2, 1};
constexpr Allowance kReads = {256, kSecond / 2, 2};
// Any one of the reads of a file that is being written may be the torn one.
constexpr Allowance kRacingReads = {4096, kSecond / 50, 3};
constexpr time_t kRaceSeconds = 2;

// For each place, by hash: the time at which its allowance is whole again.
constexpr size_t kPlaces = 4096;
std::atomic<uint64_t> whole_at[kPlaces];
std::atomic<bool> has_used_allowance{false};
std::atomic<bool> has_sampled{false};

bool IsAliased() { return thread.aliases[0] != nullptr; }

bool Allow(const Allowance& allowance, const char* path, uint32_t stack) {
  // Without a stack, at least a log does not use up a checkpoint's allowance.
  const int kind = LooksLikeCheckpoint(path) ? 1 : LooksLikeLog(path) ? 2 : 0;
  const uint32_t place[] = {stack, static_cast<uint32_t>(allowance.tag * 4 + kind)};
  std::atomic<uint64_t>& whole = whole_at[Hash(place, sizeof place) % kPlaces];
  const uint64_t now = Now();
  const uint64_t later = std::max(whole.load(), now) + allowance.period;
  if (later - now <= allowance.burst * allowance.period) {
    has_used_allowance = true;
    whole = later;
    return true;
  }
  if (!has_sampled.exchange(true)) {
    Emit({.stack = stack,
          .text = TextId("a line that uses files very often was only sampled; --files records "
                         "every use of the files that it names"),
          .kind = Kind::kNotice});
  }
  return false;
}

[[gnu::noinline]] bool MatchesGlobs(const char* path) {
  Path current = "";
  if (getcwd(current, sizeof current) == nullptr) current[0] = '\0';
  for (const char* glob = session->file_globs; *glob != '\0'; glob += std::strlen(glob) + 1) {
    if (MatchesFileGlob(glob, session->start_folder, path) ||
        MatchesFileGlob(glob, current, path)) {
      return true;
    }
  }
  return false;
}

// A fault on writes has no use for reads, unless it waits for a reader.
bool IsNamedByFault(const char* path, bool reads) {
  return std::any_of(session->faults, session->faults + session->fault_count,
                     [&](const auto& entry) {
                       const Fault& fault = entry.fault;
                       return fault.FiresOnFiles() &&
                              (fault.on_read == reads || fault.Is(kHolds)) && fault.Matches(path);
                     });
}

bool Wants(const Allowance& allowance, const char* path, uint32_t stack) {
  if (IsAliased() || IsWatched(path) || IsNamedByFault(path, false)) return true;
  return HasFileGlobs() ? MatchesGlobs(path) : Allow(allowance, path, stack);
}

std::atomic<uint64_t>& SlotOf(uint64_t key) {
  return session->written[key % Session::kWrittenSlots];
}
bool WasChanged(uint64_t key) { return SlotOf(key) == key; }

}  // namespace

// A crash handler's own stack has no room for us, and nothing there may unwind or take a lock.
bool CanRecordPaths() {
  stack_t stack{};
  return Recording() && IsOwnProcess() && sigaltstack(nullptr, &stack) == 0 &&
         (stack.ss_flags & SS_ONSTACK) == 0;
}

// It does not touch the file system, which may be slow.
bool Absolute(int folder, const char* name, int alias, Path& out) {
  if (thread.aliases[alias] != nullptr)
    return std::snprintf(out, sizeof out, "%s", thread.aliases[alias]) > 0;
  if (name == nullptr) return false;
  ssize_t size = 0;
  if (name[0] != '/' && folder == AT_FDCWD) {
    size = getcwd(out, sizeof out) != nullptr ? std::strlen(out) : -1;
  } else if (name[0] != '/') {
    char link[32];
    std::snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    size = readlink(link, out, sizeof out - 1);
  }
  if (size < 0) return false;
  if (size == 1) size = 0;
  // What the kernel gave has no links in it, so there ".." can be resolved by its text.
  for (ssize_t resolved = size; *name != '\0';) {
    const std::string_view part(name, std::strcspn(name, "/"));
    if (size + part.size() + 2 > sizeof out) return false;
    if (part == ".." && size == resolved) {
      while (size > 0 && out[--size] != '/') {
      }
      resolved = size;
    } else if (!part.empty() && part != ".") {
      out[size++] = '/';
      std::memcpy(out + size, name, part.size());
      size += part.size();
    }
    name += part.size() + (name[part.size()] != '\0' ? 1 : 0);
  }
  out[size] = '\0';
  return size > 0;
}

bool IsIgnoredPath(const char* text) {
  const std::string_view path = text;
  if (IsAliased()) return false;
  if (path.starts_with(session_folder) || path.find("/__pycache__/") != path.npos) return true;
  constexpr std::string_view kShared = "/dev/shm/";
  if (path.starts_with(kShared))
    return path.rfind('/') < kShared.size() && !LooksLikeCheckpoint(path) && !HasFileGlobs();
  return path.starts_with("/dev/") || path.starts_with("/proc/") || path.starts_with("/sys/");
}

uint64_t IdentityOf(const struct stat& info) {
  const uint64_t identity[] = {info.st_dev, info.st_ino};
  return Hash(identity, sizeof identity);
}

void NoteChanged(const char* path, uint64_t identity) {
  for (const uint64_t key : {KeyOf(path), identity}) {
    if (key != 0) SlotOf(key) = key;
  }
}

uint64_t KeyOf(const char* path) { return Hash(path, std::strlen(path)); }

void NoteMovedAway(const char* path) {
  NoteChanged(path);
  const uint64_t key = KeyOf(path) ^ 1;
  SlotOf(key) = key;
}

bool WasMovedAway(uint64_t key) { return WasChanged(key ^ 1); }

bool HasFileGlobs() { return session->file_globs[0] != '\0'; }

bool MayWantRead(const char* name, const struct stat* info) {
  return info == nullptr || IsAliased() || HasFileGlobs() || WasChanged(IdentityOf(*info)) ||
         MayBelongToCheckpoint(name);
}

bool WantsChange(const char* path, uint32_t stack) { return Wants(kChanges, path, stack); }
bool WantsFailure(const char* path, uint32_t stack) { return Wants(kFailures, path, stack); }

bool WantsRead(const char* path, const struct stat* info, uint32_t& stack) {
  if (IsAliased() || IsWatched(path) || IsNamedByFault(path, true) ||
      (HasFileGlobs() && MatchesGlobs(path))) {
    stack = WholeStack();
    return true;
  }
  const bool was_changed = WasChanged(info != nullptr ? IdentityOf(*info) : KeyOf(path));
  if (HasFileGlobs() || !(was_changed || MayBelongToCheckpoint(path))) return false;
  stack = WholeStack();
  if (info == nullptr) return Allow(kFailures, path, stack);
  const bool races = was_changed && !LooksLikeLog(path) &&
                     std::abs(time(nullptr) - info->st_mtime) <= kRaceSeconds;
  return Allow(races ? kRacingReads : kReads, path, stack);
}

void ResetAllowances() {
  if (!has_used_allowance.exchange(false)) return;
  for (std::atomic<uint64_t>& whole : whole_at) {
    if (whole.load(std::memory_order_relaxed) != 0) whole = 0;
  }
}

}  // namespace ranktape::preload
