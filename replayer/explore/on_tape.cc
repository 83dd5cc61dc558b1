// The search on a tape. The blocking model tries every candidate, and a real replay confirms each
// failure.

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "analysis/report/verdict.h"
#include "model/model.h"
#include "replayer/explore/explore.h"
#include "replayer/explore/pruning.h"
#include "replayer/scenarios/saving.h"
#include "replayer/shrink/shrink.h"
#include "tape/text/text.h"

namespace ranktape {
namespace {

// By default the combinations take at most so many actions of the blocking model: some seconds.
constexpr uint64_t kCombinedWork = 30'000'000;
constexpr size_t kMostCombinations = 500;
// A larger tape is shrunk before it is replayed and saved.
constexpr int kMostRanks = 16;
constexpr uint64_t kMostActions = 200'000;
constexpr const char* kOnlyModelled = "only the model has run it";

// What a process of the pool has to say about one failure.
struct Confirmation {
  char engine[16];
  char doubt[512];
  char unsaved[512];
  bool was_interrupted;
};

template <size_t kSize>
void Store(const std::string& text, char (&to)[kSize]) {
  std::snprintf(to, kSize, "%s", text.c_str());
}

Job WithRules(Job job, const Candidate& candidate) {
  job.transport.waits |= candidate.waits;
  return job;
}

ModelRun RunCandidate(const Job& job, const Candidate& candidate) {
  return candidate.waits != 0 ? RunModel(WithRules(job, candidate), candidate.plan)
                              : RunModel(job, candidate.plan);
}

void Describe(const Job& job, Failure& failure) {
  failure.verdict = VerdictOf(RunCandidate(job, failure.candidate).history);
  const std::vector<std::string> rules = AssumedRules(failure.candidate);
  std::set<std::string> assumed(rules.begin(), rules.end());
  for (const PlannedFault& planned : failure.candidate.plan) {
    if (const std::string reaction = AssumedReaction(planned.fault); !reaction.empty())
      assumed.insert("the program " + reaction);
  }
  failure.assumptions.assign(assumed.begin(), assumed.end());
}

// What is replayed is what is saved.
absl::Status Confirm(const Job& whole, const Failure& failure, std::optional<Engine> engine,
                     const std::string& folder, Confirmation& confirmation) {
  if (engine == Engine::kModel && folder.empty()) return CannotRun(kOnlyModelled);
  const Job source = WithRules(whole, failure.candidate);
  Shrunk kept{.faults = TextsOf(failure.candidate.plan), .verdict = failure.verdict};
  if (source.ranks > kMostRanks || CountActions(source) > kMostActions) {
    if (absl::StatusOr<Shrunk> small = Shrink(source, failure.candidate.plan); small.ok())
      kept = *std::move(small);
  }
  if (kept.tape.empty()) kept.tape = PrintText(source);
  if (!folder.empty())
    Store(MessageOf(SaveScenario(folder, kept.tape, kept.faults, kept.verdict).status()),
          confirmation.unsaved);
  Replay replay{.engine = engine};
  ASSIGN_OR_RETURN(replay.plan, ParsePlan(kept.faults));
  ASSIGN_OR_RETURN(const Job job, ParseText(kept.tape, "the tape's text form"));
  ASSIGN_OR_RETURN(const Verdict found, RunReplay(job, replay));
  if (found.engine == "model") return CannotRun(kOnlyModelled);
  if (found.outcome != kept.verdict.outcome || found.Signature() != kept.verdict.Signature())
    return CannotRun("a replay gave " + Name(found.outcome) + ": " + found.summary);
  Store(found.engine, confirmation.engine);
  return absl::OkStatus();
}

absl::Status ConfirmAll(const Job& job, std::optional<Engine> engine, const SearchOptions& options,
                        std::vector<Failure>& failures) {
  std::vector<std::string> folders(failures.size());
  for (size_t i = 0; i < failures.size() && !options.save.empty(); ++i) {
    folders[i] = FolderOf(options.save, failures[i], i);
    RETURN_IF_ERROR(CheckRoomForScenario(folders[i]));
  }
  // Replays must not share GPUs. Simulated ones spend most of their time waiting for quiet.
  const bool has_gpus = engine.value_or(Engine::kGpu) == Engine::kGpu && CountGpus() > 0;
  bool was_interrupted = false;
  const auto confirm = [&](size_t i) {
    Confirmation confirmation{.was_interrupted = was_interrupted};
    if (was_interrupted) return confirmation;
    const absl::Status status = Confirm(job, failures[i], engine, folders[i], confirmation);
    Store(MessageOf(status), confirmation.doubt);
    confirmation.was_interrupted = was_interrupted = absl::IsCancelled(status);
    return confirmation;
  };
  const auto progress = [&](size_t done) { options.progress("confirming", done, failures.size()); };
  progress(0);
  ASSIGN_OR_RETURN(
      const auto confirmations,
      ParallelMap<Confirmation>(failures.size(), has_gpus ? 1 : CountCores(), confirm, progress));
  for (size_t i = 0; i < failures.size(); ++i) {
    const Confirmation& confirmation = confirmations[i];
    if (confirmation.was_interrupted) return absl::CancelledError("interrupted");
    if (confirmation.unsaved[0] != '\0') return BadInput(confirmation.unsaved);
    failures[i].doubt = confirmation.doubt;
    if (failures[i].doubt.empty()) failures[i].verdict.engine = confirmation.engine;
    failures[i].scenario = folders[i];
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Trial>> TryInModel(const Job& job,
                                              const std::vector<Candidate>& candidates,
                                              const OnProgress& progress) {
  const Job pruned = Pruned(job);
  const auto run = [&](size_t i) {
    const History history = RunCandidate(pruned, candidates[i]).history;
    return TrialOf(history, VerdictOf(history));
  };
  return ParallelMap<Trial>(candidates.size(), CountCores(), run, progress);
}

absl::StatusOr<Exploration> ExploreTape(const Input& input, std::optional<Engine> engine,
                                        const SearchOptions& options) {
  const Job& job = input.history.job;
  Verdict healthy = VerdictOf(RunModel(job, {}).history);
  const auto fails = [&] {
    return healthy.outcome != Outcome::kOk && healthy.outcome != Outcome::kUnknown;
  };
  if (!fails() && input.is_recorded) healthy = VerdictOf(input.history);
  if (fails()) {
    return CannotRun(
        "explore needs a healthy tape, and on this one " + healthy.summary +
        ". `ranktape explain` says more, and `ranktape shrink` makes a scenario of it");
  }

  std::vector<Candidate> candidates = CandidatesOnTape(job, healthy.hazards);
  const size_t budget =
      options.budget.value_or(std::min(kCombinedWork / (CountActions(job) + 1), kMostCombinations));
  for (Candidate& pair : Combinations(job, candidates, budget, options.seed))
    candidates.push_back(std::move(pair));
  const auto progress = [&](size_t done) {
    options.progress("placing faults", done, candidates.size());
  };
  progress(0);
  ASSIGN_OR_RETURN(const std::vector<Trial> trials, TryInModel(job, candidates, progress));

  Exploration found;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (Failure* failure = found.Add(candidates[i], trials[i])) Describe(job, *failure);
  }
  found.Rank();
  found.KeepUnprovenHazards(healthy.hazards);
  const auto allocates = [](const Program& program) {
    return program.actions.Any(AnyOf(Act::kAlloc));
  };
  if (job.ranks > 0 && std::ranges::none_of(job.programs, allocates))
    found.notes.emplace_back(
        "the tape shows no allocations, so none was failed; `explore -- COMMAND` can fail CPU "
        "tensors");
  RETURN_IF_ERROR(ConfirmAll(job, engine, options, found.failures));
  return found;
}

}  // namespace ranktape
