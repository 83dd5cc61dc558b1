#include "analysis/report/sentences/phrases.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/words.h"
#include "tape/job/sites.h"
#include "tape/text/text.h"

namespace ranktape {
namespace {

std::string AtSite(const Job& job, TextId site) {
  return site == 0 ? "" : " at " + job.texts[site];
}

}  // namespace

std::string FoldRanks(std::vector<Rank> ranks) {
  constexpr size_t kMaxRanges = 8;
  constexpr size_t kFirstRanges = 3;
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::string all = FormatRanks(ranks);
  const std::vector<std::string> ranges = absl::StrSplit(all, ',');
  if (ranges.size() <= kMaxRanges) return all;
  return absl::StrCat(absl::StrJoin(ranges.begin(), ranges.begin() + kFirstRanges, ","), ",...,",
                      ranges.back(), " (", ranks.size(), " in all)");
}

std::string NameRanks(const std::vector<Rank>& ranks) {
  const bool is_one =
      std::adjacent_find(ranks.begin(), ranks.end(), std::not_equal_to()) == ranks.end();
  if (is_one && !ranks.empty() && ranks[0] == kNoRank) return "a rank that the tape does not show";
  return (is_one ? "rank " : "ranks ") + FoldRanks(ranks);
}

std::string DescribeRule(Rule rule) {
  switch (rule) {
    case Rule::kSends:
      return "a send cannot finish before its receiver starts";
    case Rule::kRoots:
      return "a collective with a root waits for all its members";
    case Rule::kFirstUse:
      return "a group's first collective blocks until all members have made theirs";
    case Rule::kDestroy:
      return "the ranks of one host wait for each other to destroy a group";
    case Rule::kOrder:
      return "the collectives of different groups run one after another";
    case Rule::kDeadPeer:
      break;
  }
  return "a call that needs a dead rank gets no error";
}

std::string DescribeAction(const Job& job, const Action& action) {
  const Group& group = job.groups[action.group];
  if (action.act != Act::kCall) {
    const char* verb = action.act == Act::kSplit     ? "the split"
                       : action.act == Act::kDestroy ? "the destroy"
                                                     : "the set-up";
    return absl::StrCat(verb, " of group ", group.name, AtSite(job, action.site));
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
  return text + (action.group == 0 ? "" : " in group " + group.name) + AtSite(job, action.site);
}

std::string Phrases::Who(size_t program) const {
  return history_.ranks_are_nameless ? "a rank" : job_.NameOf(program);
}

std::string Phrases::At(TextId site) const { return AtSite(job_, site); }

std::string Phrases::Inside(const Action* call) const {
  const std::vector<std::string> frames = LibraryFramesOf(Text(call->stack));
  if (frames.size() < 2 || FunctionOf(frames[0]).empty()) return "";
  return ", inside " + std::string(FunctionOf(frames[0])) + "()" + At(call->site);
}

std::string Phrases::LastSeenAt(TextId site) const {
  return site == 0 ? "" : ", last seen" + At(site);
}

std::string Phrases::HowItEnded(size_t program) const {
  const End& end = job_.programs[program].end;
  if (end.how == End::How::kKilled) {
    return end.code == 0 ? "died" : "was killed by SIG" + SignalName(end.code);
  }
  if (end.message != 0) return "failed with " + Text(end.message);
  return absl::StrCat("exited with code ", end.code);
}

}  // namespace ranktape
