#include "analysis/diagnosis/errors/unused_parameters.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "analysis/diagnosis/calls/branches.h"
#include "tape/job/exception_messages.h"

namespace ranktape {

void TraceUnusedParameters(const Job& job, Finding& finding) {
  const size_t rank = finding.where.program;
  const Program& program = job.programs[rank];
  const std::vector<size_t> steps = program.actions.Find(AnyOf(Act::kStep));
  if (!job.IsRank(rank) || steps.empty() ||
      !MessageIs(job.texts[program.end.message], MessageKind::kUnfinishedReduction))
    return;
  Rank peer = 0;
  while (peer < job.ranks && std::ranges::count(finding.culprits, peer) > 0) ++peer;
  if (peer == job.ranks) return;
  const Actions& theirs = job.programs[peer].actions;
  const std::vector<size_t> their_steps = theirs.Find(AnyOf(Act::kStep));
  const Position usual{static_cast<size_t>(peer), their_steps.size() >= steps.size()
                                                      ? their_steps[steps.size() - 1]
                                                      : theirs.size()};
  const Position own{rank, steps.back()};
  const std::optional<Branch> branch = FindBranch(job, own, {&usual, 1});
  if (!branch || branch->odd_ran_it) return;
  finding.basis = Basis::kInferred;
  finding.where = own;
  finding.site = branch->line->site;
  finding.stack = branch->line->stack;
  finding.chain.insert(
      finding.chain.begin(),
      fact::TookOtherBranch{finding.culprits, {peer}, finding.site, false, branch->is_routine});
}

}  // namespace ranktape
