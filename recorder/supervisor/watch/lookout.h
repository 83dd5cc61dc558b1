// How the watchers see a job, on one host or on many. It is all in durations, each measured by the
// host that it is about, so that no two clocks are ever compared.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "recorder/supervisor/collector.h"
#include "tape/job/history.h"

namespace ranktape {

// The little that says whether a closer look is due.
struct Pulse {
  uint64_t changes = 0;          // Rises with all that could change who waits for whom.
  uint64_t moves = 0;            // Differs once a worker has moved or ended. 0: none has yet.
  uint64_t quiet = kNever;       // Since then.
  uint64_t since_gone = kNever;  // Since a worker last ended.
  uint64_t longest_wait = 0;     // Of a process that waits and has not moved. 0: none waits.
  uint64_t longest_worker_wait = 0;
  uint64_t declared = 0;  // Processes that have said which rank or helper they are.
  bool has_worker = false;
  bool is_blocked_by_fault = false;
  // Quiet means nothing now: the rings are not being drained, a replay's visitor is at work, or a
  // launcher has yet to act.
  bool is_blind = false;
  // A host no longer answers. It may be lost, or be moving behind a slow file system.
  bool lacks_host = false;

  bool IsQuietFor(uint64_t time) const { return moves != 0 && quiet > time; }
  // Adds another part of the job.
  void Add(const Pulse& other);
};

// Of a process that is alive.
struct Standing {
  ProcessId process = 0;
  uint64_t still = 0;  // Since it moved.
  uint64_t own_timeout = 0;
  bool is_waiting = false;
  bool polls = false;
  bool has_spare_threads = false;
};

// What a supervisor knows beside its records.
struct Sighting {
  Pulse pulse;
  std::map<ProcessId, Standing> alive;
  std::map<ProcessId, std::string> stacks;  // Of the stalled: a frame on each line.
};

struct Sight : Sighting {
  History history;
  uint64_t waited = 0;  // For other hosts to notice the question, which cost nothing.
};

class Lookout {
 public:
  virtual ~Lookout() = default;

  // Cheap, and perhaps a moment old.
  virtual Pulse Feel() = 0;
  // The two others take in all that has happened. They give nothing if that cannot be had now.
  virtual std::optional<Pulse> FeelAfresh() = 0;
  // First notes on the tape that these processes have stalled.
  virtual std::optional<Sight> Look(const std::vector<ProcessId>& stalled) = 0;
};

// Sees what one supervisor has recorded.
class LocalLookout final : public Lookout {
 public:
  explicit LocalLookout(Collector& collector) : collector_(collector) {}

  Pulse Feel() override;
  std::optional<Pulse> FeelAfresh() override;
  std::optional<Sight> Look(const std::vector<ProcessId>& stalled) override;

  // As Look, with the ids that the processes have among all parts of the tape.
  Sighting LookInPart(uint32_t part, const std::vector<ProcessId>& stalled);
  void set_has_visitors(bool has_visitors) { has_visitors_ = has_visitors; }

 private:
  Collector& collector_;
  bool has_visitors_ = false;
};

}  // namespace ranktape
