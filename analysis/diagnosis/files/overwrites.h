// Finds checkpoints that are saved in place, so that a kill during the save destroys them. Only its
// name says that a file is a checkpoint, so these give a hazard or a note, and never a failure.
#pragma once

#include <vector>

#include "analysis/diagnosis/files/file_uses.h"

namespace ranktape {

// The saves that truncate a checkpoint while the run has no other to go back to. A site is listed
// once.
std::vector<const FileUse*> FindOverwritesOfOnlyCheckpoint(const Job& job, const FileUses& files);

// The checkpoints that were being written under their final name when their writer was killed.
std::vector<const FileUse*> FindTornCheckpoints(const Job& job, const FileUses& files);

}  // namespace ranktape
