// Decides, while a job runs, that it can no longer finish. That takes quiet and proof: the ranks
// have stood still for a second, and the wait graph of the tape so far shows some of them stuck.
#pragma once

#include <optional>
#include <string>

#include "analysis/verdict.h"
#include "recorder/collector.h"

namespace ranktape {

class Watcher {
 public:
  // `workers` is how many a replay has, or 0 for a live job.
  Watcher(std::string tape, size_t workers) : tape_(std::move(tape)), workers_(workers) {}

  // Call it often. It reads the tape only when the job has gone quiet.
  std::optional<Ending> Check(Collector& collector);

  // Of the hang that Check found.
  const Verdict& verdict() const { return verdict_; }

 private:
  bool IsReplay() const { return workers_ > 0; }
  bool IsDue(const Collector& collector, uint64_t now) const;
  std::optional<Ending> Judge(History& history, const Collector& collector, uint64_t now);
  static bool IsAbandoned(const Job& job, const Collector& collector, uint64_t quiet);

  std::string tape_;
  size_t workers_;
  uint64_t next_look_ = 0;
  uint64_t attempt_began_ = 0;  // Only the newest attempt of a restarted job can hang.
  Verdict verdict_;
};

}  // namespace ranktape
