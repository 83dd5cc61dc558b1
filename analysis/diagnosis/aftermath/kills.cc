#include "analysis/diagnosis/aftermath/kills.h"

#include <algorithm>
#include <set>
#include "analysis/diagnosis/aftermath/cutting.h"
#include "analysis/diagnosis/errors/errors.h"

namespace ranktape {
namespace {

// A launcher that ends a job signals all its ranks within this time.
constexpr uint64_t kKilledTogether = kSecond;

// A signal did not end a rank that still runs, or whose history stops before it.
std::vector<uint64_t> SignalsBeforeEnd(const Job& job, std::vector<uint64_t> times) {
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const End& end = job.programs[rank].end;
    if (end.how == End::How::kRunning || end.time < times[rank]) times[rank] = kNever;
  }
  return times;
}

}  // namespace

uint64_t CutKilledRanks(History& history, const std::vector<uint64_t>& first_signals) {
  Job& job = history.job;
  const std::vector<uint64_t> times = SignalsBeforeEnd(job, first_signals);
  uint64_t first = kNever;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (job.programs[rank].end.Failed()) first = std::min(first, times[rank]);
  }
  if (first == kNever) return kNever;
  uint64_t first_failure = kNever;
  bool all_at_once = true;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const End& end = job.programs[rank].end;
    if (end.Failed()) first_failure = std::min(first_failure, end.time);
    if (job.programs[rank].process != 0 && end.time >= first &&
        times[rank] > first + kKilledTogether)
      all_at_once = false;
  }
  // A rank that is killed alone, out of the blue, has died. Later kills follow from that.
  const bool follows_failure = first_failure < first;
  uint64_t began = kNever;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (times[rank] == kNever || !(all_at_once || first_failure < times[rank])) continue;
    CutAt(job.programs[rank], times[rank]);
    began = std::min(began, times[rank]);
  }
  history.ended_by_launcher = began != kNever && (follows_failure || !all_at_once);
  return began;
}

void CutSiblingsOfFailedRanks(History& history) {
  Job& job = history.job;
  std::set<ProcessId> explained;
  std::vector<Rank> unmarked;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Program& program = job.programs[rank];
    if (!program.end.Failed()) continue;
    const std::vector<size_t> faults = program.actions.Find(AnyOf(Act::kFault));
    const bool was_killed = std::any_of(faults.begin(), faults.end(), [&](size_t index) {
      return program.actions.Peek(index).Has(kKills);
    });
    if (was_killed || UnrecoveredError(job, rank)) {
      explained.insert(program.process);
    } else {
      unmarked.push_back(rank);
    }
  }
  for (const Rank rank : unmarked) {
    if (!explained.contains(job.programs[rank].process)) continue;
    job.programs[rank].end = {.how = End::How::kCut, .time = job.programs[rank].end.time};
    history.ended_by_launcher = true;
  }
}

}  // namespace ranktape
