// The readers of logs. Each takes all of a job's logs as one text, since a process may be in any.
#pragma once

#include <string_view>

#include "analysis/import/evidence.h"

namespace ranktape {

bool IsNcclLog(std::string_view text);
// Returns whether the log has lines for calls.
bool ReadNcclLog(std::string_view text, Evidence& evidence);

bool HasTimeouts(std::string_view text);
// Where no source has the calls, the watchdog's messages stand for them.
void ReadTimeouts(std::string_view text, bool has_calls, Evidence& evidence);

bool HasFailures(std::string_view text);
// After the timeouts.
void ReadFailures(std::string_view text, Evidence& evidence);

}  // namespace ranktape
