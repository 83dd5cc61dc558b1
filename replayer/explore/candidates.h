// The faults and interleavings that are worth trying on a healthy job.
#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/verdict.h"
#include "faults/plan.h"

namespace ranktape {

struct Candidate {
  Plan plan;
  bool rendezvous = false;  // No send finishes before its receiver starts.
  // It would break any job, so its failure says nothing about this one.
  bool is_blunt = false;
};

// For the model, where each assumed reaction is a candidate of its own.
std::vector<Candidate> CandidatesOnTape(const Job& job, const std::vector<Hazard>& hazards);
// Pairs of those that are not blunt, on other ranks and steps too.
std::vector<Candidate> Combinations(const Job& job, const std::vector<Candidate>& singles,
                                    size_t count, uint64_t seed);
// For the live job, where runs are dear: only what a program can handle, the likeliest first.
std::vector<Candidate> CandidatesLive(const Job& job, const std::vector<Hazard>& hazards);

}  // namespace ranktape
