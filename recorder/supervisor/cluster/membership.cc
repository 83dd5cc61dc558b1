#include "recorder/supervisor/cluster/membership.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/words.h"
#include "recorder/supervisor/cluster/messages.h"
#include "tape/format/writer.h"

namespace ranktape {
namespace {

constexpr std::string_view kMailboxPrefix = "live-";
constexpr size_t kMaxPartsSampled = 16;
constexpr uint64_t kDefaultHostTimeout = 30 * kSecond;
constexpr int kMaxTapeNumber = 10'000;
// Long enough for several heartbeats, even in a large job.
constexpr uint64_t kTimeForHeartbeats = 5 * kSecond;
constexpr useconds_t kPollMicroseconds = 50'000;

// Whether the command of some part is still running.
bool IsStillRunning(const Membership& membership) {
  std::map<int, uint64_t> heartbeats;
  for (const int index : ListStatuses(membership.mailbox)) {
    const auto status = GetStatus(membership.mailbox, index);
    if (status && !status->is_finished) heartbeats[index] = status->heartbeat;
    if (heartbeats.size() == kMaxPartsSampled) break;
  }
  const uint64_t deadline = Now() + std::min(membership.timeout, kTimeForHeartbeats);
  for (; !heartbeats.empty() && Now() < deadline; usleep(kPollMicroseconds)) {
    for (const auto& [index, heartbeat] : heartbeats) {
      const auto status = GetStatus(membership.mailbox, index);
      if (status && !status->is_finished && status->heartbeat != heartbeat) return true;
    }
  }
  return false;
}

// Where runs have no names of their own, parts that are already there must show that they belong to
// this one: by being alive, or by having succeeded without us.
absl::Status CheckSameRun(const Membership& membership) {
  std::map<int, uint64_t> heartbeats;
  for (const uint64_t deadline = Now() + membership.timeout; Now() < deadline;
       usleep(kPollMicroseconds)) {
    std::vector<int> others = ListStatuses(membership.mailbox);
    if (others.size() > kMaxPartsSampled) others.resize(kMaxPartsSampled);
    bool all_succeeded = true;
    bool all_finished = true;
    for (const int index : others) {
      const auto status = GetStatus(membership.mailbox, index);
      if (status &&
          heartbeats.try_emplace(index, status->heartbeat).first->second != status->heartbeat)
        return absl::OkStatus();
      all_finished = all_finished && status && status->is_finished;
      all_succeeded = all_succeeded && all_finished && !status->has_failed;
    }
    if (all_succeeded) return absl::OkStatus();
    if (all_finished && membership.mailbox.Has(kVerdictPrintedFile))
      return TapeExists(membership.tape);
  }
  membership.mailbox.Claim(kDeadFile);
  return CannotRun("nobody is writing the parts in " + membership.tape +
                   ", so they may be those of an earlier run");
}

absl::StatusOr<Membership> TryToJoin(const std::string& tape, const Recording& recording,
                                     uint64_t timeout) {
  const LaunchInfo& launch = recording.launch;
  const std::string mailbox = std::string(kMailboxPrefix) + launch.job;
  Membership membership{tape, Mailbox(tape + "/" + mailbox), launch.index, timeout};
  RETURN_IF_ERROR(MakeTapeFolder(tape));
  // The mailbox is made before any part, but a listing need not show them in that order.
  if (!ListFolder(tape).empty() && !IsFolder(membership.mailbox.folder())) return TapeExists(tape);
  if (mkdir(membership.mailbox.folder().c_str(), 0700) != 0 && errno != EEXIST)
    return CannotRun(WithErrno("cannot create " + membership.mailbox.folder()));
  const auto is_rival = [&](const std::string& name) {
    return name != mailbox && (name.starts_with(kMailboxPrefix) || name.starts_with(kEventsPrefix));
  };
  if (std::ranges::any_of(ListFolder(tape), is_rival)) {
    rmdir(membership.mailbox.folder().c_str());
    return TapeExists(tape);
  }

  const bool takes_any = launch.index == LaunchInfo::kAnyIndex;
  if (takes_any) membership.index = static_cast<int>(ListStatuses(membership.mailbox).size());
  const auto is_full = [&] { return membership.index >= launch.count && !launch.is_elastic; };
  if (recording.may_number_tape && membership.mailbox.Has(kDeadFile)) return TapeExists(tape);
  if (is_full() || (!takes_any && membership.mailbox.Has(StatusName(membership.index)))) {
    // This may be a node in place of one that failed, which the job needs.
    if (!launch.is_unique && !recording.may_number_tape && IsStillRunning(membership))
      return CannotRun("the job in " + tape + " still runs, and has no room for this part");
    return TapeExists(tape);
  }
  // An elastic job always has room, so even a finished one would take us in.
  if (launch.is_elastic && membership.index >= launch.count &&
      membership.mailbox.Has(kVerdictPrintedFile) && !IsStillRunning(membership))
    return TapeExists(tape);
  if (!launch.is_unique) RETURN_IF_ERROR(CheckSameRun(membership));
  while (!membership.mailbox.Claim(StatusName(membership.index))) {
    if (errno != EEXIST)
      return CannotRun(WithErrno("cannot write in " + membership.mailbox.folder()));
    ++membership.index;
    if (!takes_any || is_full()) return TapeExists(tape);
  }
  return membership;
}

}  // namespace

absl::StatusOr<Membership> JoinTape(const Recording& recording) {
  ASSIGN_OR_RETURN(const uint64_t timeout, HostTimeout());
  absl::StatusOr<Membership> membership = TryToJoin(recording.tape, recording, timeout);
  std::string tape = recording.tape;
  for (int number = 2; number < kMaxTapeNumber; ++number) {
    if (membership.ok() || !recording.may_number_tape || ListFolder(tape).empty()) break;
    tape = NumberedTape(recording.tape, number);
    membership = TryToJoin(tape, recording, timeout);
  }
  return membership;
}

absl::StatusOr<uint64_t> HostTimeout() {
  const char* text = std::getenv("RANKTAPE_HOST_TIMEOUT");
  if (text == nullptr || *text == '\0') return kDefaultHostTimeout;
  absl::StatusOr<uint64_t> timeout = ParseDuration(text);
  if (!timeout.ok()) return BadInput("RANKTAPE_HOST_TIMEOUT: " + MessageOf(timeout.status()));
  if (*timeout < kSecond) return BadInput("RANKTAPE_HOST_TIMEOUT: the least is 1s");
  return timeout;
}

std::string NumberedTape(const std::string& tape, int number) {
  return absl::StrCat(tape.substr(0, tape.find_last_not_of('/') + 1), "-", number);
}

void CancelMembership(const Membership& membership) {
  unlink(membership.mailbox.PathOf(StatusName(membership.index)).c_str());
  if (!ListStatuses(membership.mailbox).empty()) return;
  unlink(membership.mailbox.PathOf(kMachineFile).c_str());
  if (rmdir(membership.mailbox.folder().c_str()) == 0) rmdir(membership.tape.c_str());
}

}  // namespace ranktape
