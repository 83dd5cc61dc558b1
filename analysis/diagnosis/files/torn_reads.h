// Findings from a file that one process read while another had only part of it written.
#pragma once

#include <vector>

#include "analysis/diagnosis/files/file_uses.h"

namespace ranktape {

std::vector<Finding> FindTornReads(const Job& job, const FileUses& files);

// Whether a program ever opened the path to read it while that file was open for writing. A replay
// worker then finds it incomplete, whether or not that is a fault.
bool WasReadWhileOpen(const Job& job, const FileUses& files, TextId path);

}  // namespace ranktape
