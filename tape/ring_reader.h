// The reading side of a ring.
#pragma once

#include <string>

#include "tape/chunk.h"
#include "tape/files.h"
#include "tape/ring.h"

namespace ranktape {

inline constexpr std::string_view kRingSuffix = ".ring";

class RingReader {
 public:
  // Fails until the process has set the ring up, and for a ring of another session.
  static absl::StatusOr<RingReader> Open(const std::string& path, uint64_t session, Access access);

  ProcessId process() const { return ring_->process; }
  uint64_t lost() const { return ring_->lost.load(); }
  // Slots that have been read and not released.
  uint64_t held() const { return next_ - ring_->tail.load(); }

  // Adds what was committed since the last call. While the writer lives, it stops at a slot that
  // is still being filled.
  void Read(bool writer_is_gone, Chunk& chunk);

  // Lets the writer reuse what has been read. Call it once that is on the tape.
  void Release() { ring_->tail.store(next_, std::memory_order_release); }

 private:
  explicit RingReader(Mapping<Ring> ring) : ring_(std::move(ring)), next_(ring_->tail.load()) {}
  Definition ReadDefinition(const Record& record);

  Mapping<Ring> ring_;
  uint64_t next_;
};

}  // namespace ranktape
