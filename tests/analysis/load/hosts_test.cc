// Tapes of two machines, which no test on one can record: wall clocks that are wrong, files with
// other identities, and a host that takes its peers' connections with it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "analysis/input.h"
#include "analysis/report/gaps.h"
#include "analysis/report/verdict.h"
#include "tape/format/writer.h"

namespace ranktape {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr uint64_t kWorldOfHosts = 100;
constexpr uint64_t kHour = 3600 * kSecond;
constexpr int kPid = 7;

// One rank, with the same pid on each. Times are true milliseconds.
class Host {
 public:
  Host(int rank, uint64_t booted) : rank_(rank), booted_(booted) {
    Add(1, {.amount = 2, .peer = rank, .kind = Kind::kStart});
    Call(2, 5, {.object = kWorldOfHosts, .amount = 2, .peer = rank, .kind = Kind::kInit});
  }

  void AllReduce(uint64_t start, uint64_t end) {
    Call(start, start,
         {.object = kWorldOfHosts,
          .amount = 8,
          .kind = Kind::kCall,
          .operation = Operation::kAllReduce});
    Call(start, end, {.kind = Kind::kSync});
  }

  // It moves some bytes at each end.
  void Use(uint64_t start, uint64_t end, const std::string& path, OpenMode mode, uint64_t file) {
    const auto text = static_cast<uint32_t>(chunk_.definitions.size() + 1);
    chunk_.definitions.push_back({text, path});
    Add(start, {.object = file, .text = text, .peer = static_cast<int>(mode), .kind = Kind::kOpen});
    const Kind kind = mode == OpenMode::kRead ? Kind::kRead : Kind::kWrite;
    for (const uint64_t time : {start + 1, end}) Add(time, {.amount = 9, .kind = kind});
    Add(end, {.kind = Kind::kClose});
  }

  void Fail(uint64_t time, int error) {
    Add(time, {.result = error, .kind = Kind::kError, .flags = kNccl});
  }

  void Exit(uint64_t time, int code) { End(time, code << 8); }
  void End(uint64_t time, int status) {
    notes_.records = {{.time = At(time), .object = kPid, .result = status, .kind = Kind::kReaped},
                      {.time = At(time), .kind = Kind::kFinish}};
  }
  void Vanish(uint64_t time) { notes_.records = {{.time = At(time)}}; }

  void Write(const std::string& tape) {
    const std::string host = "node" + std::to_string(rank_);
    // Both wall clocks were set to the same at boot, so they are wrong.
    const Header header{.host = host,
                        .session = booted_,
                        .part = {.job = "job", .index = static_cast<uint32_t>(rank_), .count = 2},
                        .machine = booted_,
                        .shared_folders = {"/home"}};
    TapeWriter writer = TapeWriter::Create(tape + "/part-" + host, header).value();
    ASSERT_TRUE(writer.Append(chunk_).ok() && writer.Append(notes_).ok());
  }

 private:
  uint64_t At(uint64_t time) const { return booted_ + time * kMillisecond; }
  void Add(uint64_t time, Record record) {
    record.sequence = chunk_.records.size() + 1;
    record.time = At(time);
    chunk_.records.push_back(record);
  }
  void Call(uint64_t start, uint64_t end, Record record) {
    record.number = record.kind == Kind::kInit ? rank_ : 0;
    Add(start, record);
    if (end != kNever) Add(end, {.object = chunk_.records.size(), .kind = Kind::kReturned});
  }

  int rank_;
  uint64_t booted_;
  Chunk chunk_{.process = MakeProcessId(1, kPid)};
  Chunk notes_;
};

// The parameter is the rank whose clock is ahead.
class TwoHosts : public testing::TestWithParam<int> {
 protected:
  TwoHosts() {
    hosts_[0].AllReduce(10, 900);
    hosts_[1].AllReduce(899, 900);
  }

  Verdict Judge() {
    const TempFolder tape = TempFolder::InMemory().value();
    for (Host& host : hosts_) host.Write(tape.path());
    return VerdictOf(HistoryOf(LoadRecorded(tape.path()).value()));
  }

