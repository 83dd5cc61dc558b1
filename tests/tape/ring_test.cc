// The ring's guarantees: nothing committed is lost, repeated, reordered or torn.
// tests/recorder/preload/journal_test.cc has the threads and the kills.

#include <gtest/gtest.h>

#include <numeric>

#include "tape/format/ring_reader.h"

namespace ranktape {
namespace {

constexpr uint32_t kThreads = 4;
constexpr uint64_t kSession = 7;

// Its first and last fields show whether it is whole.
Record Numbered(uint32_t thread, uint64_t index) {
  return {.time = index,
          .amount = ~index,
          .thread = thread,
          .kind = Kind::kCall,
          .reduction = static_cast<Reduction>(index)};
}

class RingTest : public testing::Test {
 protected:
  void SetUp() override {
    ring_ = MapFile<Ring>(path_, Access::kCreate).value();
    ring_->session = kSession;
    ring_->backed = Ring::kSlots;
    ring_->magic = Ring::kMagic;
    reader_ = RingReader::Open(path_, kSession, Access::kWrite);
    ASSERT_TRUE(reader_.ok());
  }

  Chunk Read(bool writer_is_gone = false) {
    Chunk chunk;
    reader_->Read(writer_is_gone, chunk);
    return chunk;
  }

  // Reads and releases, and checks that each thread's records come whole and in order.
  size_t Drain(bool writer_is_gone) {
    const Chunk chunk = Read(writer_is_gone);
    reader_->Release();
    size_t wrong = 0;
    for (const Record& record : chunk.records) {
      Record expected = Numbered(record.thread, seen_[record.thread % kThreads]++);
      expected.sequence = record.sequence;
      wrong += std::memcmp(&record, &expected, sizeof record) != 0 ? 1 : 0;
    }
    EXPECT_EQ(wrong, 0U);
    return chunk.records.size();
  }

  uint64_t Define(Kind kind, uint32_t id, const void* bytes, size_t size) {
    return ring_->TryAppend({.amount = size, .number = id, .kind = kind}, bytes, size);
  }

