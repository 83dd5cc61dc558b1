#include "recorder/preload/files/holds.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/file_names.h"
#include "recorder/shared/proc_stat.h"

namespace ranktape::preload {
namespace {

// How long to wait for a contender that has come, or a command that must first start an
// interpreter.
constexpr uint64_t kContenderTime = 60 * kSecond;

// A process is never its own contender.
std::atomic<int> holding_pid{0};

bool HasContenders(Hold& hold) {
  bool any = false;
  for (std::atomic<int32_t>& slot : hold.contenders) {
    int32_t pid = slot;
    if (pid == 0 || pid == getpid()) continue;
    ReadProcStat(pid).is_dead ? slot.compare_exchange_strong(pid, 0) : any = true;
  }
  return any;
}

// Whether the process has a mapping of the file with this inode.
bool HasMapped(int pid, uint64_t inode) {
  char text[4096];
  std::snprintf(text, sizeof text, "/proc/%d/maps", pid);
  const long fd = syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
  // The inode is each line's fifth field.
  int field = 0;
  uint64_t number = 0;
  bool found = false;
  for (long size = 0; fd >= 0 && (size = syscall(SYS_read, fd, text, sizeof text)) > 0;) {
    for (long i = 0; i < size; ++i) {
      if (field == 4 && text[i] == ' ') found = found || number == inode;
      number = text[i] == ' ' ? 0 : number * 10 + (text[i] - '0');
      field = text[i] == '\n' ? 0 : field + (text[i] == ' ' ? 1 : 0);
    }
  }
  if (fd >= 0) syscall(SYS_close, fd);
  return found;
}

int WatchingFault(const char* path, bool contender_reads) {
  int found = kNoFault;
  for (uint32_t i = 0; i < session->fault_count; ++i) {
    auto& [fault, tally, hold] = session->faults[i];
    if (!fault.Is(kHolds) || fault.on_read == contender_reads || !fault.Matches(path)) continue;
    if (hold.armed + hold.held > 0) return static_cast<int>(i);
    if (found == kNoFault) found = static_cast<int>(i);
  }
  return found;
}

}  // namespace

int HoldStillToCome(const char* path) {
  const int fault = WatchingFault(path, true);
  const bool is_due =
      fault != kNoFault && !session->replay && session->faults[fault].hold.arrivals == 0;
  return is_due && !LooksLikeLog(path) ? fault : kNoFault;
}

void ArmHold(int fault) {
  Hold& hold = session->faults[fault].hold;
  holding_pid = getpid();
  ++hold.armed;
  // A replay's programs wait for their turns, which are behind this one's.
  if (!session->replay)
    Await(session->faults[fault].fault.wait_ns, [&] { return !HasContenders(hold); });
}

void DisarmHold(int fault) {
  --session->faults[fault].hold.armed;
  holding_pid = 0;
}

void PauseForContender(const Firing& firing, int fd) {
  Hold& hold = session->faults[firing.fault].hold;
  const uint32_t attempts = hold.attempts;
  const uint32_t arrivals = hold.arrivals;
  const uint32_t departures = hold.departures;
  ++hold.held;
  --hold.armed;
  const uint32_t command = hold.has_command ? ++hold.commands_wanted : 0;
  const auto command_ended = [&] { return hold.has_command && hold.commands_ended >= command; };
  const auto came = [&] { return !session->replay && hold.arrivals != arrivals; };

  const uint64_t patience = FaultAt(firing.fault).wait_ns;
  Await(hold.has_command ? std::max(patience, kContenderTime) : patience,
        [&] { return came() || command_ended(); });
  // A command that looked for the file and found none has also read during the write.
  if (came() || (command_ended() && (session->replay || hold.attempts != attempts))) {
    Fire(firing);
    Await(kContenderTime,
          [&] { return !came() || hold.departures != departures || !HasContenders(hold); });
    // A reader may close the file at once, and read its mapping later.
    struct stat info {};
    if (const int pid = hold.mapper.exchange(0); pid != 0 && fstat(fd, &info) == 0)
      Await(patience, [&] { return !HasMapped(pid, info.st_ino); });
  }
  --hold.held;
  holding_pid = 0;
}

Contender RegisterContender(const char* path, bool reads) {
  const int fault = WatchingFault(path, reads);
  if (fault == kNoFault || session->replay || holding_pid == getpid()) return {};
  Hold& hold = session->faults[fault].hold;
  Contender contender{};
  const auto enter = [&] {
    for (int8_t slot = 0; slot < Hold::kMaxContenders; ++slot) {
      if (int32_t empty = 0; !hold.contenders[slot].compare_exchange_strong(empty, getpid()))
        continue;
      contender = {static_cast<int8_t>(fault + 1), slot, hold.held > 0};
      break;
    }
    // It is listed first and looks second, and the held side does the reverse: one sees the other.
    if (contender.fault == 0 || hold.armed == 0 || hold.held > 0) return true;
    UnregisterContender(contender);
    return false;
  };
  Await(session->faults[fault].fault.wait_ns, enter);
  return contender;
}

void ContenderOpened(Contender& contender, bool succeeded) {
  if (contender.fault == 0) return;
  Hold& hold = session->faults[contender.fault - 1].hold;
  contender.during_hold = hold.held > 0;
  if (contender.during_hold) ++(succeeded ? hold.arrivals : hold.attempts);
  if (succeeded) return;
  contender.during_hold = false;
  UnregisterContender(contender);
}

void ContenderMapped(const Contender& contender) {
  if (contender.during_hold) session->faults[contender.fault - 1].hold.mapper = getpid();
}

void UnregisterContender(Contender& contender) {
  if (contender.fault == 0) return;
  Hold& hold = session->faults[contender.fault - 1].hold;
  if (contender.during_hold) ++hold.departures;
  hold.contenders[contender.slot] = 0;
  contender = {};
}

}  // namespace ranktape::preload
