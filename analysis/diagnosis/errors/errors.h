// Findings from what went wrong inside one process: failed calls, and how it ended.
#pragma once

#include <optional>
#include <vector>

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// The indices of the allocations, CUDA calls and NCCL calls of a program that failed.
std::vector<size_t> DeviceErrors(const Program& program);

// Whether the error needs no further evidence to explain that its rank is out of step at `now`: a
// replay skipped the step on it, or at most one step has finished since.
bool IsFresh(const Job& job, size_t error, Position now);
bool WasSkippedOn(const Program& program, size_t error);
bool WasInjected(const Program& program, size_t error);

// The failed action as a cause. `went_on` says that the program handled it.
Finding BlameError(const Job& job, Position where, bool went_on);

// The error after which the program never finished another step, if there is one.
std::optional<Finding> UnrecoveredError(const Job& job, size_t program);

// Why a program that failed did so. The cause is `unknown` where it only reports that a peer is
// gone or late.
Finding ExplainFailure(const History& history, size_t program);

// "exited with code 1", "was killed by SIGKILL"
std::string DescribeEnd(const Job& job, const End& end);

// A finding at a program's end, with its last recorded site.
Finding FindingAtEnd(const Job& job, size_t program, Cause cause);

}  // namespace ranktape
