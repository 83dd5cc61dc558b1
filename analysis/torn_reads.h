// Findings from a file that one process read while another had only part of it written.
#pragma once

#include <vector>

#include "analysis/finding.h"

namespace ranktape {

std::vector<Finding> FindTornReads(const Job& job);

}  // namespace ranktape
