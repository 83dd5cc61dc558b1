// Decides, while a job runs, that it can no longer finish. That takes quiet and proof: the ranks
// have stood still for a second, and the wait graph of their newest records shows some stuck.
#pragma once

#include <optional>

#include "analysis/diagnosis/verdict.h"
#include "recorder/supervisor/watch/lookout.h"

namespace ranktape {

struct Alarm {
  Ending ending = Ending::kHang;
  // A rank may give up a wait that it polls or gave a timeout, and a spare thread may yet break a
  // cycle. The alarm comes again without doubt if that has not happened after a while.
  bool in_doubt = false;
  Verdict verdict;
};

class Watcher {
 public:
  // `workers` is how many a replay has, or 0 for a live job.
  explicit Watcher(size_t workers) : workers_(workers) {}

  // Call it often. It judges the job only when that has gone quiet.
  std::optional<Alarm> Check(Lookout& lookout);

 private:
  bool IsReplay() const { return workers_ > 0; }
  bool IsDue(const Pulse& pulse) const;
  std::optional<Alarm> Judge(Sight& sight);
  static bool IsAbandoned(const Sight& sight);

  size_t workers_;
  uint64_t next_look_ = 0;
  uint64_t judged_move_ = 0;  // The last move before a quiet that has been judged.
  // The pulse's changes when no rank was stuck. Time alone does not alter that.
  std::optional<uint64_t> cleared_;
};

}  // namespace ranktape
