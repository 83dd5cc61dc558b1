// Tells a failed allocation that a program got over from one that made it drop its batch.
//
// A program may try again with less, or ask the other ranks whether all should skip. Its next call
// is then the one that always follows that line. A program that skips the batch alone goes back to
// the top of its loop, or on to some other call. An error that it got over is never a cause.
#pragma once

#include <cstddef>

#include "tape/job/job.h"

namespace ranktape {

// `error` is the index of a failed action. The answer is false where the tape cannot tell, as when
// the line is the loop's first and is run again.
bool CarriedOn(const Job& job, const Program& program, size_t error);

}  // namespace ranktape
