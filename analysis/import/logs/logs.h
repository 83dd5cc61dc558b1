// The readers of a job's logs: NCCL's debug output, the timeouts of PyTorch's watchdog, and
// Python's tracebacks. Each has a function that recognises its lines, and one that adds them to the
// evidence. All of a job's logs are passed as one text, since a process may have written to any of
// the files.
#pragma once

#include <string_view>

#include "analysis/import/evidence.h"

namespace ranktape {

bool IsNcclLog(std::string_view text);
// Returns whether the log has lines for calls.
bool ReadNcclLog(std::string_view text, Evidence& evidence);

bool HasTimeouts(std::string_view text);
// Marks the ranks that timed out. If no other source `has_calls`, the call that each timeout names
// becomes that rank's only call.
void ReadTimeouts(std::string_view text, bool has_calls, Evidence& evidence);

bool HasFailures(std::string_view text);
// Reads exceptions, OOMs and torchrun's report of a failed rank. ReadTimeouts must have run, since
// a rank that timed out often raises as well.
void ReadFailures(std::string_view text, Evidence& evidence);

}  // namespace ranktape
