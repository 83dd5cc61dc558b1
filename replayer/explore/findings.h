// What a search has found, with like failures grouped.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/diagnosis/verdict.h"
#include "replayer/explore/candidates.h"

namespace ranktape {

// How one candidate's run went, as plain data.
struct Trial {
  Outcome outcome = Outcome::kUnknown;
  Cause cause = Cause::kUnknown;
  uint64_t site = 0;  // A hash.
  bool fired = false;
  bool stopped_at_fault = false;  // The program that met it did nothing more, and is gone.
};
Trial TrialOf(const History& history, const Verdict& verdict);

// Failures with one outcome, cause and site. Their signatures differ only in the culprits.
struct Failure {
  Candidate candidate;  // The first that brought it about.
  Trial trial;
  size_t placements = 0;
  Verdict verdict;
  std::vector<std::string> assumptions;
  std::string doubt;     // Why no real run has confirmed it. Empty if one has.
  std::string scenario;  // Where it is saved.
};

// What a kind of fault does to any job.
struct Expected {
  size_t placements = 0;
  std::set<Outcome> outcomes;
  std::string example;
};

struct Exploration {
  std::vector<Failure> failures;
  std::map<std::string, Expected> expected;  // By what happens, such as "a rank dies".
  std::vector<Hazard> hazards;               // Those that no fault has brought about.
  std::vector<std::string> notes;
  size_t placements = 0;
  size_t survived = 0;
  size_t undecided = 0;
  bool is_live = false;
  std::map<std::string, std::pair<Cause, Fault>> races;  // The file faults that failed, by text.

  // Returns the failure if it is a new one.
  Failure* Add(const Candidate& candidate, const Trial& trial);
  // Silent corruption first, then hangs, then crashes.
  void Rank();
  void KeepUnprovenHazards(const std::vector<Hazard>& all);
};

// Where to save the failure with this place in the ranking.
std::string FolderOf(const std::string& parent, const Failure& failure, size_t place);

std::string ReportText(const Exploration& exploration);
std::string ReportJson(const Exploration& exploration);

}  // namespace ranktape
