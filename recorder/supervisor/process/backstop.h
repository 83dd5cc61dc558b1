// Lets a signal end a supervisor whose job is over, though it waits for a file system that hangs.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

namespace ranktape {

class Backstop {
 public:
  ~Backstop();

  // The job is over. From now on, a signal that asks to stop ends this process after a while,
  // whether or not another thread takes it. `signal` is one that was taken, or 0.
  // The process then exits with `exit_code`, or without one dies of the signal.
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
