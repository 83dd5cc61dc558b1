// Finds the names of hosts in free text, by the places in which programs write them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ranktape {

// Each once, in lower case. For `zeus.example.com` it also gives `zeus`.
std::vector<std::string> FindHostNames(std::string_view text);

}  // namespace ranktape
