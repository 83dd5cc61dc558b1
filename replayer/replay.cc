#include "replayer/replay.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "analysis/report/diff/comparison.h"
#include "analysis/report/verdict.h"
#include "base/words.h"
#include "replayer/engines.h"
#include "replayer/nccl_twin.h"
#include "replayer/replay_plan.h"
#include "replayer/workers.h"

namespace ranktape {
namespace {

// Time-sliced ranks take long over each call.
constexpr uint64_t kControlDeadline = 120 * kSecond;

bool MustRecord(const Replay& replay) { return !replay.tape.empty() && !replay.tape_is_optional; }

bool HasTimes(const Job& job) {
  return std::ranges::any_of(job.programs, [](const Program& program) {
    return !program.actions.empty() && program.actions.back().start > program.actions[0].start;
  });
}

// All ranks that take part reduce, and pass a message round a ring.
Job ControlJob(const Job& source, const Replay& replay) {
  Job job;
  job.SetRanks(source.ranks);
  std::vector<Rank> ranks = job.groups[0].members;
  std::erase_if(ranks, [&](Rank rank) { return replay.IsAbsent(rank); });
  job.groups.push_back({"control", ranks});
  const int size = static_cast<int>(ranks.size());
  for (int member = 0; member < size; ++member) {
    Actions& actions = job.programs[ranks[member]].actions;
    const auto call = [&](Operation operation, int peer) {
      actions.push_back(
          Action{.act = Act::kCall, .operation = operation, .group = 1, .peer = Member{peer % size}}
              .set_count(1 << 18));
    };
    actions.push_back({.act = Act::kInit, .group = 1});
    call(Operation::kAllReduce, 0);
    actions.push_back({.act = Act::kBatchBegin});
    call(Operation::kSend, member + 1);
    call(Operation::kRecv, member + size - 1);
    actions.push_back({.act = Act::kBatchEnd});
  }
  return job;
}

// NCCL hardly supports ranks that share a GPU. A hang that comes of that must not pass for the
// tape's, so they first show that they can finish: the tape itself, if only its faults hurt it.
absl::Status RunControl(const Job& source, const Replay& replay, Engine engine) {
  Replay control{.gpus = replay.gpus, .sharing = replay.sharing, .absent = replay.absent};
  const bool is_healthy =
      !replay.plan.empty() && VerdictOf(RunModel(source, {}).history).outcome == Outcome::kOk;
  control.deadline_ns = is_healthy ? replay.deadline_ns : kControlDeadline;
  const Job job = is_healthy ? source : ControlJob(source, replay);
  ASSIGN_OR_RETURN(const WorkersRun run, RunWorkers(job, control, engine, RunModel(job, {}), true));
  const Verdict verdict = VerdictOf(run.history);
  if (verdict.outcome == Outcome::kOk) return absl::OkStatus();
  return CannotRun("the ranks cannot share " + Counted(replay.gpus, "GPU") +
                   " here: in a control run with no fault, " + verdict.summary +
                   ". Use more GPUs, fewer --ranks, or --on sim");
}

// From 2.30, NCCL can connect ranks on one GPU as it does over NVLink, which is what most jobs use.
// Any NCCL can use sockets.
absl::StatusOr<Preset> ChooseSharing(const Job& source, Replay replay, Engine engine) {
  const char* no_p2p = std::getenv("NCCL_P2P_DISABLE");
  replay.sharing = no_p2p != nullptr && *no_p2p == '1' ? Preset::kSharedMemory : Preset::kNvlink;
  const absl::Status direct = RunControl(source, replay, engine);
  if (direct.ok()) return replay.sharing;
  if (absl::IsCancelled(direct)) return direct;
  replay.sharing = Preset::kSockets;
  RETURN_IF_ERROR(RunControl(source, replay, engine));
  return replay.sharing;
}

class Replayer {
 public:
  Replayer(const Job& job, const Replay& replay)
      : job_(job),
        replay_(replay),
        model_(RunModel(job, replay.plan)),
        expected_(VerdictOf(model_.history)) {}

