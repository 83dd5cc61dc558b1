// Turns a job's return addresses into source lines, outside the job, while its binaries are there.
#pragma once

#include <map>
#include <memory>
#include <string>

namespace ranktape {

class Symbols {
 public:
  Symbols();
  ~Symbols();

  // Any other text, and a frame without debug information, comes back as it is.
  std::string Resolve(const std::string& text);

 private:
  struct Module;
  std::map<std::string, std::unique_ptr<Module>> modules_;
};

}  // namespace ranktape
