// Decides, while a job runs, that it can never finish.
//
// That takes two things. The ranks must have made no progress for at least a second, and the wait
// graph of their newest records must show that some are stuck: for example, they wait for each
// other, or for a rank that has exited. Only the rules that hold on all of the job's possible
// transports count for that. A job that is merely slow is left to stall_detector.h. In a
// replay, this also notices when the workers have nothing left to do.
#pragma once

#include <optional>

#include "analysis/report/verdict.h"
#include "recorder/supervisor/watch/monitor.h"

namespace ranktape {

struct Alarm {
  Ending ending = Ending::kHang;
  // The job might still recover. A rank may give up a wait that it polls or that has a timeout, and
  // a spare thread or a launch that returns may yet break a cycle. If that has not happened after a
  // while, the alarm comes again with this flag cleared.
  bool in_doubt = false;
  Verdict verdict;
};

class HangDetector {
 public:
  // `workers` is the number of worker processes in a replay, or 0 for a live job.
  explicit HangDetector(size_t workers) : workers_(workers) {}

  // Call this often. It takes a snapshot only when the job has stopped making progress.
  std::optional<Alarm> Check(JobMonitor& monitor);

 private:
  bool IsReplay() const { return workers_ > 0; }
  bool IsDue(const JobProgress& progress) const;
  std::optional<Alarm> Judge(Snapshot& snapshot);
  static bool IsAbandoned(const Snapshot& snapshot);

  size_t workers_;
  uint64_t next_snapshot_ = 0;
  uint64_t judged_move_ = 0;  // JobProgress::moves when an idle job was last judged.
  // JobProgress::changes when no rank was found stuck. Until it changes, none can become stuck.
  std::optional<uint64_t> cleared_;
};

}  // namespace ranktape
