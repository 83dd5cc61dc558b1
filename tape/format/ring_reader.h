// Reads the records that a process has committed to its ring (ring.h). The supervisor uses it to
// drain a job's rings into the tape. ReadTape uses it, read-only, to get the records that an
// unfinished tape still lacks.
//
// Reading a slot does not free it. The supervisor calls Release once the records are on the tape,
// so that they are not lost if the supervisor is killed in between.
#pragma once

#include <string>

#include "base/files.h"
#include "tape/format/chunk.h"
#include "tape/format/ring.h"

namespace ranktape {

class RingReader {
 public:
  // Maps the ring at `path`. It fails if the process has not finished setting the ring up, or if
  // the ring belongs to another recording than `session`.
  static absl::StatusOr<RingReader> Open(const std::string& path, uint64_t session, Access access);

  explicit RingReader(Mapping<Ring> ring) : ring_(std::move(ring)), next_(ring_->tail.load()) {}

  ProcessId process() const { return ring_->process; }
  // How many records the process has had to drop.
  uint64_t lost() const { return ring_->lost.load(); }
  uint64_t MemoryBytes() const { return Ring::MemoryBytes(ring_->Size()); }
  // How many slots have been read and not yet released.
  uint64_t held() const { return next_ - ring_->tail.load(); }
  // Whether it is time to write the held records out: they make a chunk that compresses well, and
  // the process should get their slots back.
  bool IsFilling() const { return held() >= Capacity() / 16; }
  bool IsHalfFull() const { return held() >= Capacity() / 2; }

  // Adds to `chunk` what was committed since the last call. At a slot that is claimed and not
  // committed, it stops and goes on from there next time. If `writer_is_gone`, it skips that slot.
  void Read(bool writer_is_gone, Chunk& chunk);

  // The number of the next slot to read.
  uint64_t position() const { return next_; }
  // Lets the process reuse the slots that have been read, or those before `position`.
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
