// The search runs a pruned job, which must fail wherever and however the whole one does.

#include "replayer/explore/explore.h"

#include <gtest/gtest.h>

#include "analysis/report/verdict.h"
#include "model/model.h"
#include "replayer/explore/pruning.h"
#include "tape/text/text.h"

namespace ranktape {
namespace {

constexpr const char* kTraining = R"(
ranks 3
memory 1GiB
rank 0-2:
  alloc cache 8MiB segment site=t:1
  alloc weights 1MiB tensor site=t:1
  alloc bias 1KiB tensor site=t:1
  broadcast f32[64] root=0 stream=side site=t:1
  repeat 5:
    alloc batch 2KiB tensor site=t:2
    alloc hidden 8KiB tensor site=t:3
    alloc spare 8KiB tensor site=t:3
    free spare
    alloc loss 4B tensor site=t:3
    alloc gradient 1MiB tensor site=t:4
    record ready
    wait ready stream=side
    all_reduce f32[64] stream=side site=t:4
    record unused stream=side
    record done stream=side
    wait done
    alloc scaled 1MiB tensor site=t:4
    alloc nameless 64KiB tensor
    free nameless
    free scaled
    free gradient
    free loss
    free hidden
    free batch
    sync event=done site=t:5
    sync event=done site=t:5
    step
  barrier async stream=side site=t:6
  record done stream=side
  wait done
  sync stream=default site=t:6
)";

TEST(Explore, PruningChangesNoResult) {
  const Job job = ParseText(kTraining, "tape").value();
  EXPECT_LT(Pruned(job).programs[0].actions.size(), job.programs[0].actions.size() - 5 * 12);
  std::vector<Candidate> candidates = CandidatesOnTape(job, {});
  for (const Candidate& pair : Combinations(job, candidates, 100, 1)) candidates.push_back(pair);
  const std::vector<Trial> trials = TryInModel(job, candidates, [](size_t) {}).value();
  std::set<Outcome> outcomes;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const History history = RunModel(job, candidates[i].plan).history;
    const Trial whole = TrialOf(history, VerdictOf(history));
    EXPECT_EQ(std::tie(trials[i].outcome, trials[i].cause, trials[i].site, trials[i].fired),
              std::tie(whole.outcome, whole.cause, whole.site, whole.fired))
        << candidates[i].plan[0].text;
    outcomes.insert(whole.outcome);
  }
  EXPECT_TRUE(outcomes.contains(Outcome::kHang) && outcomes.contains(Outcome::kCorruption));
}

}  // namespace
}  // namespace ranktape
