#include "recorder/supervisor/cluster/crew.h"

#include <chrono>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "recorder/supervisor/cluster/leader.h"
#include "recorder/supervisor/machine.h"

namespace ranktape {
namespace {

// With more parts they beat more slowly, so that the file system sees at most 500 beats a second.
constexpr uint64_t kShortestBeat = 100 * kMillisecond;
constexpr uint64_t kBeatPerPart = 2 * kMillisecond;
// A launcher may end the job once one task has failed, and is kept from that for no longer than
// this. By then the other parts hold what led up to the failure.
constexpr uint64_t kStayAfterFailure = 3 * kSecond;
// Long enough to prove that the other ranks hang, where that would end them.
constexpr uint64_t kStayForProof = 15 * kSecond;
constexpr uint64_t kStayAfterSignal = 2 * kSecond;

std::string KillName(uint32_t fault) { return absl::StrCat("killed-", fault); }

// A verdict that was given while the job went on is followed by another if it has to be ended, or
// if it is elastic, and so can outlive a failure.
std::string VerdictName(const char* notice, bool at_end) {
  return absl::StrCat(notice, at_end ? "-at-end" : "");
}

}  // namespace

Crew::Crew(const Recording& recording, Seat seat, const std::string& part_folder)
    : recording_(recording),
      seat_(std::move(seat)),
      period_(std::min(std::max(kShortestBeat, kBeatPerPart * recording.share.count),
                       seat_.timeout / 5)) {
  HostName().copy(state_.status.host, sizeof state_.status.host - 1);
  part_folder.copy(state_.status.folder, sizeof state_.status.folder - 1);
  beating_ = std::thread([this] { KeepBeating(); });
  leading_ = std::thread([this] { LeadWhenChosen(*this); });
}

Crew::~Crew() { Stop(); }

void Crew::Stop() {
  {
    const std::lock_guard lock(mutex_);
    state_.stops = true;
  }
  changed_.notify_all();
  if (beating_.joinable()) beating_.join();
  if (leading_.joinable()) leading_.join();
}

Crew::Orders Crew::Report(const Pulse& pulse) {
  const std::lock_guard lock(mutex_);
  state_.status.pulse = pulse;
  Orders orders{.ending = state_.ending,
                .kills = std::exchange(state_.kills, {}),
                .is_cut_off = state_.is_cut_off};
  const Round& round = state_.lead.round;
  if (round.number != 0 && std::exchange(state_.taken, round.number) != round.number)
    orders.round = round;
  return orders;
}

void Crew::Answer(const Round& round, const Pulse& pulse, std::optional<PartSight> sight) {
  const std::lock_guard lock(mutex_);
  state_.status.pulse = pulse;
  if (sight) state_.sight.emplace(round.number, *std::move(sight));
  if (!round.wants_sight) state_.status.answered = round.number;
  state_.is_urgent = true;
  changed_.notify_all();
}

void Crew::Announce(const HostKill& kill) {
  const std::lock_guard lock(mutex_);
  state_.to_announce.push_back(kill);
  state_.is_urgent = true;
  changed_.notify_all();
}

void Crew::OrderEnd(Ending ending) {
  const std::lock_guard lock(mutex_);
  if (!state_.to_order) state_.to_order = ending;
  state_.is_urgent = true;
  changed_.notify_all();
}

void Crew::Condemn(const Sentence& sentence) {
  {
    const std::lock_guard lock(mutex_);
    state_.report = sentence.report;
  }
  OrderEnd(sentence.ending);
}

uint64_t Crew::AwaitBeat() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&, before = state_.beats] { return state_.stops || state_.beats > before; });
  return state_.stops ? 0 : state_.leads;
}

bool Crew::stops() {
  const std::lock_guard lock(mutex_);
  return state_.stops;
}

bool Crew::is_ending() {
  const std::lock_guard lock(mutex_);
  return state_.ending || state_.to_order;
}

LeadStatus Crew::lead_status() {
  const std::lock_guard lock(mutex_);
  return state_.lead.status;
}

void Crew::Publish(const std::function<void(Lead&)>& change) {
  const std::lock_guard lock(mutex_);
  if (state_.leads != 0) change(state_.lead);
}

