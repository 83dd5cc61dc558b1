// Reads and writes text tapes: the form of a job that people can write by hand, and that `ranktape
// show` prints. docs/text-tapes.md is the manual. For example:
//
//   ranks 2
//   rank 0-1:
//     repeat 3:
//       all_reduce f32[8,4]
//       step
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "tape/job/job.h"

namespace ranktape {

// Parses a whole text tape. `file` is not opened. It only names the text in errors, which start
// with "file:line:column: ".
absl::StatusOr<Job> ParseText(std::string_view text, const std::string& file);

// Prints a job as text that ParseText reads. Ranks with equal programs share one block, and equal
// steps in a row are folded into a `repeat`.
std::string PrintText(const Job& job);

// A call as a report names it, such as "all_reduce f32[8,4]" or "barrier".
std::string DescribeCall(const Job& job, const Action& call);

}  // namespace ranktape
