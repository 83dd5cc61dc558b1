#include "analysis/diagnosis/aftermath/absent_ranks.h"

#include <algorithm>
#include <vector>

namespace ranktape {
namespace {

bool WaitsForFirstGroup(const Program& program) {
  const std::vector<size_t> waits = program.actions.Find(AnyOf(Act::kInit, Act::kStoreWait));
  return !waits.empty() && program.actions.Peek(waits[0]).IsOpen();
}

}  // namespace

void MarkAbsentRanks(RecordedRun& run) {
  History& history = run.history;
  Job& job = history.job;
  if ((!history.gave_up && !history.stalled) || history.reenacted || run.lacks_part) return;
  std::vector<Rank> absent;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (job.programs[rank].process == 0) {
      absent.push_back(rank);
    } else if (!WaitsForFirstGroup(job.programs[rank])) {
      return;
    }
  }
  for (const Rank rank : absent) {
    job.programs[rank].end = run.world_made_at;
    job.programs[rank].end.how = End::How::kBusy;
  }
  if (absent.empty() || history.launched == 0 || history.launched > absent[0]) return;
  std::erase_if(history.gaps, [&](const Caveat& gap) {
    return gap.kind == Caveat::Kind::kRanksMaybeOnOtherHost ||
           gap.kind == Caveat::Kind::kRanksNotRecorded;
  });
}

}  // namespace ranktape
