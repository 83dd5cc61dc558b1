#include "recorder/supervisor/cluster/leader.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_join.h"
#include "analysis/input.h"
#include "base/words.h"

namespace ranktape {
namespace {

// A job can be over in one task before a launcher has started the next.
constexpr uint64_t kTimeToCome = 3 * kSecond;
// A failed part stays a little, and only then does its launcher learn of it and end the others.
constexpr uint64_t kTimeForLauncher = 8 * kSecond;
constexpr size_t kMaxSilentHostsNamed = 8;

class Leader final : public Lookout {
 public:
  Leader(Crew& crew, uint64_t term, uint64_t joined)
      : crew_(crew), board_(crew.seat().board), term_(term), joined_(joined) {}

  // Returns when the term is over.
  void Run() {
    Vigil vigil(crew_.recording(), crew_.lead_status().said);
    while (ReadStatuses()) {
      if (is_over_ || crew_.is_ending()) continue;
      const std::optional<Sentence> sentence = vigil.Check(*this);
      crew_.Publish([&](Lead& lead) { lead.status.said = vigil.said(); });
      if (sentence) crew_.Condemn(*sentence);
    }
  }

  Pulse Feel() override {
    Pulse sum;
    for (const auto& [index, part] : parts_) sum.Add(PulseOf(part));
    return sum;
  }

  std::optional<Pulse> FeelAfresh() override {
    return Ask({}) ? std::optional(Feel()) : std::nullopt;
  }

  std::optional<Sight> Look(const std::vector<ProcessId>& stalled) override {
    const uint64_t asked = Now();
    if (!Ask({.wants_sight = true, .stalled = stalled})) return std::nullopt;
    Sight sight;
    sight.waited = Now() - asked;
    std::vector<PartSoFar> windows;
    for (const auto& [index, part] : parts_) {
      if (part.IsFinished()) {
        windows.push_back({.header = {.part = {.index = static_cast<uint32_t>(index)}},
                           .folder = crew_.seat().tape + "/" + part.status.folder});
      }
      if (part.IsFinished() || part.is_silent) {
        sight.pulse.Add(PulseOf(part));
        continue;
      }
      std::optional<PartSight> answer = GetSight(board_, round_, index);
      if (!answer) return std::nullopt;
      sight.pulse.Add(answer->sighting.pulse);
      sight.alive.merge(answer->sighting.alive);
      sight.stacks.merge(answer->sighting.stacks);
      windows.push_back({std::move(answer->header), std::move(answer->window)});
    }
    absl::StatusOr<RecordedRun> run = LoadWindows(std::move(windows));
    if (!run.ok()) return std::nullopt;
    sight.history = HistoryOf(*std::move(run));
    return sight;
  }

 private:
  struct Member {
    PartStatus status;
    uint64_t heard_at = 0;  // Our own beat, when its status last changed.
    uint64_t finished = 0;  // When we learnt of that.
    bool is_silent = false;

    bool IsFinished() const { return finished != 0; }
  };

  // Its durations are as it measured them. They go on growing only once nothing can happen there.
  Pulse PulseOf(const Member& part) const {
    if (part.is_silent) return {.lacks_host = true};
    const Pulse& pulse = part.status.pulse;
    if (!part.IsFinished()) return part.status.beat == 0 ? Pulse{.is_blind = true} : pulse;
    const auto aged = [&](uint64_t time) {
      return time == kNever ? time : time + (Now() - part.finished);
    };
    return {.changes = pulse.changes + 1,
            .moves = pulse.moves,
            .quiet = aged(pulse.quiet),
            .since_gone = aged(pulse.since_gone),
            .declared = pulse.declared,
            .is_blind = part.status.has_failed && !crew_.recording().end_on_hang &&
                        aged(0) < kTimeForLauncher};
  }

  // Returns once every part has answered, finished or fallen silent.
  bool Ask(Round round) {
    round.number = round_ = (term_ << 32) + ++rounds_;
    crew_.Publish([&](Lead& lead) { lead.round = round; });
    const auto is_awaited = [&](const auto& entry) {
      const Member& part = entry.second;
      return !part.IsFinished() && !part.is_silent && part.status.answered != round_;
    };
    bool leads = true;
    while (leads && std::ranges::any_of(parts_, is_awaited))
      leads = ReadStatuses() && !crew_.is_ending();
    crew_.Publish([&](Lead& lead) { lead.round = {}; });
    return leads;
  }