  Verdict JudgeReadDuringWrite(const std::string& path, uint64_t file_of_reader) {
    hosts_[0].Use(1000, 1100, path, OpenMode::kWrite, 1);
    hosts_[1].Use(1040, 1050, path, OpenMode::kRead, file_of_reader);
    for (Host& host : hosts_) host.Exit(2000, 0);
    return Judge();
  }

  Host hosts_[2] = {{0, GetParam() == 0 ? 9 * kHour : kHour},
                    {1, GetParam() == 1 ? 9 * kHour : kHour}};
};
INSTANTIATE_TEST_SUITE_P(EitherAhead, TwoHosts, testing::Values(0, 1));

TEST_P(TwoHosts, TheCallsSayWhoFailedFirst) {
  hosts_[1].End(1000, SIGSEGV);
  hosts_[0].Exit(1020, 1);
  const Verdict verdict = Judge();
  EXPECT_EQ(verdict.cause, Cause::kRankDeath);
  EXPECT_THAT(verdict.culprits, ElementsAre(1));
}

TEST_P(TwoHosts, ASharedFileIsOneWhateverItsIdentities) {
  const Verdict verdict = JudgeReadDuringWrite("/home/latest.pt", 2);
  EXPECT_EQ(verdict.cause, Cause::kTornRead);
  EXPECT_THAT(verdict.culprits, ElementsAre(0));
}

TEST_P(TwoHosts, LocalFilesAreTwoWhateverTheirPathsAndIdentities) {
  const Verdict verdict = JudgeReadDuringWrite("/tmp/latest.pt", 1);
  EXPECT_EQ(verdict.outcome, Outcome::kOk);
  EXPECT_TRUE(verdict.hazards.empty());
}

TEST_P(TwoHosts, AFailureAfterALossNamesNoCulprit) {
  hosts_[1].Vanish(1000);
  hosts_[0].AllReduce(1100, kNever);
  hosts_[0].End(600'000, SIGABRT);
  const Verdict verdict = Judge();
  EXPECT_EQ(verdict.outcome, Outcome::kUnknown);
  EXPECT_THAT(verdict.culprits, IsEmpty());
}

TEST_P(TwoHosts, AFailureBeforeALossStands) {
  hosts_[0].End(1000, SIGSEGV);
  hosts_[1].AllReduce(1100, kNever);
  hosts_[1].Vanish(3000);
  EXPECT_THAT(Judge().culprits, ElementsAre(0));
}

TEST_P(TwoHosts, ARemoteErrorNamesNoCulpritWhileAPartIsMissing) {
  for (const int error : {kNcclRemoteError, 4}) {
    Host host = hosts_[0];
    host.Fail(1100, error);
    host.Exit(1200, 1);
    const TempFolder tape = TempFolder::InMemory().value();
    host.Write(tape.path());
    EXPECT_EQ(VerdictOf(HistoryOf(LoadRecorded(tape.path()).value())).culprits.empty(),
              error == kNcclRemoteError);
  }
}

TEST_P(TwoHosts, ADamagedPartIsReadAsFarAsItIsWhole) {
  const TempFolder tape = TempFolder::InMemory().value();
  for (Host& host : hosts_) {
    host.Exit(2000, 0);
    host.Write(tape.path());
  }
  const std::string path = tape.path() + "/part-node1/events-000001";
  std::string bytes = ReadFile(path).value();
  bytes[bytes.size() - 8] ^= 1;
  ASSERT_TRUE(WriteFile(path, bytes).ok());
  const History history = HistoryOf(LoadRecorded(tape.path()).value());
  EXPECT_THAT(DescribeCaveats(history.gaps),
              testing::Contains(testing::HasSubstr("part-node1/events-000001: damaged")));
  EXPECT_EQ(VerdictOf(history).outcome, Outcome::kUnknown);
}

}  // namespace
}  // namespace ranktape