void Crew::KeepBeating() {
  for (bool is_last = false; !is_last;) {
    is_last = stops();
    Beat(is_last);
    std::unique_lock lock(mutex_);
    ++state_.beats;
    changed_.notify_all();
    changed_.wait_for(lock, std::chrono::nanoseconds(period_),
                      [&] { return state_.stops || std::exchange(state_.is_urgent, false); });
  }
  RemoveSight(seat_.board, seat_.index);
  std::unique_lock lock(mutex_);
  PartStatus status = state_.status;
  lock.unlock();
  status.has_left = true;
  seat_.board.Put(StatusName(seat_.index), Pack(status));
}

void Crew::Beat(bool is_last) {
  RefreshFolder(seat_.board.folder());
  ExchangeOrders();
  std::unique_lock lock(mutex_);
  if (const auto sight = std::exchange(state_.sight, std::nullopt)) {
    lock.unlock();
    // If that fails the leader finds out, and need not wait.
    PutSight(seat_.board, sight->first, sight->second);
    lock.lock();
    state_.status.answered = sight->first;
  }
  ++state_.status.beat;
  const PartStatus status = state_.status;
  lock.unlock();
  const bool counts = seat_.board.Put(StatusName(seat_.index), Pack(status));
  const bool is_gone = !counts && errno == ENOENT;
  failed_beats_ = counts ? 0 : failed_beats_ + 1;
  FollowOrLead(counts, is_last);
  lock.lock();
  state_.is_cut_off = is_gone || failed_beats_ > patience();
}

void Crew::ExchangeOrders() {
  std::unique_lock lock(mutex_);
  const std::optional<Ending> to_order = state_.ending ? std::nullopt : state_.to_order;
  const std::vector<HostKill> to_announce = std::exchange(state_.to_announce, {});
  lock.unlock();

  if (to_order) ranktape::OrderEnd(seat_.board, *to_order);
  const std::optional<Ending> ordered = GetAs<Ending>(seat_.board, kEndNotice);
  for (const HostKill& kill : to_announce) {
    known_kills_.insert(kill.fault);
    seat_.board.Put(KillName(kill.fault), Pack(kill));
  }
  std::vector<HostKill> kills;
  for (uint32_t i = 0; i < recording_.plan.size(); ++i) {
    if (recording_.plan[i].fault.kind != FaultKind::kKillHost || known_kills_.contains(i)) continue;
    const std::optional<HostKill> kill = GetAs<HostKill>(seat_.board, KillName(i));
    if (kill && kill->fault == i && known_kills_.insert(i).second) kills.push_back(*kill);
  }

  lock.lock();
  if (!state_.ending) state_.ending = ordered ? ordered : to_order;
  state_.kills.insert(state_.kills.end(), kills.begin(), kills.end());
}

// `counts`: our own beat has reached the board.
void Crew::FollowOrLead(bool counts, bool is_last) {
  const Noticeboard& board = seat_.board;
  for (; board.Has(LeadName(term_ + 1)); ++term_) silence_ = 0;
  std::unique_lock lock(mutex_);
  if (state_.leads != term_) state_.leads = 0;
  if (state_.leads == 0) {
    lock.unlock();
    const std::optional<Lead> lead = GetLead(board, term_);
    lock.lock();
    const bool is_alive = lead && lead->status.beat != state_.lead.status.beat;
    silence_ = is_alive ? 0 : silence_ + (counts ? 1 : 0);
    state_.heard += is_alive && !lead->status.is_vacant ? 1 : 0;
    if (lead) state_.lead = *lead;
    // An earlier leader thought it over without us.
    if (!state_.status.is_finished) state_.lead.status.is_over = false;
    const bool is_vacant = lead && lead->status.is_vacant && !state_.lead.status.is_over;
    if (is_last || !(term_ == 0 || is_vacant || silence_ > patience())) return;
    lock.unlock();
    if (!board.Claim(LeadName(term_ + 1))) return;
    lock.lock();
    state_.leads = ++term_;
    state_.lead = {.status = {.beat = state_.lead.status.beat, .said = state_.lead.status.said}};
  }
  ++state_.lead.status.beat;
  state_.lead.status.is_vacant = is_last;
  const Lead lead = state_.lead;
  lock.unlock();
  PutLead(board, term_, lead);
}

