// A place in a job: one action of one program. Findings and pictures point at actions with it.
#pragma once

#include <cstddef>

#include "tape/job/job.h"

namespace ranktape {

struct Position {
  size_t program = 0;  // An index into `Job::programs`.
  size_t action = 0;   // An index into its actions. Past the last one, it means the program's end.
};

// How many steps the program had finished, and how many calls it had made, before that action.
inline Counts CountsBefore(const Job& job, Position where) {
  return job.programs[where.program].actions.CountsBefore(where.action);
}

}  // namespace ranktape
