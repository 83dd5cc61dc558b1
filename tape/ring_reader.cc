#include "tape/ring_reader.h"

namespace ranktape {

absl::StatusOr<RingReader> RingReader::Open(const std::string& path, uint64_t session,
                                            Access access) {
  ASSIGN_OR_RETURN(Mapping<Ring> ring, MapFile<Ring>(path, access));
  if (ring->magic.load() != Ring::kMagic || ring->session != session) {
    return CannotRun(path + " is not a ring of this tape");
  }
  return RingReader(std::move(ring));
}

Definition RingReader::ReadDefinition(const Record& record) {
  Definition definition{.id = record.number};
  const size_t size = std::min<size_t>(record.amount, Ring::kMaxDefinitionBytes);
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

void RingReader::Read(bool writer_is_gone, Chunk& chunk) {
  chunk.process = process();
  chunk.lost = lost();
  const uint64_t head = std::min(ring_->head.load(), next_ + Ring::kSlots);
  while (next_ < head) {
    if (!ring_->IsCommitted(next_)) {
      if (!writer_is_gone && next_ >= ring_->abandoned.load()) return;
      ++next_;
      continue;
    }
    const Record record = ring_->slots[next_++ % Ring::kSlots];
    if (record.kind == Kind::kDefineText || record.kind == Kind::kDefineStack) {
      chunk.definitions.push_back(ReadDefinition(record));
    } else {
      chunk.records.push_back(record);
    }
  }
}

}  // namespace ranktape
