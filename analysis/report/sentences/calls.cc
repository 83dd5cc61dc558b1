// One sentence for each fact of diagnosis/calls/facts.h.

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "analysis/report/sentences/sentences.h"
#include "base/words.h"

namespace ranktape {
namespace {

constexpr size_t kMaxSidesShown = 4;

std::string InStep(std::optional<uint64_t> step) {
  return step ? absl::StrCat("in step ", *step, ", ") : "";
}

std::string AndMoreCalls(size_t count) {
  return count > 1 ? absl::StrCat(", and ", count - 1, " more") : "";
}

std::string Word(const Phrases& say, const fact::CallsDiffer& differ) {
  return "calls that were paired in group " + say.GroupName(differ.group) + " differ";
}

std::string Word(const Phrases& say, const fact::MembersDisagree& disagreement) {
  const auto& sides = disagreement.sides;
  std::string text;
  for (size_t i = 0; i < std::min(sides.size(), kMaxSidesShown); ++i) {
    if (i > 0) text += sides.size() == 2 ? ", but " : "; ";
    text +=
        NameRanks(sides[i].ranks) +
        (sides[i].call == nullptr ? " had already left" : " reached " + say.Call(sides[i].call));
  }
  return text + (sides.size() > kMaxSidesShown ? "; and so on" : "");
}

std::string Word(const Phrases& say, const fact::CallsLeftOut& calls) {
  return InStep(calls.step) + NameRanks(calls.ranks) + " left out " + say.Call(calls.call) +
         AndMoreCalls(calls.count);
}

std::string Word(const Phrases& say, const fact::CallsAdded& calls) {
  return InStep(calls.step) + NameRanks(calls.ranks) + " made an extra " + say.Call(calls.call) +
         AndMoreCalls(calls.count);
}

std::string Word(const Phrases& say, const fact::CallsMadeBySome& calls) {
  return "only " + NameRanks(calls.ranks) + " made " + say.Call(calls.call) +
         AndMoreCalls(calls.count);
}

std::string Word(const Phrases& say, const fact::CallMadeEarly& early) {
  return NameRanks(early.ranks) + " made " + say.Call(early.call) + " earlier than " +
         NameRanks(early.others);
}

std::string Word(const Phrases& say, const fact::KeptUsualCalls& kept) {
  return InStep(kept.step) + say.Who(kept.rank) +
         " kept to its usual calls, while its partner and other ranks" +
         (kept.others_added ? " added " : " left out ") + say.Call(kept.call);
}

std::string Word(const Phrases& say, const fact::CallNeverMatched& call) {
  return NameRanks(call.ranks) + " made a call that the others never made" + say.Inside(call.call);
}

std::string Word(const Phrases& say, const fact::LeftLoopEarly& left) {
  return NameRanks(left.ranks) + " left a loop before the others" + say.Inside(left.call);
}

std::string Word(const Phrases& say, const fact::TookOtherBranch& branch) {
  const std::string who = NameRanks(branch.ranks) + " took another branch and ";
  if (branch.ran_it)
    return who + "ran " + say.Text(branch.site) + ", which " + NameRanks(branch.others) +
           " did not";
  return who + "did not run " + say.Text(branch.site) + ", which " + NameRanks(branch.others) +
         (branch.is_routine ? " and every earlier step ran" : " ran");
}

std::string Word(const Phrases& say, const fact::SkippedBatch& skip) {
  return InStep(skip.step) + NameRanks(skip.ranks) + " skipped a batch, and went back to the top " +
         "of the loop between " + say.Text(skip.last_site) + " and " + say.Text(skip.skipped_site);
}

std::string Word(const Phrases& say, const fact::RaisedBeforeCall& raised) {
  return NameRanks(raised.ranks) + " blocked in a `finally` or `except` block, having failed" +
         say.At(raised.site) + " with " + say.Text(raised.exception);
}

std::string Word(const Phrases&, const fact::SignalHandled& handled) {
  std::string text;
  for (size_t i = 0; i < std::min(handled.steps.size(), kMaxSidesShown); ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "", NameRanks(handled.steps[i].ranks),
                    i > 0 ? "" : " got SIG" + SignalName(handled.signal), " in step ",
                    handled.steps[i].step);
  }
  return text + (handled.others.empty() ? "" : ", and " + NameRanks(handled.others) + " did not");
}

std::string Word(const Phrases& say, const fact::GroupsDiffer& differ) {
  std::string text = "the ranks created different groups under one name" + say.At(differ.site);
  for (size_t i = 0; i < std::min(differ.sides.size(), kMaxSidesShown); ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : ": ", NameRanks(differ.sides[i].ranks), " that of ",
                    say.Text(differ.sides[i].members));
  }
  return text + (differ.sides.size() > kMaxSidesShown ? ", and so on" : "");
}

std::string Word(const Phrases& say, const fact::WrongRanksJoined& joined) {
  return NameRanks(say.job().groups[joined.group].members) +
         " then met in a group that none of them had asked for";
}

std::string Word(const Phrases&, const fact::LeftGroupEarly& left) {
  return NameRanks(left.ranks) + (left.has_exited ? " exited with code 0" : " left the group") +
         " while others still needed " + (left.ranks.size() == 1 ? "it" : "them");
}

std::string Word(const Phrases& say, const fact::ThreadsRaced& race) {
  return "two threads use group " + say.GroupName(race.group) +
         " in no fixed order, and on different ranks a different one came first";
}

std::string Word(const Phrases& say, const fact::FaultChangedCall& fault) {
  const char* verb = fault.kind == FaultKind::kSkipCall    ? " leave out"
                     : fault.kind == FaultKind::kExtraCall ? " repeat"
                     : fault.kind == FaultKind::kSwapCalls ? " put off"
                                                           : " change the size or type of";
  return "a fault made " + say.Who(fault.rank) + verb + " its call" + say.At(fault.site);
}

std::string Word(const Phrases&, const fact::CallsStillPaired&) {
  return "the calls still paired, and their results were wrong";
}

std::string Word(const Phrases&, const fact::FellOutOfStep& shift) {
  return "from then on " + NameRanks(shift.ranks) + (shift.ranks.size() == 1 ? " was" : " were") +
         " out of step with " + NameRanks(shift.peers);
}

std::string Word(const Phrases& say, const fact::WrongCallsPaired& paired) {
  return "from there, calls that were not meant for each other were paired in group " +
         say.GroupName(paired.group);
}

std::string Word(const Phrases&, const fact::SkippedDifferentBatches& skips) {
  return NameRanks(skips.ranks) + " each dropped a batch alone, at different steps";
}

std::string Word(const Phrases&, const fact::BatchesMixed&) {
  return "in between, calls of different batches were paired";
}

std::string Word(const Phrases&, const fact::StepsMixed&) {
  return "calls of different steps were then paired, and their results were wrong";
}

std::string Word(const Phrases& say, const fact::WrongData& data) {
  return "the data of " + say.Text(data.source) + " was wrong";
}

}  // namespace

std::string Sentence(const Phrases& say, const fact::AboutCalls& any) {
  return std::visit([&](const auto& one) { return Word(say, one); }, any);
}

}  // namespace ranktape
