#include "tape/format/ring_reader.h"

#include <bit>

namespace ranktape {

absl::StatusOr<RingReader> RingReader::Open(const std::string& path, uint64_t session,
                                            Access access) {
  ASSIGN_OR_RETURN(Mapping<Ring> ring, MapFile<Ring>(path, access));
  if (ring->magic.load() != Ring::kMagic || ring->session != session) {
    return CannotRun(path + " is not a ring of this tape");
  }
  return RingReader(std::move(ring));
}

Definition RingReader::ReadDefinition(const Record& record, uint64_t head) {
  Definition definition{.id = record.number};
  const size_t size = std::min<size_t>(
      {record.amount, Ring::kMaxDefinitionBytes, (head - next_) * Ring::kBytesPerSlot});
  for (size_t offset = 0; offset < size; offset += Ring::kBytesPerSlot) {
    definition.text.append(ring_->Body(next_++), std::min(Ring::kBytesPerSlot, size - offset));
  }
  if (record.kind == Kind::kDefineStack && size >= sizeof(uint32_t)) {
    definition.stack.resize(size / sizeof(uint32_t));
    std::memcpy(definition.stack.data(), definition.text.data(),
                definition.stack.size() * sizeof(uint32_t));
    definition.text.clear();
  }
  return definition;
}

// A second reader, beside the supervisor, may find that a slot was reused while it was reading.
bool RingReader::SkipReleased(uint64_t slot) {
  const uint64_t tail = ring_->tail.load();
  if (tail > slot) next_ = tail;
  return tail > slot;
}

void RingReader::Read(bool writer_is_gone, Chunk& chunk) {
  chunk.process = process();
  chunk.lost = lost();
  const uint64_t claimed = ring_->head.load();
  // A job can scribble on its own ring.
  if (!std::has_single_bit(ring_->Size()) || ring_->Size() > Ring::kSlots) return;
  SkipReleased(next_);
  const uint64_t head = std::min(claimed, next_ + ring_->Size());
  while (next_ < head) {
    const uint64_t slot = next_;
    if (!ring_->IsCommitted(slot)) {
      if (SkipReleased(slot)) continue;
      if (!writer_is_gone && slot >= ring_->abandoned.load()) return;
      ++next_;
      continue;
    }
    const Record record = ring_->At(next_++);
    if (record.kind == Kind::kDefineText || record.kind == Kind::kDefineStack) {
      Definition definition = ReadDefinition(record, head);
      if (!SkipReleased(slot)) chunk.definitions.push_back(std::move(definition));
    } else if (!SkipReleased(slot)) {
      chunk.records.push_back(record);
    }
  }
}

}  // namespace ranktape
