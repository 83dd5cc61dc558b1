// Chooses what `ranktape explore` tries on a healthy job. A candidate is one run to try: usually a
// plan with one fault, placed at one of the job's places (places.h) or aimed at one of its hazards.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "analysis/report/verdict.h"
#include "faults/plan.h"

namespace ranktape {

struct Candidate {
  Plan plan;
  RuleSet waits = 0;  // Run it so that these blocking rules hold.
  // It would break any job, as killing a rank does. Its failure says nothing about this job, and is
  // not reported as a finding.
  bool is_blunt = false;
  // The kill is aimed at this hazard, and the finding is what it leaves on disk.
  std::optional<Hazard> harm;

  // Whether it rests on how the program would handle an error, which a tape cannot show.
  bool AssumesReaction() const {
    return std::ranges::any_of(plan, [](const PlannedFault& one) { return one.fault.Skips(); });
  }
};

// The rules of `waits`, as clauses.
std::vector<std::string> AssumedRules(const Candidate& candidate);

// The candidates for the blocking model, where runs are cheap. A tape does not show how its program
// would react to a fault, so each possible reaction (`then=`) is a candidate of its own.
std::vector<Candidate> CandidatesOnTape(const Job& job, const std::vector<Hazard>& hazards);
// Up to `count` candidates that each combine two of `singles`, picked at random and also moved to
// other ranks and steps. Blunt ones are left out.
std::vector<Candidate> Combinations(const Job& job, const std::vector<Candidate>& singles,
                                    size_t count, uint64_t seed);
// The candidates for a live job, where every run is slow. It has only faults that a program could
// handle, with the likeliest to find a bug first.
std::vector<Candidate> CandidatesLive(const Job& job, const std::vector<Hazard>& hazards);

}  // namespace ranktape
