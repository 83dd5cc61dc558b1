// The ring's guarantees: nothing committed is lost, repeated, reordered or torn.

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "tape/ring_reader.h"

namespace ranktape {
namespace {

constexpr uint32_t kThreads = 4;
constexpr uint64_t kSession = 7;
constexpr uint64_t kPatience = 120 * kSecond;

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
    if (chunk.empty()) std::this_thread::yield();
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

TEST_F(RingTest, ThreadsLoseNothingOverSeveralLaps) {
  constexpr uint64_t kEach = Ring::kSlots;
  // ThreadSanitizer follows addresses, so slots are checked and released in the same mapping.
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (uint32_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([this, thread](const std::stop_token& stop) {
      for (uint64_t i = 0; i < kEach && !stop.stop_requested();) {
        ring_->TryAppend(Numbered(thread, i)) != 0 ? void(++i) : std::this_thread::yield();
      }
    });
  }
  const uint64_t deadline = Now() + kPatience;
  for (uint64_t slot = 0; slot < kThreads * kEach;) {
    ASSERT_LT(Now(), deadline);
    const uint64_t end = slot + Read().records.size();
    for (; slot < end; ++slot) {
      ASSERT_TRUE(ring_->IsCommitted(slot));
      const Record record = ring_->slots[slot % Ring::kSlots];
      ASSERT_EQ(record.time, seen_[record.thread]++);
      ASSERT_EQ(record.amount, ~record.time);
    }
    ring_->tail = end;
    std::this_thread::yield();
  }
  for (const uint64_t count : seen_) EXPECT_EQ(count, kEach);
}

struct Committed {
  std::atomic<uint64_t> counts[kThreads];
};

[[noreturn]] void WriteUntilKilled(Ring& ring, Committed& committed) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (uint32_t thread = 0; thread < kThreads; ++thread) {
    std::thread([&ring, &count = committed.counts[thread], thread] {
      // Less than a lap in all, so that no slot has two writers.
      while (count < Ring::kSlots / kThreads) {
        if (ring.TryAppend(Numbered(thread, count)) != 0) ++count;
        if (count % 64 == 0) std::this_thread::yield();
      }
    }).detach();
  }
  while (true) pause();
}

TEST_F(RingTest, AKilledWriterLosesNoCommittedRecord) {
  for (uint64_t round = 0; round < 40; ++round) {
    SCOPED_TRACE(round);
    const std::string counts = folder_.path() + "/counts" + std::to_string(round);
    const Mapping<Committed> committed = MapFile<Committed>(counts, Access::kCreate).value();
    std::fill(std::begin(seen_), std::end(seen_), 0);
    const uint64_t target = ring_->head + 1 + round * round * 11;
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) WriteUntilKilled(*ring_, *committed);
    const uint64_t deadline = Now() + kPatience;
    while (ring_->head < target && Now() < deadline) Drain(false);
    kill(child, SIGKILL);
    ASSERT_EQ(waitpid(child, nullptr, 0), child);
    ASSERT_GE(ring_->head, target);

    Drain(true);
    for (uint32_t thread = 0; thread < kThreads; ++thread) {
      // A thread may die between committing a record and counting it.
      EXPECT_GE(seen_[thread], committed->counts[thread]);
      EXPECT_LE(seen_[thread], committed->counts[thread] + 1);
    }
  }
}

}  // namespace
}  // namespace ranktape