  // Waits for a beat first. Returns whether we still lead.
  bool ReadStatuses() {
    if (crew_.AwaitBeat() != term_) return false;
    const Share& share = crew_.recording().share;
    const auto own = GetAs<PartStatus>(board_, StatusName(crew_.seat().index));
    if (own) beats_ += std::exchange(own_beat_, own->beat) != own->beat ? 1 : 0;
    // What was last read from a board that is gone would never change.
    if (!own && !board_.Has(StatusName(crew_.seat().index))) return false;
    if (share.is_elastic || std::ssize(parts_) < share.count) {
      for (const int index : ListStatuses(board_))
        parts_.try_emplace(index, Member{.heard_at = beats_});
    }
    std::set<std::string> fell_silent;
    for (auto entry = parts_.begin(); entry != parts_.end();) {
      const bool is_there = ReadStatus(entry->first, entry->second, fell_silent);
      entry = is_there ? std::next(entry) : parts_.erase(entry);
    }
    if (!fell_silent.empty()) ReportSilence(fell_silent);

    const int absent = std::max(share.count - static_cast<int>(parts_.size()), 0);
    const uint64_t time_to_come = crew_.recording().replay ? crew_.seat().timeout : kTimeToCome;
    bool any_failed = false;
    is_over_ = absent == 0 || Now() > joined_ + time_to_come;
    for (const auto& [index, part] : parts_) {
      is_over_ = is_over_ && (part.IsFinished() || part.is_silent);
      any_failed = any_failed || part.status.has_failed || part.is_silent;
    }
    crew_.Publish([&](Lead& lead) {
      lead.status.is_over = is_over_;
      lead.status.any_failed = any_failed;
      lead.status.absent = absent;
    });
    return true;
  }

  // Returns false if it has given up its seat, having run nothing.
  bool ReadStatus(int index, Member& part, std::set<std::string>& fell_silent) {
    if (part.IsFinished()) return true;
    const std::optional<PartStatus> status = GetAs<PartStatus>(board_, StatusName(index));
    if (!status && part.status.beat == 0 && !board_.Has(StatusName(index))) return false;
    if (status && status->beat != part.status.beat) {
      part.status = *status;
      part.status.host[sizeof part.status.host - 1] = '\0';
      part.status.folder[sizeof part.status.folder - 1] = '\0';
      part.heard_at = beats_;
      if (status->is_finished) part.finished = Now();
    }
    const bool is_silent = beats_ - part.heard_at > crew_.patience();
    if (is_silent && !part.is_silent)
      fell_silent.insert(part.status.beat == 0 ? "a host" : part.status.host);
    part.is_silent = is_silent;
    return true;
  }

  void ReportSilence(const std::set<std::string>& hosts) const {
    std::vector<std::string> names(hosts.begin(), hosts.end());
    if (names.size() > kMaxSilentHostsNamed) {
      names.resize(kMaxSilentHostsNamed);
      names.emplace_back("others");
    }
    std::fprintf(stderr,
                 "\nranktape: nothing has come from %s for %g s. The host is lost, or its file "
                 "system is slow. Until it answers, no hang can be proved.\n",
                 Printable(absl::StrJoin(names, ", ")).c_str(),
                 static_cast<double>(crew_.seat().timeout) / kSecond);
  }

  Crew& crew_;
  const Noticeboard& board_;
  const uint64_t term_;
  const uint64_t joined_;
  std::map<int, Member> parts_;  // By index.
  uint64_t own_beat_ = 0;
  uint64_t beats_ = 0;  // Of our own that we have read back.
  uint64_t rounds_ = 0;
  uint64_t round_ = 0;
  bool is_over_ = false;
};

}  // namespace

void LeadWhenChosen(Crew& crew) {
  const uint64_t joined = Now();
  while (!crew.stops()) {
    if (const uint64_t term = crew.AwaitBeat(); term != 0) Leader(crew, term, joined).Run();
  }
}

}  // namespace ranktape
