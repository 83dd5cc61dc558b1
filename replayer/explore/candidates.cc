#include "replayer/explore/candidates.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "analysis/report/sentences/phrases.h"
#include "base/words.h"
#include "replayer/explore/places.h"

namespace ranktape {
namespace {

// In actions of the tape times places. Beyond it, a blunt kind is tried at fewer of them.
constexpr uint64_t kBluntWork = 20'000'000;
// A tape of Gloo's has no tensors, so their sizes are guessed.
constexpr const char* kTensorSizes[] = {"1MiB", "64KiB", "4KiB", "0"};

std::string PathKey(const std::string& path) { return " path=" + Quote(GlobFor(path)); }

class Lister {
 public:
  explicit Lister(const Job& job) : job_(job), places_(ListPlaces(job)) {}

  std::vector<Candidate> OnTape(const std::vector<Hazard>& hazards) && {
    for (const Hazard& hazard : hazards) BringAbout(hazard);
    uint64_t actions = 1;
    for (const Program& program : job_.programs) actions += program.actions.size();
    // Held tensors take nothing from the device, since their cache's segments are on the tape.
    const bool fills_device =
        job_.capacity != 0 && std::ranges::any_of(places_, [&](const Place& place) {
          return ActionAt(place).act == Act::kAlloc && !ActionAt(place).Has(kTensor);
        });
    std::map<Act, uint64_t> tried;
    for (const Place& place : places_) {
      const Action& action = ActionAt(place);
      if (action.act == Act::kAlloc && job_.IsRank(place.program)) {
        Add("oom" + Position(place) + " then=skip-step");
        if (fills_device) Add("oom" + Position(place) + " then=skip-and-hold");
      }
      if (tried[action.act]++ > kBluntWork / actions / 10) continue;
      for (const std::string& kind : ErrorsAt(place)) Add(kind + Position(place), true);
      if (action.act == Act::kOpen && action.mode != OpenMode::kRead)
        Add("kill when=inside" + Position(place), true);
      if (action.act != Act::kCall) continue;
      for (const char* kind : {"kill", "kill when=inside", "freeze", "exit", "skip-call",
                               "extra-call", "swap-calls", "change-call"})
        Add(kind + Position(place), true);
    }
    return std::move(list_);
  }

  std::vector<Candidate> Live(const std::vector<Hazard>& hazards) && {
    for (const Hazard& hazard : hazards) {
      if (hazard.cause != Cause::kMismatch) BringAbout(hazard);
    }
    // A handler belongs to a line, whichever rank or step gets there. It is worst to skip what has
    // calls ahead of it, and calls are seldom handled at all.
    std::vector<Place> places = places_;
    const auto urgency = [&](const Place& place) {
      const Act act = ActionAt(place).act;
      return std::tuple(act == Act::kCall || act == Act::kInit,
                        place.phase == Phase::kFirstStep || place.phase == Phase::kAfterSteps,
                        !place.precedes_call);
    };
    std::ranges::stable_sort(places, {}, urgency);
    const auto allocates = [&](const Place& place) { return ActionAt(place).act == Act::kAlloc; };
    if (job_.ranks > 0 && job_.groups[0].is_gloo && std::ranges::none_of(places, allocates)) {
      const Rank rank = job_.ranks > 1 ? 1 : 0;
      const uint64_t step = job_.programs[rank].actions.CountsBefore(SIZE_MAX).steps / 2;
      for (const char* size : kTensorSizes)
        Add(absl::StrCat("oom rank=", rank, " step=", step, " min=", size));
    }
    std::set<std::tuple<std::string, TextId, bool>> lines;
    for (const Place& place : places) {
      const Action& action = ActionAt(place);
      const bool is_call = action.act == Act::kCall || action.act == Act::kInit;
      for (const std::string& kind : ErrorsAt(place)) {
        if (lines.emplace(kind, is_call ? 0 : action.site, allocates(place) && place.follows_call)
                .second)
          Add(kind + Position(place));
      }
    }
    return std::move(list_);
  }

 private:
  const Action& ActionAt(const Place& place) const {
    return job_.programs[place.program].actions.Peek(place.index);
  }

