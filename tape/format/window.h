// The newest records of each process of a job, and a recap of the older ones: enough to go on
// from, in memory that does not grow with the length of the run.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "tape/format/chunk.h"
#include "tape/format/record_summary.h"

namespace ranktape {

class Window {
 public:
  using Ids = absl::flat_hash_set<uint32_t>;

  // `length` is how many records of a worker are kept as they are, and `attempts` for how many
  // starts of the ranks the dead are.
  Window(size_t length, size_t attempts) : length_(length), attempts_(attempts) {}

  void Add(const Chunk& chunk);
  // Gives one chunk for each process, which stands for all that was added.
  void Restate(const std::function<void(const Chunk&)>& visit) const;
  // Gives the chunk the definitions that its records use and `known` lacks, and adds their ids.
  void Define(Chunk& chunk, Ids& known) const;

  // Empty if it is not defined.
  std::string Text(ProcessId process, uint32_t id) const;
  // Innermost first.
  std::vector<std::string> Frames(ProcessId process, uint32_t stack) const;
  size_t length() const { return length_; }
  // How many different ranks have shown up.
  size_t ranks() const { return ranks_.size(); }

 private:
  // The dead of one role never push out those of another.
  enum Role { kOther, kWorker, kMember, kRoles };
  struct Queue {
    std::vector<Record> records;
    size_t oldest = 0;
  };
  struct Process {
    RecordSummary summary;
    // Apart, so that neither tensors nor a log can push a rank's last calls out.
    Queue work;
    Queue tensors;
    Queue background;
    absl::flat_hash_map<uint32_t, Definition> definitions;
    uint64_t lost = 0;
    Role role = kOther;
  };

  void Push(Process& process, const Record& record) const;
  void Bury(const Record& gone);
  Chunk Restate(ProcessId id) const;
  void Prune(ProcessId id);

  size_t length_;
  size_t attempts_;
  std::map<ProcessId, Process> processes_;
  std::set<int64_t> ranks_;
  // The `gone` records of the dead that are still kept.
  std::deque<Record> dead_[kRoles];
};

}  // namespace ranktape
