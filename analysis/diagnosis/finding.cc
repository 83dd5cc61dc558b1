#include "analysis/diagnosis/finding.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/words.h"
#include "tape/text/text.h"

namespace ranktape {

Finding FindingAt(const Job& job, Position where, Cause cause) {
  const Action action = job.programs[where.program].actions[where.action];
  Finding finding{.cause = cause,
                  .where = where,
                  .site = action.site,
                  .stack = action.stack,
                  .time = action.start};
  if (job.RankOf(where.program) != kNoRank) finding.culprits = {job.RankOf(where.program)};
  return finding;
}

Counts CountsBefore(const Job& job, Position where) {
  return job.programs[where.program].actions.CountsBefore(where.action);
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

std::string FoldRanks(std::vector<Rank> ranks) {
  constexpr size_t kMaxParts = 8;
  constexpr size_t kFirstParts = 3;
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::string all = FormatRanks(ranks);
  const std::vector<std::string> parts = absl::StrSplit(all, ',');
  if (parts.size() <= kMaxParts) return all;
  return absl::StrCat(absl::StrJoin(parts.begin(), parts.begin() + kFirstParts, ","), ",...,",
                      parts.back(), " (", ranks.size(), " in all)");
}

std::string NameRanks(const std::vector<Rank>& ranks) {
  const bool is_one =
      std::adjacent_find(ranks.begin(), ranks.end(), std::not_equal_to()) == ranks.end();
  if (is_one && !ranks.empty() && ranks[0] == kNoRank) return "a rank that the tape does not show";
  return (is_one ? "rank " : "ranks ") + FoldRanks(ranks);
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
