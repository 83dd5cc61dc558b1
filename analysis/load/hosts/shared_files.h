// Decides which files of different machines are the same.
//
// A file on a network file system has one path everywhere, but an identity of its own on each
// machine. A local one may have the path, or even the identity, of another machine's.
#pragma once

#include <vector>

#include "analysis/load/hosts/part_log.h"

namespace ranktape {

// The parts must be on one clock. A local path that several machines use gets "/@host" before it.
void MatchFiles(std::vector<PartLog>& parts, Texts& texts);

}  // namespace ranktape
