// Reads a file of the user's code, and finds the `if`s and loops around one of its lines.
//
// It goes by indentation alone. That is exact for Python, and holds for C and C++ that are laid out
// in the usual way. A path may come from anyone's tape, so only Python, C, C++ and CUDA files are
// read. Any other file, or one that cannot be read, has no lines.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace ranktape {

// A place such as "/src/train.py:41", which may be followed by a tab and a function's name.
struct SourcePlace {
  std::string path;
  size_t line = 0;  // From 1. It is 0 if the text has no line number.
};
SourcePlace ParseSourcePlace(std::string_view frame);

class SourceFile {
 public:
  // A statement that decides whether a line runs, or how often.
  struct Guard {
    size_t line = 0;
    bool is_loop = false;
  };

  explicit SourceFile(const std::string& path);

  // The text without its indentation. Empty if there is no such line.
  std::string_view Line(size_t number) const;
  // The guards of a line within its function, innermost first. For a line under `else`, they
  // include the `if`. An earlier `if` whose body is just `return` or `continue` counts too.
  std::vector<Guard> GuardsOf(size_t number) const;

 private:
  std::vector<std::string> lines_;
};

}  // namespace ranktape
