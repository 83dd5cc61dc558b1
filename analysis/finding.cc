#include "analysis/finding.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tape/text.h"
#include "tape/words.h"

namespace ranktape {

Finding FindingAt(const Job& job, Position where, Cause cause) {
  const Action& action = job.programs[where.program].actions[where.action];
  Finding finding{.cause = cause,
                  .where = where,
                  .site = action.site,
                  .stack = action.stack,
                  .time = action.start};
  if (job.RankOf(where.program) != kNoRank) finding.culprits = {job.RankOf(where.program)};
  return finding;
}

Counts CountsBefore(const Job& job, Position where) {
  const std::vector<Action>& actions = job.programs[where.program].actions;
  Counts counts;
  for (size_t i = 0; i < std::min(where.action, actions.size()); ++i) {
    counts.steps += actions[i].act == Act::kStep ? 1 : 0;
    counts.calls += actions[i].CountsAsCall() ? 1 : 0;
    if (actions[i].act == Act::kOmittedSteps) counts.steps += actions[i].amount;
    if (actions[i].act == Act::kOmittedCalls) counts.calls += actions[i].amount;
  }
  return counts;
}

std::string NameRanks(std::vector<Rank> ranks) {
  std::sort(ranks.begin(), ranks.end());
  if (ranks == std::vector{kNoRank}) return "a rank that the tape does not show";
  return (ranks.size() == 1 ? "rank " : "ranks ") + FormatRanks(ranks);
}

std::string At(const Job& job, TextId site) { return site == 0 ? "" : " at " + job.texts[site]; }

std::string DescribeAction(const Job& job, const Action& action) {
  const Group& group = job.groups[action.group];
  if (action.act != Act::kCall) {
    const char* verb = action.act == Act::kSplit ? "the split" : "the set-up";
    return absl::StrCat(verb, " of group ", group.name, At(job, action.site));
  }
  std::string text = DescribeCall(job, action);
  const OperationInfo& info = Info(action.operation);
  if (info.reduces && action.reduction != Reduction::kSum) {
    text += " (" + std::string(Name(action.reduction)) + ")";
  }
  if (info.peer != Peer::kNone) {
    text += info.peer == Peer::kRoot               ? " with root "
            : action.operation == Operation::kSend ? " to rank "
                                                   : " from rank ";
    text += FormatRanks({group.members[Index(action.peer)]});
  }
  return text + (action.group == 0 ? "" : " in group " + group.name) + At(job, action.site);
}

}  // namespace ranktape
