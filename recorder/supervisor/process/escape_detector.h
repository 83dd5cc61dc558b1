// Notices processes of the job that run without the recorder, such as a statically linked program.
// Each is recorded as a gap, so that the tape is not mistaken for a complete one. A recorded
// process has its ring mapped, which /proc/PID/maps shows.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "recorder/supervisor/collector.h"
#include "recorder/supervisor/process/children.h"

namespace ranktape {

class EscapeDetector {
 public:
  EscapeDetector(Children& children, Collector& collector)
      : children_(children), collector_(collector) {}

  // Call this often. From time to time it checks the job's processes, and records a gap for each
  // program that has escaped.
  void Poll();
  // Decides about static programs once the job is over. They cannot load CUDA, and many are small
  // tools such as ldconfig. So one counts as a gap only if it may have been the job itself: it
  // started no other program, and the job showed no rank.
  void Finish();

 private:
  enum class State { kRecorded, kStarting, kStatic, kEscaped };

  struct Watched {
    std::string name;  // It changes when the process runs another program.
    State state = State::kStarting;
    uint64_t since = 0;
    bool is_settled = false;
    bool has_had_children = false;
  };

  std::optional<State> StateOf(const JobProcess& process) const;
  void Examine(const JobProcess& process, Watched& watched);
  void Forget(const Watched& watched);

  Children& children_;
  Collector& collector_;
  std::map<ProcessId, Watched> watched_;
  std::set<std::string> reported_;
  std::string static_program_;
  uint64_t next_survey_ = 0;
};

}  // namespace ranktape
