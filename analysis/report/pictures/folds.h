// Programs that did the same, and so can share a lane.
#pragma once

#include <string>
#include <vector>

#include "analysis/report/pictures/scene.h"

namespace ranktape::pictures {

struct Fold {
  std::vector<size_t> programs;  // The first stands for all.
  std::string name;              // "ranks 0,2-7"
};

// Alike are those with the same calls, steps, errors, file names and end. Their groups, peers,
// numbers in paths, allocations and times may differ. Those that matter most come first: the focus,
// culprits, ranks, and folds before loners. Helpers that did nothing of note are in none.
std::vector<Fold> FoldPrograms(const Scene& scene);

}  // namespace ranktape::pictures
