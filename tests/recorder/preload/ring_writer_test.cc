// The preload's ring writer, linked in for the sanitizers: with many threads, and killed.

#include "recorder/preload/ring_writer.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <latch>
#include <random>
#include <thread>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "recorder/shared/proc_stat.h"
#include "tape/format/ring_reader.h"

namespace ranktape::preload {
namespace {

constexpr uint32_t kThreads = 4;
constexpr uint64_t kPatience = 200 * kSecond;
// A sanitizer makes a writer ten times as slow, and its start a hundred times.
constexpr int kMinKills = SANITIZED ? 30 : 1000;
constexpr uint64_t kMaxLifetime = (SANITIZED ? 20 : 1) * kMillisecond;

// Shared between the threads, and long enough to take up to four slots.
std::string TextOf(uint64_t index) {
  return std::string(index / 8 % 200, 'x') + std::to_string(index / 8);
}

// Returns whether it was committed.
bool Write(uint32_t writer, uint64_t index) {
  const uint32_t text = TextId(TextOf(index).c_str());
  const uint32_t known = KnownStack(index / 8);
  const uint32_t stack = known != 0 || text == 0 ? known : DefineStack(index / 8, &text, 1);
  return text != 0 && stack != 0 &&
         Emit({.object = index,
               .amount = ~index,
               .stack = stack,
               .text = text,
               .number = writer,
               .kind = Kind::kCall,
               .reduction = static_cast<Reduction>(index)}) != 0;
}

// Checks that each thread's records come whole, in order, and after what they refer to.
struct Checker {
  void Drain(RingReader& reader, bool writer_is_gone) {
    Chunk chunk;
    reader.Read(writer_is_gone, chunk);
    reader.Release();
    for (Definition& definition : chunk.definitions) {
      const size_t bytes = definition.text.size() + definition.stack.size() * sizeof(uint32_t);
      slots += Ring::SlotsFor(bytes);
      definitions[definition.id] = std::move(definition);
    }
    for (const Record& record : chunk.records) {
      const uint64_t index = seen[record.number % kThreads]++;
      const std::vector<uint32_t>& stack = definitions[record.stack].stack;
      const bool is_right =
          record.object == index && record.amount == ~index && record.thread != 0 &&
          record.reduction == static_cast<Reduction>(index) && record.sequence > sequence &&
          record.time != 0 && definitions[record.text].text == TextOf(index) && stack.size() == 1 &&
          definitions[stack[0]].text == TextOf(index);
      wrong += is_right ? 0 : 1;
      sequence = record.sequence;
      ++slots;
    }
    if (chunk.empty() && !writer_is_gone) usleep(50);
  }

  std::unordered_map<uint32_t, Definition> definitions;
  uint64_t seen[kThreads] = {};
  uint64_t sequence = 0;
  uint64_t slots = 0;
  uint64_t wrong = 0;
};

class RingWriterTest : public testing::Test {
 protected:
  void SetUp() override {
    shared_ = MapFile<Session>(folder_.path() + "/" + kSessionFile, Access::kCreate).value();
    shared_->supervisor = getpid();
    setenv(kSessionVariable, folder_.path().c_str(), 1);
  }

  // In the writer's own mapping, since ThreadSanitizer follows addresses.
  static RingReader Open() {
    OpenRingWriter(false);
    return RingReader(Mapping<Ring>(own_ring));
  }

  TempFolder folder_ = TempFolder::InMemory().value();
  Mapping<Session> shared_;
};

TEST_F(RingWriterTest, ThreadsLoseNothingWhileTheRingGrowsAndWraps) {
  constexpr uint64_t kEach = Ring::kSlots / kThreads;
  shared_->lossless = true;
  RingReader reader = Open();
  std::atomic<uint32_t> running = kThreads;
  std::vector<std::jthread> threads(kThreads);
  for (uint32_t writer = 0; writer < kThreads; ++writer) {
    threads[writer] = std::jthread([&, writer] {
      for (uint64_t index = 0; index < kEach; ++index) Write(writer, index);
      --running;
    });
  }
  Checker checker;
  while (running > 0) checker.Drain(reader, false);
  checker.Drain(reader, false);
  EXPECT_EQ(checker.wrong, 0U);
  EXPECT_EQ(reader.lost(), 0U);
  EXPECT_GT(own_ring->head, Ring::kSlots);
  for (const uint64_t count : checker.seen) EXPECT_EQ(count, kEach);
}

TEST_F(RingWriterTest, AFullRingDropsAndCountsWithoutChangingErrno) {
  RingReader reader = Open();
  errno = EDOM;
  for (uint64_t i = 0; i < Ring::kSlots + 3; ++i) Emit({.kind = Kind::kStep});
  EXPECT_EQ(TextId("no room"), 0U);
  EXPECT_EQ(errno, EDOM);
  EXPECT_EQ(reader.lost(), 4U);
  Checker().Drain(reader, false);
  EXPECT_NE(TextId("no room"), 0U);
}

TEST_F(RingWriterTest, EverNewTextsDisplaceOthersAndGetTheirOwnIds) {
  // Half as many again as the table holds.
  constexpr uint32_t kTexts = 3 << 16;
  RingReader reader = Open();
  uint32_t hot = TextId("hot");
  uint32_t displaced = 0;
  for (uint32_t i = 0; i < kTexts; ++i) {
    const std::string text = std::to_string(i);
    const uint32_t id = TextId(text.c_str());
    ASSERT_EQ(id, own_ring->last_id);
    ASSERT_EQ(TextId(text.c_str()), id);
    if (i % 1024 != 0) continue;
    displaced += std::exchange(hot, TextId("hot")) != TextId("hot") ? 1 : 0;
    own_ring->tail = own_ring->head.load();
  }
  EXPECT_LT(displaced, 10U);
  const uint32_t before = own_ring->last_id;
  for (int i = 0; i < 1000; ++i) TextId(std::to_string(i).c_str());
  EXPECT_GT(own_ring->last_id, before);
  EXPECT_EQ(reader.lost(), 0U);
}

struct Committed {
  std::atomic<uint64_t> counts[kThreads];
};

void SetTimer(int signal, long nanoseconds, long interval) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = signal;
  timer_t timer{};
  const itimerspec when{{0, interval}, {0, nanoseconds}};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) _exit(1);
  timer_settime(timer, 0, &when, nullptr);
}

