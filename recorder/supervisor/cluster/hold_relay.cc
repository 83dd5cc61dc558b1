#include "recorder/supervisor/cluster/hold_relay.h"

#include <algorithm>

#include "base/files.h"
#include "recorder/shared/proc_stat.h"

namespace ranktape {
namespace {

constexpr int kRelayPauseMicroseconds = 25'000;
constexpr uint64_t kTimeToNotice = 300 * kMillisecond;

// Whether a part in phase `own` may overwrite what another part has posted about the same fault.
bool TakesPrecedence(HoldPhase own, HoldPhase posted) {
  switch (posted) {
    case HoldPhase::kFree:
      return own != HoldPhase::kFree;
    case HoldPhase::kArmed:
      return own == HoldPhase::kHeld;
    case HoldPhase::kHeld:
      return false;
  }
  return false;
}

// The supervisor lists itself here as a contender, which keeps its process from starting the hold.
std::atomic<int32_t>& PlaceholderSlot(Hold& hold) {
  return hold.contenders[Hold::kMaxContenders - 1];
}

bool HasLiveContenders(const Hold& hold) {
  return std::ranges::any_of(hold.contenders, [](const std::atomic<int32_t>& slot) {
    const int pid = slot;
    return pid != 0 && pid != getpid() && !ReadProcStat(pid).is_dead;
  });
}

}  // namespace

HoldRelay::HoldRelay(Session& session, Membership membership)
    : session_(session), membership_(std::move(membership)) {
  for (uint32_t i = 0; i < session.fault_count && !session.replay; ++i) {
    auto& entry = session.faults[i];
    if (!entry.fault.Is(kHolds) || entry.hold.has_command) continue;
    links_.push_back({.fault = i, .own = {.part = membership_.index}});
    PlaceholderSlot(entry.hold) = getpid();
  }
  if (links_.empty()) return;
  thread_ = std::thread([this] {
    for (; !stops_; usleep(kRelayPauseMicroseconds)) {
      RefreshFolder(membership_.mailbox.folder());
      for (Link& link : links_) {
        const HoldMessage message =
            GetHold(membership_.mailbox, HoldName(link.fault)).value_or(link.mirrored);
        Mirror(link, message.part == membership_.index ? HoldMessage{} : message);
        Announce(link, message);
      }
    }
  });
}

HoldRelay::~HoldRelay() {
  stops_ = true;
  if (thread_.joinable()) thread_.join();
  // Its process may have died while it was held.
  for (const Link& link : links_) {
    if (link.own.phase != HoldPhase::kFree)
      PutHold(membership_.mailbox, HoldName(link.fault), HoldMessage{});
  }
}

void HoldRelay::Announce(Link& link, const HoldMessage& posted) {
  Hold& hold = session_.faults[link.fault].hold;
  const HoldPhase phase =
      hold.held > (link.mirrored.phase == HoldPhase::kHeld ? 1 : 0)     ? HoldPhase::kHeld
      : hold.armed > (link.mirrored.phase == HoldPhase::kArmed ? 1 : 0) ? HoldPhase::kArmed
                                                                        : HoldPhase::kFree;
  if (std::exchange(link.own.phase, phase) != phase) {
    ++link.own.serial;
    link.armed_since = Now();
    link.saw_contender = false;
  }
  const bool is_ours = posted.part == membership_.index;
  if (is_ours ? posted != link.own : TakesPrecedence(phase, posted.phase))
    PutHold(membership_.mailbox, HoldName(link.fault), link.own);

  // Once the fault has fired, there is no reason to delay the process any longer.
  const bool lets_begin = membership_.mailbox.Has(ContenderName(link.fault)) || hold.arrivals > 0 ||
                          (phase == HoldPhase::kArmed && Now() > link.armed_since + kTimeToNotice);
  int32_t expected = lets_begin ? getpid() : 0;
  PlaceholderSlot(hold).compare_exchange_strong(expected, lets_begin ? 0 : getpid());

  if (phase != HoldPhase::kHeld || link.saw_contender) return;
  link.saw_contender = GetHold(membership_.mailbox, ContenderName(link.fault)) == link.own;
  if (!link.saw_contender) return;
  ++hold.departures;
  ++hold.arrivals;
}

void HoldRelay::Mirror(Link& link, HoldMessage message) {
  Hold& hold = session_.faults[link.fault].hold;
  const bool contender_came = link.mirrored.phase == HoldPhase::kHeld &&
                              hold.arrivals != link.arrivals &&
                              (hold.departures != link.departures || !HasLiveContenders(hold));
  if (contender_came) PutHold(membership_.mailbox, ContenderName(link.fault), link.mirrored);
  if (contender_came || message != link.mirrored) {
    link.arrivals = hold.arrivals;
    link.departures = hold.departures;
  }
  const auto change = [&](HoldPhase phase) {
    return (message.phase == phase ? 1 : 0) - (link.mirrored.phase == phase ? 1 : 0);
  };
  // In this order, so that no contender finds the hold neither armed nor held.
  hold.held += change(HoldPhase::kHeld);
  hold.armed += change(HoldPhase::kArmed);
  link.mirrored = message;
}

}  // namespace ranktape
