// Passes the supervisor's signals on to the job, so that each reaches the job exactly once.
//
// A signal that is sent only to the supervisor's pid must be passed on. One that is sent to many
// processes has reached the job already: Ctrl-C, `kill -- -PGID`, `pkill -f train.py`, or Slurm's
// signal to every process of an `srun`. The kernel does not say which kind a signal is. So the
// supervisor keeps an idle child, called the witness, which has the job's Unix process group and
// command line, and reports the signals that it gets. A signal is passed on only if the witness did
// not get it too.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "recorder/supervisor/process/signal_inbox.h"

namespace ranktape {

class SignalRelay {
 public:
  // `job` is the pid of `command`. Signals must be blocked, as by a SignalInbox.
  SignalRelay(int job, const std::vector<std::string>& command);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  // The witness's pid, or 0 if it could not be started. Every signal is then passed on.
  int witness() const { return witness_; }
  void Add(const Signal& signal) { waiting_.push_back(signal); }
  bool IsBusy() const { return !waiting_.empty(); }
  // Passes on the signals that the witness has not reported in time. Call it often, and only until
  // the job has been reaped.
  void Poll();

 private:
  void FollowJobsGroup();
  void HearWitness(bool until_now);
  void Pass(const Signal& signal) const;
  void NoteArrival(int signal);
  void SuspendWithJob();

  const int job_;
  int witness_ = 0;
  Descriptor line_;  // The connection to the witness.
  bool has_left_group_ = false;
  uint64_t polled_ = 0;
  std::deque<Signal> waiting_;
  std::deque<Signal> witnessed_;
  Signal suspension_;  // The latest signal such as Ctrl-Z, until the job has stopped.
};

}  // namespace ranktape
