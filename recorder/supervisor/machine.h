// Describes the machine in a tape's header. A reader needs that to merge the parts from several
// hosts: to align their clocks, and to know whether two of them saw the same file.
#pragma once

#include <string>

#include "tape/format/chunk.h"

namespace ranktape {

std::string HostName();
// Returns a number that is equal for all processes under one kernel, until it boots again.
uint64_t MachineId();
// Fills in the host's name, its id, its wall clock and where network file systems are mounted.
void DescribeMachine(Header& header);

}  // namespace ranktape
