// Finds an NCCL that is linked into a program, by its symbols. The hooks notice one only when it
// starts up, which a program that fails early never gets to.
#pragma once

#include <string>
#include <vector>

namespace ranktape {

// The first word of the command that names a program with its own NCCL, as a path, or nothing.
std::string FindStaticNccl(const std::vector<std::string>& command);

}  // namespace ranktape
