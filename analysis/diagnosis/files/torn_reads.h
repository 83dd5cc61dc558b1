// Finds torn reads that happened in this run: one process read a file while another had written
// only a part of it. It compares the recorded times of the reads and the writes. A torn read that
// only could have happened is a hazard, and hazards.h finds those.
#pragma once

#include <vector>

#include "analysis/diagnosis/files/file_uses.h"
#include "analysis/diagnosis/finding.h"

namespace ranktape {

// Each finding blames the writer. Its outcome is `crash` if the reader then failed, and
// `corruption` if the reader went on with what it had got.
std::vector<Finding> FindTornReads(const Job& job, const FileUses& files);

// Whether a program had the path open for reading while the same file was open for writing. A
// replay's worker then reports wrong data, even where the overlap does no harm to the real job.
bool WasReadWhileOpen(const Job& job, const FileUses& files, TextId path);

}  // namespace ranktape
