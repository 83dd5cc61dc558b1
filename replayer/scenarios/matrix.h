// A scenario's `matrix`: the values for which it runs.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/status.h"

namespace ranktape {

class Field;

// Names and their values, in the file's order.
using Combination = std::vector<std::pair<std::string, std::string>>;

// Every combination of a mapping's values, or those of each mapping in a list.
absl::StatusOr<std::vector<Combination>> ReadMatrix(const Field& matrix);

// "[ranks=4,step=3]"
std::string LabelOf(const Combination& combination);

}  // namespace ranktape
