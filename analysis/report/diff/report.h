// Prints the comparison of two runs (comparison.h), as text for people and as JSON for programs.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "analysis/report/diff/comparison.h"

namespace ranktape {

// The output of `ranktape diff`. `first` and `second` are the names to show for the two runs.
std::string ComparisonText(const Comparison& comparison, const std::string& first,
                           const std::string& second);
std::string ComparisonJson(const Comparison& comparison);

// The `fidelity` field of a replay's verdict, as lines of text and as JSON. The first run is the
// tape, and the second is its replay.
std::vector<std::string> DescribeFidelity(const Comparison& comparison);
nlohmann::ordered_json ToJson(const Comparison& comparison);

}  // namespace ranktape
