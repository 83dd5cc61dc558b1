// A verdict as people see it.
#pragma once

#include <string>

#include "analysis/diagnosis/verdict.h"

namespace ranktape::cli {

// Its report, with the headline in colour if that suits the descriptor that it goes to.
std::string VerdictText(const Verdict& verdict, int fd);

}  // namespace ranktape::cli
