// Notices threads that are blocked in a launch, from the session's LaunchCounters (session.h).
//
// A thread whose count stays odd and unchanged has been in one launch all that time. The watcher
// then makes a `launchWait` record for it, and another when the launch returns.
#pragma once

#include <map>
#include <vector>

#include "recorder/shared/session.h"
#include "tape/format/record.h"

namespace ranktape {

class LaunchWatcher {
 public:
  explicit LaunchWatcher(Session& session) : session_(session) {}

  // Call this often. It reads the counters, and frees those of threads that have ended.
  void Poll();
  // Returns the records that are due for a process, without their sequence numbers.
  std::vector<Record> Take(ProcessId process);

 private:
  struct Seen {
    uint64_t count = 0;
    uint64_t since = 0;    // When it was first seen to have that count.
    uint64_t checked = 0;  // When its thread was last seen to exist.
    bool is_reported = false;
  };

  void Check(LaunchCounter& counter, Seen& seen, uint64_t now);

  Session& session_;
  std::vector<Seen> seen_;  // By counter.
  std::map<ProcessId, std::vector<Record>> due_;
};

}  // namespace ranktape
