// Tells the user on standard error what a slow command is doing, and for how long it has run:
//
//   ranktape: [3/40] running oom-on-rank-1 (12 s)
//
// Work that ends within two seconds shows nothing. After that, a terminal gets one line that is
// rewritten every second and erased at the end. A file or a pipe gets whole lines, at intervals
// that grow to a minute.
//
// A timer's signal handler writes the line, so the work does not have to call anything for the time
// to advance. A thread would not do, because `ranktape explore` and `ranktape test` fork.
#pragma once

#include <string>

namespace ranktape {

// Only one may exist at a time. While it does, a system call that waits may fail with EINTR.
class ProgressLine {
 public:
  explicit ProgressLine(const std::string& doing);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // Changes the text. The time keeps running.
  void Set(const std::string& doing);
  // The same, with a count in front, such as "[3/40]".
  void Set(const std::string& doing, size_t done, size_t count);

  // Call this before printing anything else to the terminal. The line returns within a second.
  static void Erase();
};

}  // namespace ranktape
