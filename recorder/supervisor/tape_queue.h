// Writes chunks to a tape on a background thread, so that a slow file system never keeps the
// collector from draining the job's rings. Each chunk gets a ticket, with which the collector
// learns when it may free that chunk's slots in the ring.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tape/format/writer.h"

namespace ranktape {

class TapeQueue {
 public:
  // The number of a chunk, counting from 1.
  using Ticket = uint64_t;

  TapeQueue(TapeWriter writer, const std::string& ring_folder);
  ~TapeQueue() { Stop(); }

  Ticket Append(Chunk chunk);
  bool IsWritten(Ticket ticket);
  // For a ring that must free that chunk's slots now. It waits a moment for the chunk to be
  // written. If that is not enough, it leaves a marker file among the rings until the tape has
  // caught up. The marker tells a reader that the rings do not continue where the tape ends.
  void Hurry(Ticket ticket);
  // Whether so many records wait in memory that no more should be appended.
  bool IsFull();
  // Waits until everything is written. Returns whether the tape holds the newest records.
  bool Finish();

 private:
  void Write();
  void Stop();

  TapeWriter writer_;  // Only the background thread uses it, until that has ended.
  const std::string behind_file_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_written_;
  std::vector<Chunk> waiting_;
  Ticket appended_ = 0;
  Ticket written_ = 0;
  Ticket given_up_ = 0;  // The newest chunk that is neither in a ring nor on the tape, or 0.
  uint64_t bytes_ = 0;
  bool stops_ = false;
  std::thread thread_;
};

}  // namespace ranktape