  absl::StatusOr<Verdict> Run(Engine engine) const {
    ASSIGN_OR_RETURN(Verdict verdict, Perform(engine));
    if (replay_.share.index != 0) return verdict;
    // The workers are told only sites, and some advice depends on a library's frames.
    if (verdict.Signature() == expected_.Signature() && !expected_.stack.empty()) {
      verdict.stack = expected_.stack;
      if (!expected_.fix.empty()) verdict.fix = expected_.fix;
    }
    for (size_t i = 0; i < replay_.plan.size(); ++i) {
      const std::string reaction = AssumedReaction(replay_.plan[i].fault);
      if (reaction.empty() || !verdict.faults[i].fired) continue;
      verdict.notes.push_back(
          "a tape cannot say how its program would react; this replay assumes that it " + reaction);
    }
    const auto is_absent = [&](Rank rank) { return replay_.IsAbsent(rank); };
    for (Progress& progress : verdict.progress) std::erase_if(progress.ranks, is_absent);
    std::erase_if(verdict.progress, [](const Progress& row) { return row.ranks.empty(); });
    return verdict;
  }

 private:
  absl::StatusOr<Verdict> Perform(Engine engine) const {
    if (engine == Engine::kModel || job_.programs.empty()) return OfModel();
    if (!model_.beyond_workers.empty())
      return FallBack("workers cannot act out " + model_.beyond_workers);
    if (!UsesGloo(job_)) return OfWorkers(job_, model_, engine);
    // Where NCCL's rules would change the result, the workers would show a failure that is not the
    // job's.
    const Job twin = NcclTwin(job_);
    const ModelRun model = RunModel(twin, replay_.plan);
    const Verdict found = VerdictOf(model.history);
    if (found.outcome == expected_.outcome && found.Signature() == expected_.Signature())
      return OfWorkers(twin, model, engine);
    return FallBack("the tape's Gloo calls would act differently on NCCL");
  }

  Verdict OfModel() const {
    Verdict verdict = expected_;
    Comparison fidelity = Compare(job_, model_.history.job);
    fidelity.notes.emplace_back("the model ran it, with no processes, devices or files");
    verdict.fidelity = std::make_shared<Comparison>(std::move(fidelity));
    return verdict;
  }

  // For a tape that the workers would get wrong.
  absl::StatusOr<Verdict> FallBack(const std::string& limit) const {
    if (replay_.engine || MustRecord(replay_)) return CannotRun(limit + ". Use --on model");
    if (replay_.share.index == 0)
      std::fprintf(stderr, "ranktape: %s, so the model runs it\n", limit.c_str());
    return OfModel();
  }

  absl::StatusOr<Verdict> OfWorkers(const Job& acted, const ModelRun& model, Engine engine) const {
    Replay replay = replay_;
    if (replay_.gpus > 0 && replay_.gpus < job_.ranks - std::ranges::count(replay_.absent, true)) {
      ASSIGN_OR_RETURN(replay.sharing, ChooseSharing(acted, replay_, engine));
    }
    const bool is_quiet = replay_.plan.empty() && expected_.outcome == Outcome::kOk;
    ASSIGN_OR_RETURN(const WorkersRun run, RunWorkers(acted, replay, engine, model, is_quiet));
    if (replay_.share.index != 0) return Verdict{};

    Verdict verdict = VerdictOf(run.history);
    Comparison fidelity = Compare(job_, run.history.job, !run.unrolled_graphs);
    std::vector<std::string>& notes = fidelity.notes;
    notes.emplace_back(replay_.is_paced
                           ? "compute kernels are left out; an idle one kept the gaps between calls"
                           : "compute kernels and the time between calls are left out");
    if (&acted != &job_) notes.emplace_back("Gloo's calls were made as NCCL's");
    notes.insert(notes.end(), run.notes.begin(), run.notes.end());
    if (run.aborted > 0)
      notes.emplace_back("the communicators that were left at the end were aborted");
    verdict.fidelity = std::make_shared<Comparison>(std::move(fidelity));
    return verdict;
  }

  const Job& job_;
  const Replay& replay_;
  ModelRun model_;
  Verdict expected_;
};

}  // namespace

absl::StatusOr<Verdict> RunReplay(const Job& job, Replay replay) {
  ASSIGN_OR_RETURN(replay.plan, FitPlan(std::move(replay.plan), job));
  if (replay.is_paced && !HasTimes(job))
    return BadInput("--pace recorded needs a tape with times, and a text tape has none");
  if (replay.engine == Engine::kModel && (replay.is_paced || replay.gpus > 0))
    return BadInput("the model has no clock and no GPUs, so --pace and --gpus do not apply to it");
  if (replay.gpus > 0 && replay.share.count > 1)
    return BadInput("--gpus is for one host; start the replay without a launcher");
  ASSIGN_OR_RETURN(const Engine engine, ChooseEngine(job, replay));
  if (engine == Engine::kModel && MustRecord(replay)) {
    return BadInput("the model runs no processes, and so records no tape for -o");
  }
  return Replayer(job, replay).Run(engine);
}

}  // namespace ranktape