  std::vector<std::string> ErrorsAt(const Place& place) const {
    const Action& action = ActionAt(place);
    if (action.act == Act::kOpen)
      return {action.mode == OpenMode::kRead ? "io-error on=read" : "disk-full"};
    if (!job_.IsRank(place.program)) return {};
    if (action.act == Act::kAlloc) return {"oom"};
    if (job_.groups[action.group].is_gloo) return {};
    if (action.act == Act::kInit) return {"init-oom"};
    return {"nccl-error", "cuda-error"};
  }

  std::string Position(const Place& place) const {
    const Action& action = ActionAt(place);
    const Rank rank = job_.RankOf(place.program);
    std::string text = rank == kNoRank ? "" : absl::StrCat(" rank=", rank);
    if (action.act == Act::kCall) return absl::StrCat(text, " call=", place.before.calls);
    if (action.act == Act::kInit) return absl::StrCat(text, " nth=", place.nth);
    absl::StrAppend(&text, " step=", place.before.steps);
    if (action.act == Act::kOpen) return text + PathKey(job_.texts[action.path()]);
    if (place.follows_call) absl::StrAppend(&text, " call=", place.before.calls);
    return action.site != 0 ? text + " site=" + Quote(job_.texts[action.site])
                            : absl::StrCat(text, " min=", action.bytes());
  }

  // What cannot be written as a fault, such as a very long path, is left out.
  void Add(const std::string& text, bool is_blunt = false) {
    absl::StatusOr<PlannedFault> planned = ParseFault(text);
    if (!planned.ok()) return;
    planned->text = PrintFault(planned->fault);
    if (known_.insert(planned->text).second)
      list_.push_back({.plan = {*planned}, .is_blunt = is_blunt});
  }

  template <typename Visit>
  void ForEachAction(Acts acts, Visit visit) const {
    for (size_t p = 0; p < job_.programs.size(); ++p) {
      for (const size_t index : job_.programs[p].actions.Find(acts))
        visit(p, index, job_.programs[p].actions.Peek(index));
    }
  }

  // A race is tried only where the tape shows both sides, and nothing that orders them.
  void BringAbout(const Hazard& hazard) {
    if (hazard.cause == Cause::kDeadlock) list_.push_back({.waits = hazard.waits});
    if (hazard.cause == Cause::kTornRead) hazard.needs_kill ? KillInSave(hazard) : TearRead(hazard);
    if (hazard.cause == Cause::kFileRace) RemoveEarly(hazard);
    if (hazard.cause == Cause::kMismatch) SwapThreads(hazard);
  }

  void KillInSave(const Hazard& hazard) {
    const size_t count = list_.size();
    Add("kill nth=1 when=inside" + PathKey(hazard.path));
    if (list_.size() > count) list_.back().harm = hazard;
  }

  void TearRead(const Hazard& hazard) {
    uint64_t own = 0;
    uint64_t others = 0;
    ForEachAction(AnyOf(Act::kOpen), [&](size_t, size_t, const Action& open) {
      if (open.mode != OpenMode::kRead && job_.texts[open.path()] == hazard.path)
        ++(job_.texts[open.site] == hazard.site ? own : others);
    });
    // A reader may stay away until the first write is done.
    Add(absl::StrCat("read-during-write", PathKey(hazard.path), own > 1 ? " nth=1" : "",
                     others > 0 && !hazard.site.empty() ? " site=" + Quote(hazard.site) : ""));
  }

  void RemoveEarly(const Hazard& hazard) {
    std::set<size_t> removers;
    ForEachAction(AnyOf(Act::kRemove, Act::kRename), [&](size_t p, size_t, const Action& change) {
      if (job_.texts[change.path()] == hazard.path && job_.texts[change.site] == hazard.site)
        removers.insert(p);
    });
    std::set<TextId> sites;
    ForEachAction(AnyOf(Act::kOpen), [&](size_t p, size_t, const Action& open) {
      const std::string& path = job_.texts[open.path()];
      if (open.mode != OpenMode::kRead || open.Failed() || removers.size() == removers.count(p) ||
          (path != hazard.path && !path.starts_with(hazard.path + "/")) ||
          !sites.insert(open.site).second)
        return;
      Add(absl::StrCat("remove-before-open",
                       job_.RankOf(p) == kNoRank ? "" : absl::StrCat(" rank=", job_.RankOf(p)),
                       PathKey(path),
                       open.site == 0 ? "" : " site=" + Quote(job_.texts[open.site])));
    });
  }

