// Makes sure that Ctrl-C or SIGTERM can end a supervisor that is stuck closing its tape.
//
// The supervisor blocks signals and reads them in its main loop. After the job is over it may wait
// for a file system that hangs, and then it reads none. This timer's thread watches for such a
// signal, allows 15 seconds for the tape to close, and then ends the process.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

namespace ranktape {

class ShutdownTimer {
 public:
  ~ShutdownTimer();

  // Call this when the job is over. From then on, a signal that asks to stop starts the timer,
  // whether or not another thread reads it. `signal` is one that has already been read, or 0. When
  // the time is up, the process exits with `exit_code`, or dies of the signal if there is none.
  void Arm(int signal, std::optional<int> exit_code);

 private:
  void Watch();

  std::mutex mutex_;
  std::condition_variable changed_;
  int signal_ = 0;
  std::optional<int> exit_code_;
  bool stops_ = false;
  std::thread thread_;
};

}  // namespace ranktape
