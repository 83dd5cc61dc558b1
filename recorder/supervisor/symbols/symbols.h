// Turns a job's return addresses into source lines, outside the job, while its binaries are there.
// Reading a large binary takes seconds, so that is done on a thread, while the rings are drained.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tape/format/chunk.h"

namespace ranktape {

class Symbols {
 public:
  Symbols();
  // Does not wait for a look-up, whose file system may hang.
  ~Symbols();

  // Replaces the native frames that have been looked up, and starts on the others. Returns whether
  // none is left. Any other text, and a frame without debug information, stays as it is.
  // It waits until the thread has been busy for `patience` nanoseconds, so that a look-up which
  // hangs delays its callers only once.
  bool Resolve(std::vector<Definition>& definitions, uint64_t patience);

 private:
  struct Work;
  std::shared_ptr<Work> work_;
};

}  // namespace ranktape
