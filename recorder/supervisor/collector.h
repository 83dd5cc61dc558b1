// Moves records from a session's rings onto the tape, and keeps track of who is moving.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/privacy/secrets.h"
#include "recorder/shared/session.h"
#include "recorder/supervisor/activity.h"
#include "recorder/supervisor/symbols/symbols.h"
#include "recorder/supervisor/tape_queue.h"
#include "tape/format/ring_reader.h"

namespace ranktape {

class Collector {
 public:
  Collector(TapeWriter writer, const Header& header, Session& session)
      : queue_(std::move(writer), header.ring_folder), header_(header), session_(session) {}

  // Drains the rings. With `flush`, all that they held is then in the window and on its way to the
  // tape. Returns whether one is filling fast.
  bool Poll(bool flush);
  // Writes a record of the supervisor's own.
  void Note(Record record, const std::string& text = "");

  // The job is over, so that what the rings hold is all that can still come.
  void DrainForGood() {
    ends_ = true;
    Poll(true);
  }
  // Ends the tape. Returns whether it holds the newest records.
  bool Finish();

  const Header& header() const { return header_; }
  // The newest of what has been flushed.
  const Window& window() const { return window_; }
  // Rises with all that could change who waits for whom.
  uint64_t changes() const { return changes_; }
  // Of the processes that are alive.
  const std::map<ProcessId, Activity>& activities() const { return activities_; }
  // How many processes have said which rank or helper they are.
  size_t declared() const { return declared_; }
  // When a worker last moved or ended.
  uint64_t moved() const { return moved_; }
  uint64_t last_worker_gone() const { return last_worker_gone_; }
  // The tape is so far behind that the rings are left to fill.
  bool is_held_up() const { return is_held_up_; }
  bool has_seen_nccl() const { return has_seen_nccl_; }
  // Removes the shared-memory objects that the job created and left.
  void RemoveSharedMemory() const;

 private:
  // Several steps of a large model, and yet quick to judge.
  static constexpr size_t kWindowLength = 1 << 14;

  struct Source {
    RingReader ring;
    Chunk pending;
    uint64_t flushed = 0;
    uint64_t gone = 0;     // When its process was first seen to have ended.
    uint64_t lost = 0;     // As the tape has it.
    uint64_t checked = 0;  // When the process was last seen alive.
    // Slots before `position` can be released once that chunk is written.
    TapeQueue::Ticket ticket = 0;
    uint64_t position = 0;
  };

  // The ring of a dead process, which is kept until its records are written.
  struct SpentRing {
    TapeQueue::Ticket ticket;
    uint64_t bytes;
  };

  void FindSources();
  bool IsGone(Source& source, bool is_urgent);
  // Returns how many records came.
  size_t Drain(Source& source, bool is_gone);
  void Flush(Source& source, bool is_urgent);
  void MaskExceptions(Chunk& chunk);
  void RemoveSpentRings();
  void Append(Chunk chunk);

  TapeQueue queue_;
  TapeQueue::Ticket ticket_ = 0;  // The newest.
  Header header_;
  Session& session_;
  Window window_{kWindowLength, /*attempts=*/2};
  Symbols symbols_;
  Masker masker_;
  std::map<std::string, Source> sources_;   // By file name.
  std::map<std::string, SpentRing> spent_;  // By file name.
  std::map<ProcessId, Activity> activities_;
  std::set<std::string> shared_memory_;
  uint64_t moved_ = 0;
  uint64_t ended_ = 0;
  uint64_t last_worker_gone_ = 0;
  size_t declared_ = 0;
  uint64_t changes_ = 0;
  uint64_t sequence_ = 0;
  bool has_seen_nccl_ = false;
  std::set<std::string> gaps_;  // Those that have been announced.
  bool is_held_up_ = false;
  bool ends_ = false;
  bool has_unrecorded_ = false;
};

}  // namespace ranktape
