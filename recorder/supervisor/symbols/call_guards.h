// Notes on the tape where each call lies in the job's source: under a condition, and
// inside or past the loop that repeats the call before it.
//
// A blocked rank never shows what it would have done next. If it is in a call that its peers do not
// make, it may have added that call, or have left their loop and reached a call that follows it.
// The records are the same in both cases, and the source tells them apart. It is read here, where
// it is the source that ran, and only flags go on the tape.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/source_file.h"
#include "tape/format/chunk.h"
#include "tape/format/window.h"

namespace ranktape {

class CallGuards {
 public:
  // What is remembered of one process.
  struct Seen {
    absl::flat_hash_map<uint32_t, bool> repeats;  // By stack: whether it has made a second call.
    uint32_t latest = 0;                          // The stack of the latest call.
  };

  // Sets the kGuardFlags on the first call from each stack. `window` must have the
  // chunk's definitions.
  void Mark(Chunk& chunk, const Window& window, Seen& seen);

 private:
  using Places = std::vector<SourcePlace>;  // The user's own frames, outermost first.

  Flags ConditionsOf(const Places& before, const Places& call);
  Flags PlaceInLoop(const Places& before, const Places& call);
  std::vector<SourceFile::Guard> GuardsOf(const SourcePlace& place);

  std::map<std::string, SourceFile> files_;
};

}  // namespace ranktape
