// Finds the line at which a rank's program went another way than its peers'.
//
// Nearly every line of a training step allocates a tensor or makes a call, so the sites of those
// actions are a trace of the rank's control flow. If rank 1 ran lines 27, 28 and 38 in this step,
// while its peers and its own earlier steps ran 27, 28, 30 and 38, then it passed by line 30.
//
// Ranks may run different lines by design, so a branch is only ever the explanation of calls that
// are known to have diverged.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/diagnosis/position.h"

namespace ranktape {

// The first allocation or call of each line that the program ran in a step, in their order. The
// step is the one that follows `steps` others. Nothing after `end` counts. Sites repeat from step
// to step, so only the last few thousand actions of a long one are read.
std::vector<const Action*> LinesOfStep(const Job& job, Position end, uint64_t steps);

// Whether one of the actions is from that site.
bool HasLine(std::span<const Action* const> lines, TextId site);

struct Branch {
  const Action* line = nullptr;  // The first action of the line that only one side ran.
  bool odd_ran_it = false;
  bool is_routine = false;  // Both sides had run it in each of their earlier steps.
  uint64_t step = 0;
};

// Compares the step that led one rank to `odd` with the step that led other ranks to `usual`. A
// line is ignored if the two sides differed on it in an earlier step, or if the usual ranks differ
// on it among themselves. Of several branches it takes one that breaks the routine, or else the
// last.
std::optional<Branch> FindBranch(const Job& job, Position odd, std::span<const Position> usual);

struct Restart {
  Position where;  // The action with which the rank began its next batch.
  uint64_t step = 0;
  TextId last_site = 0;
  TextId skipped_site = 0;
  const Action* left_out = nullptr;  // The first call that it thereby skipped.
};

// Finds the first step in which the rank `ahead` began two batches where the rank `behind` began
// one, as it does after a `continue`. Nothing if the two often differ in that, or never do.
std::optional<Restart> FindRestart(const Job& job, Rank ahead, Rank behind);

}  // namespace ranktape
