// Decides which files on different hosts are the same file, so that a race between a writer on one
// host and a reader on another can be found.
//
// A file on a network file system has the same path on every host, but each host gives it another
// identity. The reverse holds for local files: /tmp/cache on two hosts is two files, though they
// have the same path and perhaps even the same identity.
#pragma once

#include <vector>

#include "analysis/load/hosts/part_log.h"

namespace ranktape {

// Rewrites the file actions so that equal identities and equal paths mean the same file on all
// hosts. A local path that several hosts use gets its host in front: "/@node1/tmp/cache". The parts
// must be on one clock.
void MatchFiles(std::vector<PartLog>& parts, Texts& texts);

}  // namespace ranktape
