// The text form of a job, both ways. docs/text-tapes.md is its manual.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "tape/job/job.h"

namespace ranktape {

// `file` only names the text in errors, which start with "file:line:column: ".
absl::StatusOr<Job> ParseText(std::string_view text, const std::string& file);

// Ranks with equal programs share a block, and equal steps fold into `repeat`.
std::string PrintText(const Job& job);

// "all_reduce f32[8,4]", or "barrier".
std::string DescribeCall(const Job& job, const Action& call);

}  // namespace ranktape
