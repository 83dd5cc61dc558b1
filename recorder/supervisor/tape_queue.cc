#include "recorder/supervisor/tape_queue.h"

#include <chrono>
#include <cstdio>

#include "base/words.h"

namespace ranktape {
namespace {

// Three million records: minutes of a busy host.
constexpr uint64_t kMostQueuedBytes = 256 << 20;
// Enough for a disk, and far too short for a ring to fill.
constexpr std::chrono::milliseconds kMoment(5);

uint64_t BytesInMemory(const Chunk& chunk) {
  uint64_t bytes = sizeof chunk + chunk.records.size() * sizeof(Record);
  for (const Definition& definition : chunk.definitions)
    bytes +=
        sizeof definition + definition.text.size() + definition.stack.size() * sizeof(uint32_t);
  return bytes;
}

}  // namespace

TapeQueue::TapeQueue(TapeWriter writer, const std::string& ring_folder)
    : writer_(std::move(writer)),
      behind_file_(ring_folder + kBehindFile),
      thread_([this] { Write(); }) {}

TapeQueue::Ticket TapeQueue::Append(Chunk chunk) {
  const std::lock_guard lock(mutex_);
  bytes_ += BytesInMemory(chunk);
  waiting_.push_back(std::move(chunk));
  has_work_.notify_one();
  return ++appended_;
}

bool TapeQueue::IsWritten(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  return written_ >= ticket;
}

void TapeQueue::Hurry(Ticket ticket) {
  std::unique_lock lock(mutex_);
  if (given_up_ == 0) {
    if (has_written_.wait_for(lock, kMoment, [&] { return written_ >= ticket; })) return;
    WriteFile(behind_file_, "").IgnoreError();
  }
  given_up_ = std::max(given_up_, ticket);
}

bool TapeQueue::IsFull() {
  const std::lock_guard lock(mutex_);
  return bytes_ > kMostQueuedBytes;
}

void TapeQueue::Write() {
  bool has_warned = false;
  for (std::unique_lock lock(mutex_);;) {
    has_work_.wait(lock, [&] { return stops_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const std::vector<Chunk> chunks = std::exchange(waiting_, {});
    lock.unlock();
    if (const absl::Status status = writer_.Append(chunks);
        !status.ok() && !std::exchange(has_warned, true)) {
      std::fprintf(stderr, "ranktape: %s. The job goes on, and so will the tape if it can.\n",
                   Printable(MessageOf(status)).c_str());
    }
    lock.lock();
    written_ += chunks.size();
    for (const Chunk& chunk : chunks) bytes_ -= BytesInMemory(chunk);
    if (given_up_ != 0 && written_ >= given_up_) {
      given_up_ = 0;
      unlink(behind_file_.c_str());
    }
    has_written_.notify_one();
  }
}

void TapeQueue::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stops_ = true;
  }
  has_work_.notify_one();
  if (thread_.joinable()) thread_.join();
}

bool TapeQueue::Finish() {
  Stop();
  const absl::Status status = writer_.Recover();
  if (status.ok()) return true;
  std::fprintf(stderr, "ranktape: %s. The end of the run is not recorded.\n",
               Printable(MessageOf(status)).c_str());
  return false;
}

}  // namespace ranktape
