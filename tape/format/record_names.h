// The names of record kinds and flags, as `ranktape show --records` prints them.
#pragma once

#include <string>
#include <vector>

#include "tape/format/record.h"

namespace ranktape {

// The kind's name in tape.capnp, such as "eventRecord". For a kind that only a later release knows,
// it is the number.
std::string NameOf(Kind kind);
// The names of the flags that are set, such as "continues" for kContinues.
std::vector<std::string> NamesOf(Flags flags);

}  // namespace ranktape
