// Finds the site of a stack. A site is the line of the user's own code that a report names for an
// action, such as "train.py:41". The frames of PyTorch, of other installed packages and of ranktape
// itself are passed over. A frame is "file:line", optionally followed by a tab and the function.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ranktape {

// Returns "file:line" of the innermost frame outside installed packages, language runtimes and
// `own_folder`, which holds ranktape's code. `frames` has the innermost first. If the job is itself
// an installed package, its innermost frame outside PyTorch will do. An absolute path is cut to the
// file's name, so that a site is the same on every machine. Empty if no frame qualifies.
std::string SiteOf(const std::vector<std::string>& frames, const std::string& own_folder);

// Whether `wanted`, as a user wrote it in `site=`, names the site. Either may have leading folders
// that the other lacks: "src/train.py:41" names "train.py:41".
bool IsSite(std::string_view wanted, std::string_view site);

// Whether the frame is outside installed packages, language runtimes and ranktape's Python code.
bool IsUsersFrame(const std::string& frame);

// The next line of the user's code further out than `site`, which is the one that called its
// function. Code at the top level of a module does not count. `stack` has one frame on each line,
// innermost first. Empty if there is none.
std::string CallerOf(const std::string& site, const std::string& stack);

// The frames of installed packages that say why a line made a call, outermost first: the function
// that the line called, and the one that asked for the call, if that is another. Mere plumbing,
// such as torch.distributed's own functions and autograd, is passed over.
std::vector<std::string> LibraryFramesOf(const std::string& stack);

// The function of a frame, or nothing if it is not known.
std::string_view FunctionOf(std::string_view frame);

}  // namespace ranktape
