#include "recorder/supervisor/cluster/hold_relay.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "recorder/shared/proc_stat.h"

namespace ranktape {
namespace {

constexpr int kRelayPauseMicroseconds = 25'000;
constexpr uint64_t kTimeToNotice = 300 * kMillisecond;

std::string HoldName(uint32_t fault) { return absl::StrCat("hold-", fault); }
std::string VisitName(uint32_t fault) { return absl::StrCat("visit-", fault); }

std::atomic<int32_t>& PosingSlot(Hold& hold) { return hold.visitors[Hold::kMaxVisitors - 1]; }

bool HasLiveVisitors(const Hold& hold) {
  return std::ranges::any_of(hold.visitors, [](const std::atomic<int32_t>& visitor) {
    const int pid = visitor;
    return pid != 0 && pid != getpid() && !ReadProcStat(pid).is_dead;
  });
}

}  // namespace

HoldRelay::HoldRelay(Session& session, Seat seat) : session_(session), seat_(std::move(seat)) {
  for (uint32_t i = 0; i < session.fault_count && !session.replay; ++i) {
    auto& entry = session.faults[i];
    if (!entry.fault.Is(kHolds) || entry.hold.has_command) continue;
    links_.push_back({.fault = i, .own = {.part = seat_.index}});
    PosingSlot(entry.hold) = getpid();
  }
  if (links_.empty()) return;
  thread_ = std::thread([this] {
    for (; !stops_; usleep(kRelayPauseMicroseconds)) {
      RefreshFolder(seat_.board.folder());
      for (Link& link : links_) {
        const Notice notice =
            GetAs<Notice>(seat_.board, HoldName(link.fault)).value_or(link.imitated);
        Imitate(link, notice.part == seat_.index ? Notice{} : notice);
        Announce(link, notice);
      }
    }
  });
}

HoldRelay::~HoldRelay() {
  stops_ = true;
  if (thread_.joinable()) thread_.join();
  // Its process may have died while it was held.
  for (const Link& link : links_) {
    if (link.own.phase != Phase::kFree) seat_.board.Put(HoldName(link.fault), Pack(Notice{}));
  }
}

void HoldRelay::Announce(Link& link, const Notice& on_board) {
  Hold& hold = session_.faults[link.fault].hold;
  const Phase phase = hold.held > (link.imitated.phase == Phase::kHeld ? 1 : 0)     ? Phase::kHeld
                      : hold.armed > (link.imitated.phase == Phase::kArmed ? 1 : 0) ? Phase::kArmed
                                                                                    : Phase::kFree;
  if (std::exchange(link.own.phase, phase) != phase) {
    ++link.own.serial;
    link.armed_since = Now();
    link.was_visited = false;
  }
  const bool is_ours = on_board.part == seat_.index;
  if (is_ours ? on_board != link.own : phase > on_board.phase)
    seat_.board.Put(HoldName(link.fault), Pack(link.own));

  // Once it has fired, nothing is left to make certain.
  const bool lets_begin = seat_.board.Has(VisitName(link.fault)) || hold.arrivals > 0 ||
                          (phase == Phase::kArmed && Now() > link.armed_since + kTimeToNotice);
  int32_t expected = lets_begin ? getpid() : 0;
  PosingSlot(hold).compare_exchange_strong(expected, lets_begin ? 0 : getpid());

  if (phase != Phase::kHeld || link.was_visited) return;
  link.was_visited = GetAs<Notice>(seat_.board, VisitName(link.fault)) == link.own;
  if (!link.was_visited) return;
  ++hold.departures;
  ++hold.arrivals;
}

void HoldRelay::Imitate(Link& link, Notice notice) {
  Hold& hold = session_.faults[link.fault].hold;
  const bool has_visited = link.imitated.phase == Phase::kHeld && hold.arrivals != link.arrivals &&
                           (hold.departures != link.departures || !HasLiveVisitors(hold));
  if (has_visited) seat_.board.Put(VisitName(link.fault), Pack(link.imitated));
  if (has_visited || notice != link.imitated) {
    link.arrivals = hold.arrivals;
    link.departures = hold.departures;
  }
  const auto change = [&](Phase phase) {
    return (notice.phase == phase ? 1 : 0) - (link.imitated.phase == phase ? 1 : 0);
  };
  // In this order, so that no visitor slips in between the two.
  hold.held += change(Phase::kHeld);
  hold.armed += change(Phase::kArmed);
  link.imitated = notice;
}

}  // namespace ranktape
