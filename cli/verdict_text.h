// Formats a verdict for the terminal. analysis/report/ writes the words, and this adds the colour.
// It is implemented in output.cc.
#pragma once

#include <string>

#include "analysis/report/verdict.h"

namespace ranktape::cli {

// Returns the verdict's report. If `fd`, where it will be written, takes colours, the first line is
// green for `ok`, yellow for a doubtful result, and red for a failure.
std::string VerdictText(const Verdict& verdict, int fd);

}  // namespace ranktape::cli
