// Writes a tape on a thread of its own, so that a slow file system holds up no ring.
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
  // Counts the chunks, from 1.
  using Ticket = uint64_t;

  TapeQueue(TapeWriter writer, const std::string& ring_folder);
  ~TapeQueue() { Stop(); }

  Ticket Append(Chunk chunk);
  bool IsWritten(Ticket ticket);
  // Lets a ring give up that chunk's records now. If they do not reach the tape within a moment,
  // readers are told not to go on from the rings until they have.
  void Hurry(Ticket ticket);
  // So much waits in memory that no more should come.
  bool IsFull();
  // Waits for all to be written. Returns whether the tape holds the newest records.
  bool Finish();

 private:
  void Write();
  void Stop();

  TapeWriter writer_;  // The thread's, until that has ended.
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
