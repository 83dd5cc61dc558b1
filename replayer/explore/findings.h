// Collects the results of `ranktape explore`. Many placements of a fault lead to the same bug, so
// runs that fail alike are grouped into one finding. report.cc prints the result.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/report/verdict.h"
#include "replayer/explore/candidates.h"

namespace ranktape {

// How the run of one candidate went. It is plain data, so that a forked process can hand it back.
struct Trial {
  Outcome outcome = Outcome::kUnknown;
  Cause cause = Cause::kUnknown;
  uint64_t site = 0;              // A hash of the verdict's site.
  bool fired = false;             // All of its faults fired.
  bool stopped_at_fault = false;  // The program that met the fault failed at once, doing no more.
};
Trial TrialOf(const History& history, const Verdict& verdict);

// One finding: all runs with the same outcome, cause and site. They may differ in their culprits.
struct Failure {
  Candidate candidate;  // The first candidate that failed this way.
  Trial trial;
  size_t placements = 0;  // How many candidates did.
  Verdict verdict;
  std::vector<std::string> assumptions;  // What it takes for granted, such as a `then=`.
  std::string doubt;                     // Why no real run has confirmed it. Empty if one has.
  std::string scenario;                  // The folder that it is saved in, if any.
};

// Failures that any job would have, such as a hang after a rank is killed. They are only counted.
struct Expected {
  size_t placements = 0;
  std::set<Outcome> outcomes;
  std::string example;  // The text of one such fault.
};

// The result of a whole search.
struct Exploration {
  std::vector<Failure> failures;
  std::map<std::string, Expected> expected;  // By what happened, such as "a rank freezes".
  std::vector<Hazard> hazards;  // The job's hazards that no fault turned into a failure.
  std::vector<std::string> notes;
  size_t placements = 0;  // The runs whose faults all fired.
  size_t survived = 0;    // Those of them that ended `ok`.
  size_t undecided = 0;   // Those that ended `unknown`.
  bool is_live = false;
  // The file faults that caused a failure, by their text.
  std::map<std::string, std::pair<Cause, Fault>> races;

  // Counts one run. If it failed in a new way, this returns the new finding for the caller to fill
  // in. Otherwise it returns null.
  Failure* Add(const Candidate& candidate, const Trial& trial);
  // Sorts the findings: silent corruption first, then hangs, then crashes. Those that rest on an
  // assumed reaction come after all others.
  void Rank();
  // Fills `hazards` with those of `all` that no finding accounts for.
  void KeepUnprovenHazards(const std::vector<Hazard>& all);
};

// The folder for the finding at index `place` of the ranking, such as PARENT/01-hang-oom.
std::string FolderOf(const std::string& parent, const Failure& failure, size_t place);

std::string ReportText(const Exploration& exploration);
std::string ReportJson(const Exploration& exploration);

}  // namespace ranktape
