// The reading side of a ring.
#pragma once

#include <string>

#include "base/files.h"
#include "tape/format/chunk.h"
#include "tape/format/ring.h"

namespace ranktape {

class RingReader {
 public:
  // Fails until the process has set the ring up, and for a ring of another session.
  static absl::StatusOr<RingReader> Open(const std::string& path, uint64_t session, Access access);

  explicit RingReader(Mapping<Ring> ring) : ring_(std::move(ring)), next_(ring_->tail.load()) {}

  ProcessId process() const { return ring_->process; }
  uint64_t lost() const { return ring_->lost.load(); }
  uint64_t MemoryBytes() const { return Ring::MemoryBytes(ring_->Size()); }
  // Slots that have been read and not released.
  uint64_t held() const { return next_ - ring_->tail.load(); }
  // Enough is held for a chunk that compresses well, and the writer should get it back.
  bool IsFilling() const { return held() >= Capacity() / 16; }
  bool IsHalfFull() const { return held() >= Capacity() / 2; }

  // Adds what was committed since the last call. While the writer lives, it stops at a slot that
  // is still being filled.
  void Read(bool writer_is_gone, Chunk& chunk);

  // How far it has read.
  uint64_t position() const { return next_; }
  // Lets the writer reuse what has been read. Call it once that is on the tape.
  void Release() { Release(next_); }
  void Release(uint64_t position) { ring_->tail.store(position, std::memory_order_release); }

 private:
  uint64_t Capacity() const { return Ring::Wraps(ring_->backed) ? ring_->Size() : Ring::kSlots; }
  Definition ReadDefinition(const Record& record, uint64_t head);
  bool SkipReleased(uint64_t slot);

  Mapping<Ring> ring_;
  uint64_t next_;
};

}  // namespace ranktape
