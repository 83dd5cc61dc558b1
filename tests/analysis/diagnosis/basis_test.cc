// The facts and the basis of findings.

#include <gtest/gtest.h>

#include "analysis/diagnosis/diagnosis.h"
#include "tests/support/verdicts.h"

namespace ranktape {
namespace {

History RunOnModel(const std::string& tape, const std::vector<std::string>& faults = {}) {
  return RunModel(ParseText(tape, "tape").value(), ParsePlan(faults).value()).history;
}

using CauseAndBasis = std::pair<Cause, Basis>;

CauseAndBasis FirstCauseOf(const std::string& tape, const std::vector<std::string>& faults = {}) {
  const History history = RunOnModel(tape, faults);
  const Finding finding = Diagnose(history).first_cause.value_or(Finding{.cause = Cause::kNone});
  return {finding.cause, finding.basis};
}

constexpr char kAllocatingLoop[] = R"(
ranks 3
rank 0-2:
  repeat 4:
    alloc x 1MiB tensor site=t:1
    all_reduce f32[8] site=t:2
    free x
    step
)";

// A rank gets past a failed allocation, makes a call, and then raises an exception.
std::string RaisesAfterHandledOom(const std::string& message) {
  return "ranks 1\nrank 0:\n  step\n  alloc big 1GiB tensor fails site=t:1\n  all_reduce f32[8]\n  "
         "sync\n  exit 1 site=t:2 message='" +
         message + "'";
}

TEST(Basis, IsObservedWhereTheTapeShowsTheCause) {
  EXPECT_EQ(FirstCauseOf("ranks 2\nrank 1:\n  die"),
            CauseAndBasis(Cause::kRankDeath, Basis::kObserved));
  EXPECT_EQ(FirstCauseOf("ranks 1\nrank 0:\n  alloc x 1GiB fails\n  exit 1"),
            CauseAndBasis(Cause::kOom, Basis::kObserved));
  EXPECT_EQ(FirstCauseOf("ranks 3\nrank 0-1:\n  all_reduce f32[8]\nrank 2:\n  all_gather f32[8]"),
            CauseAndBasis(Cause::kMismatch, Basis::kObserved));
}

TEST(Basis, IsInferredWhereRanksAreCompared) {
  EXPECT_EQ(FirstCauseOf(kAllocatingLoop, {"oom rank=1 step=1 then=skip-step"}),
            CauseAndBasis(Cause::kOom, Basis::kInferred));
}

TEST(Basis, IsInferredWhereAnErrorOnTheTapeLeadsToALaterException) {
  EXPECT_EQ(
      FirstCauseOf(RaisesAfterHandledOom("RuntimeError: Expected to have finished reduction")),
      CauseAndBasis(Cause::kOom, Basis::kInferred));
  EXPECT_EQ(FirstCauseOf("ranks 2\nhelper loader of=1:\n  die\nrank 1:\n  exit 1 message=EOFError"),
            CauseAndBasis(Cause::kRankDeath, Basis::kInferred));
}

TEST(Basis, OfAHazardIsGuessedIfItDependsOnTheTransportOrOnAName) {
  const auto basis_of_hazard = [](const std::string& tape) {
    const History history = RunOnModel(tape);
    return Diagnose(history).hazards.at(0).basis;
  };
  EXPECT_EQ(basis_of_hazard(
                "ranks 2\nrank 0:\n  write a.pt 1MiB turn=1\nrank 1:\n  read a.pt 1MiB turn=2"),
            Basis::kInferred);
  EXPECT_EQ(basis_of_hazard("ranks 2\nrank 0-1:\n  write a.ckpt 1MiB"), Basis::kGuessed);
  // The first exchange connects the ranks. In the second, both send first.
  EXPECT_EQ(basis_of_hazard(R"(
ranks 2
rank 0:
  repeat 2:
    send f32[8] to=1
    recv f32[8] from=1
rank 1:
  recv f32[8] from=0
  repeat 2:
    send f32[8] to=0
  recv f32[8] from=0
)"),
            Basis::kGuessed);
}

TEST(Facts, LeadFromASkippedBatchToTheCallsThatDidNotMeet) {
  const History history = RunOnModel(kAllocatingLoop, {"oom rank=1 step=1 then=skip-step"});
  const Finding finding = Diagnose(history).first_cause.value_or(Finding{});
  const auto* error = finding.StartsWith<fact::AllocationFailed>();
  ASSERT_NE(error, nullptr);
  EXPECT_EQ(error->program, 1U);
  EXPECT_EQ(error->reaction, fact::Reaction::kSkippedStep);
  EXPECT_EQ(history.job.texts[error->site], "t:1");
  const auto* shift = finding.Find<fact::FellOutOfStep>();
  ASSERT_NE(shift, nullptr);
  EXPECT_EQ(shift->peers, (std::vector<Rank>{0, 2}));
  EXPECT_NE(finding.Find<fact::MembersDisagree>(), nullptr);
}

TEST(HandledOom, IsNotBlamedForAStrayWordInAnException) {
  EXPECT_EQ(
      Brief(RaisesAfterHandledOom("TypeError: got an unexpected keyword argument pin_memory")),
      "crash exception [0] t:2");
  EXPECT_EQ(Brief(RaisesAfterHandledOom("ValueError: avg is not a valid value for reduction")),
            "crash exception [0] t:2");
  EXPECT_EQ(Brief(RaisesAfterHandledOom("OutOfMemoryError: CUDA out of memory")),
            "crash oom [0] t:1");
}

}  // namespace
}  // namespace ranktape
