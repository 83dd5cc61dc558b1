#include "replayer/assignment.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/words.h"
#include "replayer/scripting.h"

namespace ranktape {
namespace {

// As many as the recorder tells apart in a process.
constexpr size_t kMostDevices = 64;

using Processes = std::vector<std::vector<size_t>>;

// Why the ranks of one process cannot be put back into its order, or null.
const char* WhyApart(const Job& job, const Replay& replay, const std::vector<size_t>& ranks) {
  if (replay.gpus > 0) return "ranks share GPUs";
  if (ranks.size() > kMostDevices) return "they are so many";
  // The blocking model takes each rank's reaction to be its own, and the diagnosis relies on that.
  const auto is_for_all = [](const PlannedFault& one) {
    return one.fault.Is(kFileFaults | kMemoryFaults | KindsOf(FaultKind::kKill)) &&
           !one.fault.Skips();
  };
  if (!std::ranges::all_of(replay.plan, is_for_all)) return "a fault is to meet one of them alone";
  const End& end = job.programs[ranks[0]].end;
  for (const size_t rank : ranks) {
    const Program& program = job.programs[rank];
    if (program.actions.empty() || program.actions.back().start == 0)
      return "the tape has no order between them";
    if (program.end.how != end.how || program.end.code != end.code) return "they end differently";
    if (program.actions.Any(AnyOf(Act::kSplit))) return "they split a group";
    if (HasGraphCalls(program)) return "they launch graphs";
    if (program.actions.Any(AnyOf(Act::kOmittedCalls, Act::kOmittedSteps)))
      return "a part of their history is left out";
  }
  return nullptr;
}

Processes RanksByWorker(const Job& job, const Replay& replay, std::string& note) {
  Processes recorded;
  std::map<ProcessId, size_t> places;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (replay.IsAbsent(rank)) continue;
    const ProcessId process = job.programs[rank].process;
    const size_t place =
        process == 0 ? recorded.size() : places.try_emplace(process, recorded.size()).first->second;
    recorded.resize(std::max(recorded.size(), place + 1));
    recorded[place].push_back(rank);
  }
  Processes workers;
  for (const std::vector<size_t>& ranks : recorded) {
    const char* why = ranks.size() == 1 ? nullptr
                      : std::ssize(recorded) < replay.share.count
                          ? "there are more tasks than processes"
                          : WhyApart(job, replay, ranks);
    if (why == nullptr) {
      workers.push_back(ranks);
      continue;
    }
    note = absl::StrCat("ranks that shared a process each have their own, since ", why);
    for (const size_t rank : ranks) workers.push_back({rank});
  }
  return workers;
}

}  // namespace

std::vector<int> Assignment::Gpus(const Job& job, int visible, int local_index) const {
  std::vector<int> gpus(job.ranks, -1);
  for (size_t i = 0; i < ranks.size(); ++i)
    gpus[ranks[i]] = static_cast<int>((local_index * most_ranks + i) % std::max(visible, 1));
  return gpus;
}

absl::StatusOr<Assignment> AssignWorkers(const Job& job, const Replay& replay) {
  Assignment assignment;
  const Processes processes = RanksByWorker(job, replay, assignment.note);
  const LaunchInfo& share = replay.share;
  if (share.count > std::max<ptrdiff_t>(std::ssize(processes), 1)) {
    return BadInput(absl::StrCat("the launcher started ", share.count, " tasks, and the tape has ",
                                 Counted(processes.size(), "rank"), " to give them"));
  }
  std::vector<size_t> counts(share.count);
  for (size_t i = 0; i < processes.size(); ++i) {
    const size_t task = i * share.count / processes.size();
    assignment.most_ranks = std::max(assignment.most_ranks, counts[task] += processes[i].size());
    if (task != static_cast<size_t>(share.index)) continue;
    assignment.own.push_back(processes[i]);
    assignment.ranks.insert(assignment.ranks.end(), processes[i].begin(), processes[i].end());
  }
  std::ranges::sort(assignment.ranks);
  for (size_t helper = job.ranks; helper < job.programs.size(); ++helper) {
    const Rank owner = job.programs[helper].owner;
    if (owner == kNoRank ? share.index == 0 : std::ranges::binary_search(assignment.ranks, owner))
      assignment.own.push_back({helper});
  }
  assignment.workers = processes.size() + job.programs.size() - job.ranks;
  return assignment;
}

}  // namespace ranktape