// Timers interrupt at any instruction. One holds a thread up now and then, so that others overtake
// it even on one core, and the other kills.
[[noreturn]] void WriteUntilKilled(Committed& committed, long lifetime, bool stays_small) {
  OpenRingWriter(false);
  if (stays_small) own_ring->backed |= Ring::kFinal;
  std::latch ready(kThreads);
  std::latch go(1);
  for (uint32_t writer = 0; writer < kThreads; ++writer) {
    std::thread([&, writer] {
      ready.count_down();
      go.wait();
      for (auto& count = committed.counts[writer];;)
        Write(writer, count) ? void(++count) : void(usleep(20));
    }).detach();
  }
  std::signal(SIGALRM, [](int) {
    const int error = errno;
    usleep(20);
    errno = error;
  });
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  pthread_sigmask(SIG_BLOCK, &alarm, nullptr);
  ready.wait();
  SetTimer(SIGKILL, lifetime, 0);
  SetTimer(SIGALRM, 100'000, 300'000);
  go.count_down();
  while (true) pause();
}

TEST_F(RingWriterTest, AThousandKillsLoseNoCommittedRecord) {
  const char* given = std::getenv("RANKTAPE_TEST_SEED");
  const uint64_t seed =
      given != nullptr ? std::strtoull(given, nullptr, 10) : std::random_device()();
  std::printf("RANKTAPE_TEST_SEED=%lu\n", seed);
  std::mt19937_64 random(seed);
  const auto committed = MapFile<Committed>(folder_.path() + "/counts", Access::kCreate).value();
  const uint64_t deadline = Now() + kPatience;
  int kills = 0, holes = 0, overtaken = 0, uncounted = 0, wrapped = 0, grown = 0;
  for (; kills < kMinKills || std::min({holes, overtaken, wrapped, grown}) == 0; ++kills) {
    SCOPED_TRACE(kills);
    ASSERT_LT(Now(), deadline) << "a rare case never came";
    for (auto& count : committed->counts) count = 0;
    const long lifetime = 1 + random() % kMaxLifetime;
    const bool stays_small = random() % 4 == 0;
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) WriteUntilKilled(*committed, lifetime, stays_small);

    const std::string path =
        absl::StrCat(folder_.path(), "/",
                     absl::Hex(MakeProcessId(ReadProcStat(child).start_ticks, child)), kRingSuffix);
    absl::StatusOr<RingReader> reader;
    Checker checker;
    int status = 0;
    for (bool is_gone = false; !is_gone;) {
      is_gone = waitpid(child, &status, WNOHANG) == child;
      if (!reader.ok()) reader = RingReader::Open(path, 0, Access::kWrite);
      reader.ok() ? checker.Drain(*reader, false) : void(usleep(50));
    }
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << status;
    ASSERT_TRUE(reader.ok());
    const uint64_t before_hole = checker.slots;
    checker.Drain(*reader, true);

    ASSERT_EQ(checker.wrong, 0U);
    for (uint32_t writer = 0; writer < kThreads; ++writer) {
      // A thread may die between committing a record and counting it.
      const uint64_t more = checker.seen[writer] - committed->counts[writer];
      ASSERT_LE(more, 1U);
      uncounted += static_cast<int>(more);
    }
    const Mapping<Ring> ring = MapFile<Ring>(path, Access::kRead).value();
    holes += checker.slots < ring->head ? 1 : 0;
    overtaken += checker.slots > before_hole ? 1 : 0;
    wrapped += ring->head > ring->Size() ? 1 : 0;
    grown += ring->Size() >= 256 ? 1 : 0;
    unlink(path.c_str());
  }
  std::printf(
      "%d kills: %d left holes, %d with records behind them; %d just after a commit; "
      "%d rings wrapped, %d grew\n",
      kills, holes, overtaken, uncounted, wrapped, grown);
}

}  // namespace
}  // namespace ranktape::preload
