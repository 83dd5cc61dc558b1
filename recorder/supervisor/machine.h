// What a tape's header says of the machine, so that tapes of several can be read as one.
#pragma once

#include <string>

#include "tape/format/chunk.h"

namespace ranktape {

std::string HostName();
// Equal for all that share a kernel, until it boots again.
uint64_t MachineId();
void DescribeMachine(Header& header);

}  // namespace ranktape
