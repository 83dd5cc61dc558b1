// The sentences for the gaps and notices of a history (tape/job/gaps.h), with advice where the user
// can do something about one. They become the notes of a verdict and the comments of `show`.
#pragma once

#include <string>
#include <vector>

#include "tape/job/gaps.h"

namespace ranktape {

// For example "3 records were dropped while recording". It has no capital and no full stop, so that
// it can follow a prefix such as "note: ".
std::string DescribeCaveat(const Caveat& caveat);
std::vector<std::string> DescribeCaveats(const std::vector<Caveat>& caveats);

}  // namespace ranktape
