#include "replayer/explore/findings.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace ranktape {
namespace {

bool StoppedAtFault(const Program& program) {
  const std::vector<size_t> faults = program.actions.Find(AnyOf(Act::kFault));
  if (faults.empty() || !program.end.IsGone()) return false;
  const Counts then = program.actions.CountsBefore(faults.back());
  const Counts last = program.actions.CountsBefore(SIZE_MAX);
  return program.end.Failed() && then.calls == last.calls && then.steps == last.steps;
}

const char* EventOf(const Fault& fault) {
  if (fault.kind == FaultKind::kFreeze) return "a rank freezes";
  if (fault.Is(kDeaths)) return "a rank is killed, or exits early";
  if (fault.Is(kCallChanges)) return "one rank makes other calls than its peers";
  if (fault.Is(kCallErrors)) return "CUDA or NCCL fails a call";
  if (fault.Is(kFileFaults)) return "a file fails, and nothing handles that";
  return "memory runs out, and nothing handles that";
}

}  // namespace

Trial TrialOf(const History& history, const Verdict& verdict) {
  const bool is_race = verdict.cause == Cause::kTornRead || verdict.cause == Cause::kFileRace;
  return {
      .outcome = verdict.outcome,
      .cause = verdict.cause,
      .site = std::hash<std::string>()(verdict.site),
      .fired = verdict.AllFaultsFired(),
      .stopped_at_fault = !is_race && std::ranges::any_of(history.job.programs, StoppedAtFault)};
}

Failure* Exploration::Add(const Candidate& candidate, const Trial& trial) {
  if (!trial.fired) return nullptr;
  ++placements;
  if (trial.outcome == Outcome::kOk || trial.outcome == Outcome::kUnknown) {
    ++(trial.outcome == Outcome::kOk ? survived : undecided);
    return nullptr;
  }
  if (candidate.harm) {
    races.try_emplace(candidate.plan[0].text, candidate.harm->cause, candidate.plan[0].fault);
    return &failures.emplace_back(Failure{.candidate = candidate, .trial = trial, .placements = 1});
  }
  if (candidate.is_blunt || (is_live && trial.stopped_at_fault)) {
    Expected& alike = expected[EventOf(candidate.plan[0].fault)];
    if (alike.placements++ == 0) alike.example = candidate.plan[0].text;
    alike.outcomes.insert(trial.outcome);
    return nullptr;
  }
  if (candidate.plan.size() == 1 && candidate.plan[0].fault.HasPath())
    races.try_emplace(candidate.plan[0].text, trial.cause, candidate.plan[0].fault);
  for (Failure& known : failures) {
    if (known.trial.outcome != trial.outcome || known.trial.cause != trial.cause ||
        known.trial.site != trial.site)
      continue;
    ++known.placements;
    return nullptr;
  }
  return &failures.emplace_back(Failure{.candidate = candidate, .trial = trial, .placements = 1});
}

void Exploration::Rank() {
  std::ranges::stable_sort(failures, {}, [](const Failure& failure) {
    const Outcome outcome = failure.trial.outcome;
    return std::tuple(failure.candidate.AssumesReaction(), outcome != Outcome::kCorruption,
                      outcome != Outcome::kHang, failure.assumptions.size());
  });
}

void Exploration::KeepUnprovenHazards(const std::vector<Hazard>& all) {
  for (const Hazard& hazard : all) {
    const auto has_cause = [&](const Failure& failure) {
      return failure.trial.cause == hazard.cause;
    };
    const auto meets_path = [&](const auto& race) {
      const auto& [cause, fault] = race.second;
      return cause == hazard.cause && (fault.Matches(hazard.path.c_str()) ||
                                       std::string_view(fault.path).starts_with(hazard.path + "/"));
    };
    if (hazard.path.empty() ? std::ranges::none_of(failures, has_cause)
                            : std::ranges::none_of(races, meets_path))
      hazards.push_back(hazard);
  }
}

std::string FolderOf(const std::string& parent, const Failure& failure, size_t place) {
  return absl::StrFormat("%s/%02d-%s-%s", parent, place + 1, Name(failure.trial.outcome),
                         Name(failure.trial.cause));
}

}  // namespace ranktape
