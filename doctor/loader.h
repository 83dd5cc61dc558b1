// Finds files where the shell and the dynamic loader would, and runs none of them.
#pragma once

#include <string>
#include <vector>

namespace ranktape {

// The entries of a variable such as PATH, without the empty ones.
std::vector<std::string> ListInVariable(const char* name, const char* separators = ":");

// As execvp finds it. Empty if there is no such program.
std::string FindProgram(const std::string& word);

// The path of the first library of that name which ranktape's kind of process can load, or nothing.
std::string FindLibraryIn(const std::vector<std::string>& folders, const std::string& name);
// In the loader's cache and its default folders.
std::string FindSystemLibrary(const std::string& name);

struct Dependency {
  std::string name;
  std::string path;  // Empty if it was not found.
};

// All that loading a file would load, in that order, starting with LD_PRELOAD.
std::vector<Dependency> DependenciesOf(const std::string& path);

}  // namespace ranktape
