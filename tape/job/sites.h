// Picks the user's line out of a stack.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ranktape {

// "file:line" of the innermost frame outside installed packages and `own_folder`, with an
// absolute file cut to its name, so that a site is the same on every machine. Empty if there is
// none. Frames are as in tape.capnp.
std::string SiteOf(const std::vector<std::string>& frames, const std::string& own_folder);

// Whether `wanted`, as a user wrote it, names the site. Either may have folders that the other
// lacks.
bool IsSite(std::string_view wanted, std::string_view site);

// Whether it is neither in an installed package nor in a runtime.
bool IsUsersFrame(const std::string& frame);

// The site of the user's line that called `site`'s function, in a stack of one frame on each line.
// Empty if there is none.
std::string CallerOf(const std::string& site, const std::string& stack);

}  // namespace ranktape
