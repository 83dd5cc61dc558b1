// The schema's names for what a record holds.
#pragma once

#include <string>
#include <vector>

#include "tape/format/record.h"

namespace ranktape {

// Its number, for a kind that a later release added.
std::string NameOf(Kind kind);
// Such as "continues" for flagContinues.
std::vector<std::string> NamesOf(Flags flags);

}  // namespace ranktape
