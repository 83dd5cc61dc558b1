#include "analysis/diagnosis/finding.h"

namespace ranktape {

Finding FindingAt(const Job& job, Position where, Cause cause, Basis basis) {
  const Action action = job.programs[where.program].actions[where.action];
  Finding finding{.cause = cause,
                  .basis = basis,
                  .where = where,
                  .site = action.site,
                  .stack = action.stack,
                  .time = action.start};
  if (job.RankOf(where.program) != kNoRank) finding.culprits = {job.RankOf(where.program)};
  return finding;
}

Finding FindingAtEnd(const Job& job, size_t index, Cause cause, Basis basis) {
  const Program& program = job.programs[index];
  Finding finding{.cause = cause,
                  .basis = basis,
                  .where = {index, program.actions.size()},
                  .site = program.end.site,
                  .stack = program.end.stack,
                  .time = program.end.time};
  if (job.RankOf(index) != kNoRank) finding.culprits = {job.RankOf(index)};
  for (size_t i = program.actions.size(); i-- > 0 && finding.site == 0;) {
    // A stream notices wrong data at any time, so that says nothing of where the program was.
    if (program.actions.Peek(i).act == Act::kBadData) continue;
    finding.site = program.actions.Peek(i).site;
    finding.stack = program.actions.Peek(i).stack;
  }
  return finding;
}

std::vector<Rank> RanksWithoutEnd(const Job& job) {
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (!job.programs[rank].end.IsGone()) ranks.push_back(rank);
  }
  return ranks;
}

bool HasFailed(const Job& job) {
  for (size_t p = 0; p < job.programs.size(); ++p) {
    if ((job.IsRank(p) || job.programs[p].is_command) && job.programs[p].end.Failed()) return true;
  }
  return false;
}

}  // namespace ranktape
