// A comparison as text for people, and as JSON for programs.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "analysis/report/diff/comparison.h"

namespace ranktape {

// For `diff`. The names stand for the two sides.
std::string ComparisonText(const Comparison& comparison, const std::string& first,
                           const std::string& second);
std::string ComparisonJson(const Comparison& comparison);

// For a replay's verdict.
std::vector<std::string> DescribeFidelity(const Comparison& comparison);
nlohmann::ordered_json ToJson(const Comparison& comparison);

}  // namespace ranktape
