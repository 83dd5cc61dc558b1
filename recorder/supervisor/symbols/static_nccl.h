// Finds out from a program's symbol table that NCCL is linked into it statically. The recorder
// cannot hook such a copy, so the tape needs a warning. The preload library notices one too, but
// only when that NCCL starts up, which never happens in a program that fails early.
#pragma once

#include <string>
#include <vector>

namespace ranktape {

// Returns the path of the first program named in `command` that contains NCCL, or an empty string.
std::string FindStaticNccl(const std::vector<std::string>& command);

}  // namespace ranktape
