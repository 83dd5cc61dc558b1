// Prints the Python stack of a live process, given the fields of its `interpreter` record.

#include <cstdio>
#include <string>

#include "recorder/supervisor/symbols/python_stack.h"

int main(int count, char** words) {
  if (count != 5) {
    std::fputs("usage: python_stack_tool PID OBJECT STREAM AMOUNT\n", stderr);
    return 2;
  }
  const ranktape::Record interpreter{.object = std::stoull(words[2]),
                                     .stream = std::stoull(words[3]),
                                     .amount = std::stoull(words[4]),
                                     .kind = ranktape::Kind::kInterpreter};
  for (const std::string& frame : ranktape::ReadPythonStack(std::stoi(words[1]), interpreter)) {
    std::puts(frame.c_str());
  }
}
