// One run of one case: a process for each rank, and a deadline by which all are killed.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

#include "tests/gpu/board.h"

namespace ranktape::conformance {

using Clock = std::chrono::steady_clock;

enum class Verdict { kHolds, kDiffers, kSkipped, kNotRun };

struct Finding {
  std::string name;
  Verdict verdict;
  std::string seen;
  std::string log = {};
  std::chrono::duration<double> time = {};
};

class Trial {
 public:
  Trial(std::string name, int ranks, const Timing& waits, const Transport& transport,
        Clock::time_point deadline);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  // Never blocks. Returns whether the case is over.
  bool Poll();
  // Ends the case early. That is no hang, so it counts as not run unless it already differs.
  void Cancel();
  Finding Result() const;

 private:
  void Start(int rank);
  void Reap(int rank);
  void Blame(int rank, const std::string& what);
  void KillAll();

  const std::string name_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point deadline_;
  int board_file_;
  int log_file_;
  Board* board_;
  std::vector<pid_t> pids_;        // 0 once reaped.
  std::vector<std::string> ends_;  // How each rank ended, if badly.
  bool killed_ = false;
  bool cancelled_ = false;
};

}  // namespace ranktape::conformance
