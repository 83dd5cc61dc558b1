// The `matrix` section of a scenario file, which makes one file run several times with different
// values for its variables. For example, `{ranks: [2, 4], step: [0, 3]}` gives four runs.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/status.h"

namespace ranktape {

class Field;

// The variables of one run with their values, in the file's order.
using Combination = std::vector<std::pair<std::string, std::string>>;

// For a mapping, returns every combination of its values. For a list of mappings, it returns the
// combinations of each in turn.
absl::StatusOr<std::vector<Combination>> ReadMatrix(const Field& matrix);

// The label that follows the scenario's name, such as "[ranks=4,step=3]".
std::string LabelOf(const Combination& combination);

}  // namespace ranktape
