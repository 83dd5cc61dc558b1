// Whether one live process moves or waits, as far as its newest records show.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "tape/format/record.h"

namespace ranktape {

class Activity {
 public:
  // Returns whether the record could change who waits for whom.
  bool Observe(const Record& record, uint64_t now);
  // The same, for the mere passing of time.
  bool Age(uint64_t now);

  // When its last record that means progress was drained.
  uint64_t moved() const { return moved_; }
  bool is_worker() const { return is_worker_; }
  // The one that it or its launcher has named, or -1.
  int rank() const { return rank_; }
  bool is_rank() const { return is_rank_; }
  uint32_t name() const { return name_; }  // A text.
  // A fault has stopped it or its stream, which no wait graph shows.
  bool is_blocked_by_fault() const { return is_blocked_by_fault_; }
  bool polls() const { return polled_ != 0; }
  const std::optional<Record>& interpreter() const { return interpreter_; }
  bool IsWaiting() const { return !open_.empty() || polls(); }
  // A thread that has made no call yet may be about to. A framework's own threads never are.
  bool HasSpareThreads() const { return !has_framework_ && device_threads_.size() > 1; }
  // The longest timeout that the job itself gave to a wait that is under way, or 0.
  uint64_t OwnTimeout() const;

 private:
  struct Open {
    uint64_t sequence;
    uint32_t thread;
    bool is_aside;
    uint64_t timeout;
  };

  bool IsAside(const Record& record);
  void Identify(const Record& record);

  uint64_t moved_ = 0;
  uint64_t polled_ = 0;
  std::vector<Open> open_;  // Oldest first.
  bool is_worker_ = false;
  int rank_ = -1;
  bool is_rank_ = false;
  uint32_t name_ = 0;
  bool is_blocked_by_fault_ = false;
  bool has_framework_ = false;
  std::set<uint32_t> device_threads_;
  std::optional<Record> interpreter_;
};

}  // namespace ranktape
