// Notices processes of the job that run without the recorder, so that the tape does not pass for
// whole. A recorded process has its ring mapped, which /proc/PID/maps shows.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "recorder/supervisor/collector.h"
#include "recorder/supervisor/process/children.h"

namespace ranktape {

class Escapes {
 public:
  Escapes(Children& children, Collector& collector) : children_(children), collector_(collector) {}

  // Surveys the job when that is due, and puts a gap on the tape for each program that escaped.
  void Poll();
  // A static program cannot load CUDA, and many are small tools such as ldconfig. So one is a gap
  // only if it started no other program, and the job showed no rank: it may have been the job.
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
