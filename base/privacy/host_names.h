// Finds host names in free text, such as an error message or a log, so that `--redact` can hide
// them. A host name has no shape of its own, so this goes by what surrounds it: a URL, a port as in
// `zeus:29500`, or a phrase such as "connect to zeus".
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ranktape {

// Returns each name once, in lower case. For `zeus.example.com` it also returns `zeus`.
std::vector<std::string> FindHostNames(std::string_view text);

}  // namespace ranktape
