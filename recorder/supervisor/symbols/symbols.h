// Turns the native return addresses in a job's stacks into source lines.
//
// The supervisor does this while the job runs, because the binaries may be gone when the tape is
// read, and because the job's own processes should not pay for it. Reading a large binary takes
// seconds, so the look-ups run on a background thread while the collector keeps draining the rings.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tape/format/chunk.h"

namespace ranktape {

class Symbols {
 public:
  Symbols();
  // Does not wait for a look-up that is under way, because its file system may hang.
  ~Symbols();

  // Replaces the native frames whose look-ups are done, and starts look-ups for the others. Returns
  // whether none is left. Other texts, and frames without debug information, stay as they are. It
  // waits only until the thread has been busy for `patience` nanoseconds in all, so a look-up that
  // hangs delays the callers only once.
  bool Resolve(std::vector<Definition>& definitions, uint64_t patience);

 private:
  struct Work;
  std::shared_ptr<Work> work_;
};

}  // namespace ranktape
