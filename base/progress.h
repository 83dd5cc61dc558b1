// Says on standard error what long work is doing, and for how long it has run.
//
// Work that ends within two seconds shows nothing. After that a terminal has one line, which is
// rewritten and at last erased. A log gets whole lines, ever more rarely.
//
// The lines come from a timer's signal, so the work need not report in. A thread would not do: the
// searches and the scenario runner fork.
#pragma once

#include <string>

namespace ranktape {

// One at a time. While it lives, system calls that wait may fail with EINTR.
class ProgressLine {
 public:
  explicit ProgressLine(const std::string& doing);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void Set(const std::string& doing);
  // "[3/40] doing"
  void Set(const std::string& doing, size_t done, size_t count);

  // Makes room on the terminal for other output. The line comes back by itself.
  static void Erase();
};

}  // namespace ranktape
