#include "replayer/fitting/fitting.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "analysis/report/verdict.h"
#include "base/words.h"
#include "model/model.h"
#include "replayer/replay_plan.h"

namespace ranktape {
namespace {

absl::StatusOr<std::pair<uint64_t, uint64_t>> ParseWindow(const std::string& text) {
  const std::vector<std::string> ends = absl::StrSplit(text, '-');
  uint64_t first = 0;
  uint64_t last = kMaxBytes;
  if (ends.size() <= 2 && absl::SimpleAtoi(ends[0], &first) &&
      ((ends.size() == 2 && ends[1].empty()) || absl::SimpleAtoi(ends.back(), &last)) &&
      first <= last && last <= kMaxBytes)
    return std::pair(first, last);
  return BadInput("--steps: expected a window such as 100-110, 7 or 100-, not " + Quote(text));
}

absl::StatusOr<double> ParseFactor(const std::string& text) {
  const std::vector<std::string> terms = absl::StrSplit(text, '/');
  double above = 0;
  double below = 1;
  if (terms.size() <= 2 && absl::SimpleAtod(terms[0], &above) &&
      (terms.size() == 1 || absl::SimpleAtod(terms[1], &below)) && above / below > 0 &&
      above / below <= 1)
    return above / below;
  return BadInput("--scale: expected a factor above 0 and up to 1, such as 1/64 or 0.1, not " +
                  Quote(text));
}

absl::StatusOr<std::vector<bool>> ParseAbsent(const std::string& text, int ranks) {
  const absl::StatusOr<std::vector<RankRange>> ranges = ParseRanks(text);
  if (!ranges.ok()) return BadInput("--ranks: " + MessageOf(ranges.status()));
  std::vector<bool> absent(ranks, true);
  for (const auto& [first, last] : *ranges) {
    if (last >= ranks) {
      return BadInput(absl::StrCat("--ranks: there is no rank ", last, "; the tape has ",
                                   Counted(ranks, "rank")));
    }
    std::fill(absent.begin() + first, absent.begin() + last + 1, false);
  }
  return absent;
}

bool OmitsCall(const Actions& actions, uint64_t call) {
  return std::ranges::any_of(actions.Find(AnyOf(Act::kOmittedCalls)), [&](size_t index) {
    const uint64_t before = actions.CountsBefore(index).calls;
    return before <= call && call < before + actions.Peek(index).omitted();
  });
}

// Such a fault would fire at its next chance, and so test something else.
absl::Status CheckPositions(const Fitted& fitted, uint64_t first_step) {
  for (const auto& [text, fault, command] : fitted.plan) {
    bool is_left_out = fault.step > 0 && fault.step < first_step;
    for (Rank rank = 0; rank < fitted.job.ranks && fault.has_call && !is_left_out; ++rank)
      is_left_out = fault.Names(rank) && OmitsCall(fitted.job.programs[rank].actions, fault.call);
    if (is_left_out)
      return BadInput("--steps or --ranks leaves out the position of the fault " + Quote(text));
  }
  return absl::OkStatus();
}

Verdict Predict(const Job& job, const Plan& plan) { return VerdictOf(RunModel(job, plan).history); }

bool IsAlike(const Verdict& a, const Verdict& b) {
  return a.outcome == b.outcome && a.Signature() == b.Signature();
}

// A reduced job may lack the whole job's failure, or some culprits, but must not fail in a new way.
absl::Status CheckReduced(const Verdict& whole, Fitted& fitted, const char* flag,
                          const char* advice) {
  const Verdict reduced = Predict(fitted.job, {});
  if (IsAlike(whole, reduced)) return absl::OkStatus();
  std::vector<Rank> culprits = whole.culprits;
  std::erase_if(culprits, [&](Rank rank) { return !fitted.absent.empty() && fitted.absent[rank]; });
  const bool is_same_failure = reduced.cause == whole.cause && whole.outcome != Outcome::kOk &&
                               (reduced.culprits == culprits || reduced.culprits.empty());
  if (!is_same_failure && reduced.outcome != Outcome::kOk && reduced.outcome != Outcome::kUnknown) {
    return CannotRun(absl::StrCat(flag, " would make a failure that the tape does not have (",
                                  reduced.summary, "). ", advice));
  }
  if (whole.outcome != Outcome::kOk && whole.outcome != Outcome::kUnknown)
    fitted.notes.push_back("the whole tape has another verdict: " + whole.summary);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Fitted> FitJob(const Job& job, const Plan& plan, const Fit& fit) {
  Fitted fitted{job};
  ASSIGN_OR_RETURN(fitted.plan, FitPlan(plan, job));
  if (!fit.steps.empty()) {
    ASSIGN_OR_RETURN(const auto window, ParseWindow(fit.steps));
    const Verdict whole = Predict(job, {});
    RETURN_IF_ERROR(KeepSteps(fitted.job, window.first, window.second));
    RETURN_IF_ERROR(CheckPositions(fitted, window.first));
    fitted.notes.push_back("only steps " + fit.steps +
                           " ran, with the groups, memory and open files that they began with");
    RETURN_IF_ERROR(CheckReduced(whole, fitted, "--steps",
                                 "The ranks' calls do not line up at the window's ends; widen it"));
  }
  if (!fit.ranks.empty()) {
    ASSIGN_OR_RETURN(fitted.absent, ParseAbsent(fit.ranks, job.ranks));
    const Verdict whole = Predict(fitted.job, {});
    RETURN_IF_ERROR(KeepOnlyRanks(fitted));
    RETURN_IF_ERROR(CheckPositions(fitted, 0));
    fitted.notes.push_back("only ranks " + fit.ranks +
                           " ran, in smaller groups and without their messages to the others");
    RETURN_IF_ERROR(
        CheckReduced(whole, fitted, "--ranks", "Keep more ranks, the culprits among them"));
  }
  if (!fit.scale.empty()) {
    ASSIGN_OR_RETURN(const double factor, ParseFactor(fit.scale));
    const Verdict whole = Predict(fitted.job, fitted.plan);
    Scale(fitted, factor);
    fitted.notes.push_back("memory, files and large calls were scaled by " + fit.scale +
                           ", and so are the sizes given here");
    if (const Verdict small = Predict(fitted.job, fitted.plan); !IsAlike(whole, small)) {
      return CannotRun("--scale " + fit.scale + " would change the verdict from " +
                       Name(whole.outcome) + " (" + whole.summary + ") to " + Name(small.outcome) +
                       " (" + small.summary + "). Use a larger factor");
    }
  }
  return fitted;
}

}  // namespace ranktape
