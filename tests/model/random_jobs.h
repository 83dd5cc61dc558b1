// Turns lists of numbers into text tapes. Any numbers will do, and smaller ones give simpler tapes,
// so that RapidCheck can both draw and shrink them.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace ranktape {

using Draw = std::array<int, 6>;

struct RandomJob {
  std::string tape;
  std::vector<std::string> faults;
};

// The `moves` make a training step that is correct on all ranks. Each flaw then spoils one rank's
// program, or adds a fault.
RandomJob MakeJob(const Draw& layout, const std::vector<Draw>& moves,
                  const std::vector<Draw>& flaws);

}  // namespace ranktape
