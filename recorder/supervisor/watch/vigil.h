// Keeps watch over a job: reports hangs and stalls, and decides when to end it.
#pragma once

#include <optional>
#include <string>

#include "recorder/supervisor/supervisor.h"
#include "recorder/supervisor/watch/stalls.h"
#include "recorder/supervisor/watch/watcher.h"

namespace ranktape {

struct Sentence {
  Ending ending = Ending::kHang;
  std::string report;
};

class Vigil {
 public:
  // What has been said of the present standstill. Whoever takes over the watch does not repeat it.
  struct Said {
    bool hang = false;
    bool stall = false;
  };

  explicit Vigil(const Recording& recording, Said said);

  // Call it often.
  std::optional<Sentence> Check(Lookout& lookout);
  Said said() const { return {has_reported_, stalls_.has_reported()}; }

 private:
  std::optional<Sentence> CheckForStalls(Lookout& lookout);

  const Recording& recording_;
  Watcher watcher_;
  StallWatcher stalls_;
  bool has_reported_;
};

}  // namespace ranktape
