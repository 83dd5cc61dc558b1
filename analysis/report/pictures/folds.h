// Groups the programs that behaved alike, so that the HTML page can draw each group as one lane.
// In a job of 1,024 ranks where rank 5 skipped a call, the page then needs two lanes: "rank 5" and
// "ranks 0-4,6-1023". Such a group is called a fold.
#pragma once

#include <string>
#include <vector>

#include "analysis/report/pictures/scene.h"

namespace ranktape::pictures {

struct Fold {
  std::vector<size_t> programs;  // The page draws the events of the first one.
  std::string name;              // "ranks 0,2-7"
};

// Two programs share a fold if they have the same calls, steps, errors and file names, and ended in
// the same way. They may differ in their process groups, peers, allocations and times, and in the
// digits of their paths, such as shard-0.pt and shard-1.pt.
//
// The fold with the scene's focus comes first, then culprits, other ranks and helpers. Within each
// of these, folds of several programs come before single programs. A helper that neither failed nor
// did anything that the timeline compares is left out.
std::vector<Fold> FoldPrograms(const Scene& scene);

}  // namespace ranktape::pictures
