// Looks up the source file and line of a native address in a binary's debug information. symbols.h
// runs these look-ups in the background.
//
// It reads only the binary and a debug file beside it. It avoids every libdw function that could
// contact a debuginfod server.
#pragma once

#include <map>
#include <memory>
#include <string>

namespace ranktape {

class SourceLines {
 public:
  SourceLines();
  ~SourceLines();

  // Returns the source lines of `frame`, which has the form that kNativeFrame in session.h
  // describes. If nothing is known about the address, it returns `frame` unchanged.
  std::string Of(const std::string& frame);

 private:
  class Module;
  std::map<std::string, std::unique_ptr<Module>> modules_;  // By path and build ID.
};

}  // namespace ranktape
