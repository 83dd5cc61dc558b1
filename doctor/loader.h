// Finds programs and libraries by the same rules as the shell and the dynamic loader, without
// running any of them. `doctor` uses this to say which copy of NCCL or CUDA a command would load.
#pragma once

#include <string>
#include <vector>

namespace ranktape {

// The entries of a variable such as PATH, without the empty ones.
std::vector<std::string> ListInVariable(const char* name, const char* separators = ":");

// Returns the path that execvp would run, or an empty string if there is no such program.
std::string FindProgram(const std::string& word);

// Returns the path of the first library of that name that is built for the same processor as
// ranktape, or an empty string.
std::string FindLibraryIn(const std::vector<std::string>& folders, const std::string& name);
// The same, searching the loader's cache and its default folders.
std::string FindSystemLibrary(const std::string& name);

struct Dependency {
  std::string name;
  std::string path;  // Empty if it was not found.
};

// Returns every library that loading the file would load, in that order, starting with LD_PRELOAD.
std::vector<Dependency> DependenciesOf(const std::string& path);

}  // namespace ranktape
