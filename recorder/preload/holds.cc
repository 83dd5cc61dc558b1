#include "recorder/preload/holds.h"

#include <algorithm>

#include "recorder/preload/journal.h"
#include "recorder/preload/ranks.h"
#include "recorder/proc_stat.h"
#include "tape/file_names.h"

namespace ranktape::preload {
namespace {

// For a reader that has come, or a command that must first start an interpreter.
constexpr uint64_t kReaderTime = 60 * kSecond;

// A process is never its own reader.
std::atomic<int> holding_pid{0};

template <typename Condition>
bool Await(uint64_t nanoseconds, Condition condition) {
  for (const uint64_t deadline = Now() + nanoseconds; !condition(); usleep(1000)) {
    if (Now() > deadline) return false;
  }
  return true;
}

bool HasReaders(Hold& hold) {
  bool any = false;
  for (std::atomic<int32_t>& reader : hold.readers) {
    int32_t pid = reader;
    if (pid == 0 || pid == getpid()) continue;
    ReadProcStat(pid).is_dead ? reader.compare_exchange_strong(pid, 0) : any = true;
  }
  return any;
}

int WatchingFault(const char* path) {
  int found = kNoFault;
  for (uint32_t i = 0; i < session->fault_count; ++i) {
    auto& [fault, tally, hold] = session->faults[i];
    if (fault.kind != FaultKind::kReadDuringWrite || !fault.Matches(path)) continue;
    if (hold.armed + hold.held > 0) return static_cast<int>(i);
    if (found == kNoFault) found = static_cast<int>(i);
  }
  return found;
}

}  // namespace

int HoldStillToCome(const char* path) {
  const int fault = WatchingFault(path);
  const bool is_due =
      fault != kNoFault && !session->replay && session->faults[fault].hold.arrivals == 0;
  return is_due && !LooksLikeLog(path) ? fault : kNoFault;
}

void ArmHold(int fault) {
  Hold& hold = session->faults[fault].hold;
  holding_pid = getpid();
  ++hold.armed;
  // A replay's readers wait for their turns, which are behind this writer's.
  if (!session->replay)
    Await(session->faults[fault].fault.wait_ns, [&] { return !HasReaders(hold); });
}

void DisarmHold(int fault) {
  --session->faults[fault].hold.armed;
  holding_pid = 0;
}

void HoldWriter(int fault) {
  Hold& hold = session->faults[fault].hold;
  const uint32_t attempts = hold.attempts;
  const uint32_t arrivals = hold.arrivals;
  const uint32_t departures = hold.departures;
  ++hold.held;
  --hold.armed;
  const uint32_t command = hold.has_command ? ++hold.commands_wanted : 0;
  const auto command_ended = [&] { return hold.has_command && hold.commands_ended >= command; };
  const auto came = [&] { return !session->replay && hold.arrivals != arrivals; };

  const uint64_t patience = session->faults[fault].fault.wait_ns;
  Await(hold.has_command ? std::max(patience, kReaderTime) : patience,
        [&] { return came() || command_ended(); });
  // A command that looked for the file and found none has also read during the write.
  if (came() || (command_ended() && (session->replay || hold.attempts != attempts))) {
    EmitFault(fault, kNoDevice, 0);
    Await(kReaderTime,
          [&] { return !came() || hold.departures != departures || !HasReaders(hold); });
  }
  --hold.held;
  holding_pid = 0;
}

bool IsWatchedByHold(const char* path) { return WatchingFault(path) != kNoFault; }

Visit BeginVisit(const char* path) {
  const int fault = WatchingFault(path);
  if (fault == kNoFault || session->replay || holding_pid == getpid()) return {};
  Hold& hold = session->faults[fault].hold;
  Visit visit{};
  const auto enter = [&] {
    for (int8_t slot = 0; slot < Hold::kMaxReaders; ++slot) {
      if (int32_t empty = 0; !hold.readers[slot].compare_exchange_strong(empty, getpid())) continue;
      visit = {static_cast<int8_t>(fault + 1), slot, hold.held > 0};
      break;
    }
    // It is listed first and looks second, and the writer does the reverse: one sees the other.
    if (visit.fault == 0 || hold.armed == 0 || hold.held > 0) return true;
    EndVisit(visit);
    return false;
  };
  Await(session->faults[fault].fault.wait_ns, enter);
  return visit;
}

void VisitOpened(Visit& visit, bool succeeded) {
  if (visit.fault == 0) return;
  Hold& hold = session->faults[visit.fault - 1].hold;
  visit.during_hold = hold.held > 0;
  if (visit.during_hold) ++(succeeded ? hold.arrivals : hold.attempts);
  if (succeeded) return;
  visit.during_hold = false;
  EndVisit(visit);
}

void EndVisit(Visit& visit) {
  if (visit.fault == 0) return;
  Hold& hold = session->faults[visit.fault - 1].hold;
  if (visit.during_hold) ++hold.departures;
  hold.readers[visit.slot] = 0;
  visit = {};
}

}  // namespace ranktape::preload
