// A verdict as text for people, and as JSON for programs.
#pragma once

#include <string>

#include "analysis/diagnosis/verdict.h"

namespace ranktape {

std::string ReportText(const Verdict& verdict);
std::string ReportJson(const Verdict& verdict);

std::string DescribeLibrary(const Library& library);
// One line for each frame, with the middle of a long stack left out.
std::vector<std::string> DescribeStack(const std::vector<std::string>& frames);

}  // namespace ranktape
