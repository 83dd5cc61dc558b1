// A verdict as text for people, and as JSON for programs.
#pragma once

#include <string>

#include "analysis/verdict.h"

namespace ranktape {

std::string ReportText(const Verdict& verdict);
std::string ReportJson(const Verdict& verdict);

}  // namespace ranktape
