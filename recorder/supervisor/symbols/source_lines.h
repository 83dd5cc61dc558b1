// Reads the source lines of an address from a binary's debug information. It uses only the binary
// and a debug file beside it, and none of libdw's functions that could ask a debuginfod server.
#pragma once

#include <map>
#include <memory>
#include <string>

namespace ranktape {

class SourceLines {
 public:
  SourceLines();
  ~SourceLines();

  // `frame` is as the preload writes it. It comes back as it is if nothing is known of it.
  std::string Of(const std::string& frame);

 private:
  class Module;
  std::map<std::string, std::unique_ptr<Module>> modules_;  // By path and build ID.
};

}  // namespace ranktape