bool Crew::ClaimVerdict(bool at_end) {
  // Where the board is out of reach, twice is better than never.
  return seat_.board.Claim(VerdictName(kSpeakerNotice, at_end)) || errno != EEXIST;
}

void Crew::Leave(const Pulse& pulse, Recorded& result, const std::function<bool()>& sleep) {
  std::unique_lock lock(mutex_);
  state_.status.pulse = pulse;
  state_.status.is_finished = true;
  state_.status.has_failed = result.exit_code != 0 || result.ending;
  state_.is_urgent = true;
  changed_.notify_all();
  // The beat that is under way may have begun before this.
  const uint64_t first_beat = state_.beats + 2;
  const uint64_t first_heard = state_.heard + 2;
  const uint64_t began = Now();
  uint64_t signalled = kNever;
  uint64_t looked = 0;
  const bool collects = recording_.replay && seat_.index == 0;
  result.speaks = collects;

  for (bool is_done = false; !is_done;) {
    lock.unlock();
    if (sleep() && signalled == kNever) signalled = Now();
    lock.lock();
    if (state_.beats < first_beat || state_.beats == std::exchange(looked, state_.beats)) continue;
    // Its ranks may have failed only because others were ended first.
    if (!result.ending && state_.ending) result.ending = state_.ending;
    if (result.report.empty()) result.report = state_.report;
    const LeadStatus lead = state_.lead.status;
    const bool leads = state_.leads != 0;
    const bool is_watched = !leads && state_.heard >= first_heard && !lead.is_vacant;
    const bool was_ended = state_.ending.has_value();
    const bool at_end = was_ended || (recording_.share.is_elastic && lead.is_over);
    const bool is_cut_off = state_.is_cut_off;
    result.absent_parts = lead.absent;
    result.any_failed = lead.any_failed;
    lock.unlock();

    const uint64_t stayed = Now() - began;
    const bool must_go = signalled != kNever && Now() > signalled + kStayAfterSignal;
    if (is_cut_off) {
      is_done = true;
      result.speaks = collects || !recording_.replay;
    } else if (recording_.replay) {
      is_done = lead.is_over || must_go || (is_watched && !collects);
    } else if (result.exit_code == 0 && !was_ended) {
      is_done = lead.is_over || must_go || is_watched;
      result.speaks = leads && lead.is_over && ClaimVerdict(at_end);
    } else {
      const uint64_t stay = was_ended                ? 2 * seat_.timeout
                            : recording_.end_on_hang ? kStayForProof
                                                     : kStayAfterFailure + 4 * period_;
      // Parts on other disks need their time too.
      const bool is_over =
          lead.is_over && (lead.absent == 0 || was_ended || stayed > kStayAfterFailure);
      if ((is_over && (leads || lead.is_vacant)) || stayed > stay || must_go)
        result.speaks = ClaimVerdict(at_end);
      is_done = result.speaks || must_go || stayed > stay + seat_.timeout ||
                seat_.board.Has(VerdictName(kSpokenNotice, at_end));
    }
    if (result.speaks && !recording_.replay) {
      result.has_spoken = [board = seat_.board, at_end] {
        board.Claim(VerdictName(kSpokenNotice, at_end));
        board.Claim(kSpokenNotice);
      };
    }
    lock.lock();
  }
  lock.unlock();
  Stop();
  if (collects) AwaitDepartures(sleep);
}

// A replay's first part goes on to remove the tape, which would fail under the others' hands.
void Crew::AwaitDepartures(const std::function<bool()>& sleep) {
  std::vector<int> present = ListStatuses(seat_.board);
  for (const uint64_t deadline = Now() + kStayAfterSignal + 4 * period_; Now() < deadline;
       sleep()) {
    std::erase_if(present, [&](int index) {
      return GetAs<PartStatus>(seat_.board, StatusName(index)).value_or(PartStatus{}).has_left;
    });
    if (present.empty()) return;
  }
}

}  // namespace ranktape
