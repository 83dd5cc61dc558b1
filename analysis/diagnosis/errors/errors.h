// Explains what went wrong inside one process: which of its calls failed, whether it got past that
// failure, and why it ended. first_cause.cc asks here about each rank that failed. The checks of
// calls and waits ask here whether an error lies behind what they found.
//
// Below, `error` is the index of a failed action in its program.
#pragma once

#include <optional>
#include <vector>

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// The indices of the program's allocations, CUDA calls and NCCL calls that failed. A segment that a
// caching allocator was refused is not among them, since the allocator then tries again.
std::vector<size_t> DeviceErrors(const Program& program);

// Whether a signal ended the program, other than one of those with which a program crashes.
bool WasKilledFromOutside(const End& end);

// Whether an injected fault made the action fail.
bool WasInjected(const Program& program, size_t error);
// Whether that fault also made the program skip the rest of the step.
bool WasSkippedOn(const Program& program, size_t error);
// Whether the error alone explains why its rank is out of step at `now`. It does if a fault skipped
// the step on it, or if at most one step has finished since. A program that records no steps may
// have made at most one call since.
bool IsRecent(const Job& job, size_t error, Position now);

// A finding that blames the failed action at `where`. `went_on` says that the program handled the
// error, and `basis` says how the caller knows that this error is the cause.
Finding BlameError(const Job& job, Position where, bool went_on, Basis basis);

// Blames the first error after the program's last step, if there is one. In a program that records
// no steps, it is the first error after the last call.
std::optional<Finding> UnrecoveredError(const Job& job, size_t program);

// Says why a program failed: an error that it did not recover from, a helper process of its own
// that was killed, or else its own exception or signal. The cause is `unknown` if the exception
// only reports that another rank is gone or late.
Finding ExplainFailure(const History& history, size_t program);

}  // namespace ranktape