  TempFolder folder_ = TempFolder::InMemory().value();
  std::string path_ = folder_.path() + "/1.ring";
  Mapping<Ring> ring_;
  absl::StatusOr<RingReader> reader_;
  uint64_t seen_[kThreads] = {};
};

TEST_F(RingTest, OpensOnlyWhenSetUpForThisSession) {
  EXPECT_FALSE(RingReader::Open(path_, kSession + 1, Access::kRead).ok());
  ring_->magic = 0;
  EXPECT_FALSE(RingReader::Open(path_, kSession, Access::kRead).ok());
}

TEST_F(RingTest, AFullOneRefusesUntilItIsReleased) {
  for (uint64_t i = 0; i < Ring::kSlots; ++i) ASSERT_EQ(ring_->TryAppend(Numbered(0, i)), i + 1);
  EXPECT_EQ(ring_->TryAppend({}), 0U);
  EXPECT_EQ(Read().records.size(), Ring::kSlots);
  EXPECT_EQ(reader_->held(), Ring::kSlots);
  EXPECT_EQ(ring_->TryAppend({}), 0U);
  reader_->Release();
  EXPECT_EQ(ring_->TryAppend({}), Ring::kSlots + 1);
}

TEST_F(RingTest, SlotsWithoutMemoryAreNotTouched) {
  ring_->backed = 2;
  EXPECT_EQ(ring_->TryAppend({}), 1U);
  EXPECT_EQ(Define(Kind::kDefineText, 1, "a", 1), 0U);
  EXPECT_EQ(ring_->TryAppend({}), 2U);
  EXPECT_EQ(ring_->TryAppend({}), 0U);
}

TEST_F(RingTest, ADefinitionMayWrapAround) {
  for (uint64_t i = 0; i < Ring::kSlots - 2; ++i) ring_->TryAppend(Numbered(0, i));
  Drain(false);
  std::string text;
  while (text.size() < 3 * Ring::kBytesPerSlot) text += std::to_string(text.size());
  const std::vector<uint32_t> stack = {1, 5, 3};
  ASSERT_NE(Define(Kind::kDefineText, 1, text.data(), text.size()), 0U);
  ASSERT_NE(Define(Kind::kDefineStack, 2, stack.data(), stack.size() * sizeof stack[0]), 0U);
  ASSERT_NE(ring_->TryAppend({.kind = Kind::kStep}), 0U);

  const Chunk chunk = Read();
  ASSERT_EQ(chunk.definitions.size(), 2U);
  EXPECT_EQ(chunk.definitions[0].text, text);
  EXPECT_EQ(chunk.definitions[1].id, 2U);
  EXPECT_EQ(chunk.definitions[1].stack, stack);
  ASSERT_EQ(chunk.records.size(), 1U);
  EXPECT_EQ(chunk.records[0].kind, Kind::kStep);
}

TEST_F(RingTest, AHoleIsSkippedOnlyOnceItsWriterIsGone) {
  ring_->TryAppend(Numbered(0, 0));
  ++ring_->head;
  ring_->TryAppend(Numbered(0, 1));
  EXPECT_EQ(Drain(false), 1U);
  EXPECT_EQ(Drain(false), 0U);
  EXPECT_EQ(Drain(true), 1U);
}

TEST_F(RingTest, AHoleFromBeforeAnExecIsSkipped) {
  ring_->abandoned = ++ring_->head;
  ring_->TryAppend(Numbered(0, 0));
  EXPECT_EQ(Drain(false), 1U);
}

TEST_F(RingTest, OneThatCannotGrowWrapsAtItsSize) {
  ring_->backed = 4;
  for (uint64_t i = 0; i < 4; ++i) ring_->TryAppend(Numbered(0, i));
  EXPECT_EQ(Drain(false), 4U);
  EXPECT_EQ(ring_->TryAppend({}), 0U);
  ring_->backed |= Ring::kFinal;
  for (uint64_t i = 4; i < 8; ++i) EXPECT_EQ(ring_->TryAppend(Numbered(0, i)), i + 1);
  EXPECT_EQ(ring_->TryAppend({}), 0U);
  EXPECT_EQ(ring_->slots[4].sequence, 0U);
  EXPECT_EQ(Read().records.size(), 4U);
  EXPECT_TRUE(reader_->IsFilling() && reader_->IsHalfFull());
}

TEST_F(RingTest, ASecondReaderSkipsWhatWasReused) {
  ring_->backed = 4 | Ring::kFinal;
  RingReader second = RingReader::Open(path_, kSession, Access::kRead).value();
  for (uint64_t i = 0; i < 4; ++i) ring_->TryAppend(Numbered(0, i));
  Drain(false);
  for (uint64_t i = 4; i < 6; ++i) ring_->TryAppend(Numbered(0, i));
  Chunk chunk;
  second.Read(false, chunk);
  ASSERT_EQ(chunk.records.size(), 2U);
  EXPECT_EQ(chunk.records[0].sequence, 5U);
}

TEST_F(RingTest, AScribbledOneIsNotReadPastItsEnd) {
  ring_->TryAppend({.amount = ~uint64_t{0}, .kind = Kind::kDefineText});
  EXPECT_EQ(Read().definitions.at(0).text, "");
  ring_->head = ~uint64_t{0};
  for (const uint64_t backed : {uint64_t{0}, uint64_t{6}, 2 * Ring::kSlots, Ring::kSlots}) {
    ring_->backed = backed;
    EXPECT_TRUE(Read(true).empty());
  }
}

TEST_F(RingTest, EveryFieldArrives) {
  uint8_t bytes[sizeof(Record)];
  std::iota(std::begin(bytes), std::end(bytes), 0x80);
  auto record = std::bit_cast<Record>(bytes);
  record.sequence = ring_->TryAppend(record);
  EXPECT_EQ(std::memcmp(&Read().records.at(0), &record, sizeof record), 0);
}

}  // namespace
}  // namespace ranktape