  void SwapThreads(const Hazard& hazard) {
    std::set<std::pair<TextId, TextId>> pairs;
    std::pair<size_t, const Action*> previous = {SIZE_MAX, nullptr};
    ForEachAction(AnyOf(Act::kCall), [&](size_t p, size_t index, const Action& call) {
      if (!call.CountsAsCall()) return;
      const auto [program, first] = std::exchange(previous, {p, &call});
      if (program != p || first->thread == call.thread || first->group != call.group ||
          (job_.texts[first->site] != hazard.site && job_.texts[call.site] != hazard.site) ||
          !pairs.emplace(first->site, call.site).second)
        return;
      Add(absl::StrCat("swap-calls rank=", p,
                       " call=", job_.programs[p].actions.CountsBefore(index).calls - 1));
    });
  }

  const Job& job_;
  const std::vector<Place> places_;
  std::set<std::string> known_;
  std::vector<Candidate> list_;
};

}  // namespace

std::vector<std::string> AssumedRules(const Candidate& candidate) {
  std::vector<std::string> clauses;
  for (size_t rule = 0; rule < kRuleNames.size(); ++rule) {
    if ((candidate.waits & SetOf(rule)) != 0)
      clauses.push_back(DescribeRule(static_cast<Rule>(rule)));
  }
  return clauses;
}

std::vector<Candidate> CandidatesOnTape(const Job& job, const std::vector<Hazard>& hazards) {
  return Lister(job).OnTape(hazards);
}

std::vector<Candidate> CandidatesLive(const Job& job, const std::vector<Hazard>& hazards) {
  return Lister(job).Live(hazards);
}

std::vector<Candidate> Combinations(const Job& job, const std::vector<Candidate>& singles,
                                    size_t count, uint64_t seed) {
  std::vector<const Candidate*> usable;
  for (const Candidate& single : singles) {
    // A swap of threads fails by itself, and twice over would look like another failure.
    const bool swaps = !single.plan.empty() && single.plan[0].fault.Is(kCallChanges);
    if (!single.is_blunt && !swaps && !single.harm) usable.push_back(&single);
  }
  // A rank that skips its set-up gets no further, and so leaves no room for a second fault. DDP
  // still sets up in its second step.
  const auto is_in_set_up = [](const Candidate* picked) {
    return !picked->plan.empty() && picked->plan[0].fault.Is(kMemoryFaults) &&
           picked->plan[0].fault.step <= 1;
  };
  if (!std::ranges::all_of(usable, is_in_set_up)) std::erase_if(usable, is_in_set_up);
  // The engine's numbers are the same everywhere, and those of the standard distributions are not.
  std::mt19937_64 random(seed);
  std::set<std::string> known;
  std::vector<Candidate> list;
  for (size_t tries = 0;
       !usable.empty() && job.ranks > 1 && list.size() < count && tries / 4 < count; ++tries) {
    Candidate pair;
    // Half of them split the ranks between the two faults, so that each rank meets one.
    const int border = random() % 2 == 0 ? 1 + static_cast<int>(random() % (job.ranks - 1)) : 0;
    const Candidate* picked = nullptr;
    std::string text;
    for (const bool is_second : {false, true}) {
      if (!is_second || random() % 2 == 0) picked = usable[random() % usable.size()];
      pair.waits |= picked->waits;
      if (picked->plan.empty()) continue;
      Fault fault = picked->plan[0].fault;
      if (fault.Is(kMemoryFaults)) {
        fault.SetRank(static_cast<int>(random() % job.ranks));
        const uint64_t steps =
            job.programs[fault.ranges[0][0]].actions.CountsBefore(SIZE_MAX).steps;
        // What comes before the loop or after it is at no other step.
        if (!fault.has_call && fault.step > 1 && fault.step < steps)
          fault.step = 2 + random() % (steps - 2);
        if (border != 0) fault.ranges[0][0] = is_second ? border : 0;
        if (border != 0) fault.ranges[0][1] = is_second ? job.ranks - 1 : border - 1;
      }
      pair.plan.push_back({PrintFault(fault), fault});
      text += pair.plan.back().text + "\n";
    }
    const bool repeats = pair.plan.size() == 2 && pair.plan[0].text == pair.plan[1].text;
    if (!pair.plan.empty() && !repeats && known.insert(text).second)
      list.push_back(std::move(pair));
  }
  return list;
}

}  // namespace ranktape
