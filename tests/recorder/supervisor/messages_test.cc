// The messages between supervisors: each arrives as it was sent, and a bad file is ignored.

#include "recorder/supervisor/cluster/messages.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "base/files.h"
#include "recorder/supervisor/cluster/messages.capnp.h"
#include "recorder/supervisor/cluster/serialize.h"

namespace ranktape {
namespace {

auto FieldsOf(const JobProgress& p) {
  return std::tuple(p.changes, p.moves, p.quiet, p.since_gone, p.longest_wait,
                    p.longest_worker_wait, p.declared, p.has_worker, p.is_blocked_by_fault,
                    p.is_inconclusive, p.has_silent_host);
}

auto FieldsOf(const PartStatus& s) {
  return std::tuple(s.heartbeat, s.answered, FieldsOf(s.progress), s.is_finished, s.has_failed,
                    s.has_left, s.host, s.folder);
}

auto FieldsOf(const LeaderMessage& leader) {
  const LeaderStatus& s = leader.status;
  return std::tuple(s.heartbeat, s.reported.hang, s.reported.stall, s.is_vacant, s.is_over,
                    s.any_failed, s.absent, leader.query.number, leader.query.wants_snapshot,
                    leader.query.stalled);
}

auto FieldsOf(const ProcessState& s) {
  return std::tuple(s.process, s.idle, s.own_timeout, s.is_waiting, s.polls, s.has_spare_threads);
}

// In these examples only the flag numbered `on` is set, so that swapped flags show.
PartStatus SomeStatus(int on = 0) {
  return {1,
          2,
          {3, 4, kNever, 5, 6, 7, 8, on == 0, on == 1, on == 2, on == 3},
          on == 4,
          on == 5,
          on == 6,
          "zeus",
          "part-1-zeus"};
}

LeaderMessage SomeLeaderMessage(int on = 0) {
  return {{1, {on == 0, on == 1}, on == 2, on == 3, on == 4, 2}, {3, on == 5, {4, 5}}};
}

PartSnapshot SomeSnapshot(int on = 0) {
  return {.live = {.progress = SomeStatus(on).progress,
                   .alive = {{7, {7, 1, 2, on == 0, on == 1, on == 2}}, {8, {8}}, {9, {9}}},
                   .stacks = {{7, "train.py:3\tmain"}, {8, ""}}},
          .window = {Chunk{}},
          .header = {.host = "zeus", .part = {.job = "job", .index = 1, .count = 2}}};
}

class MessagesTest : public testing::Test {
 protected:
  struct File {
    std::string name;
    std::function<bool()> is_accepted;
  };

  // Writes one message of each kind.
  std::vector<File> PutAll() {
    PutStatus(mailbox_, 1, SomeStatus());
    PutLeaderMessage(mailbox_, 1, SomeLeaderMessage());
    PutSnapshot(mailbox_, 3, SomeSnapshot());
    OrderEnd(mailbox_, Ending::kStalled);
    PutHostKill(mailbox_, {2, 5, 6});
    PutHold(mailbox_, HoldName(2), {1, 2, HoldPhase::kHeld});
    PutMachine(mailbox_, "12 34");
    return {{"status-1", [this] { return GetStatus(mailbox_, 1).has_value(); }},
            {"lead-1", [this] { return GetLeaderMessage(mailbox_, 1).has_value(); }},
            {"sight-1", [this] { return GetSnapshot(mailbox_, 3, 1).has_value(); }},
            {"end", [this] { return GetEndOrder(mailbox_).has_value(); }},
            {"killed-2", [this] { return GetHostKill(mailbox_, 2).has_value(); }},
            {"hold-2", [this] { return GetHold(mailbox_, HoldName(2)).has_value(); }},
            {"machine", [this] { return GetMachine(mailbox_).has_value(); }}};
  }

  std::string Content(const std::string& name) { return ReadFile(mailbox_.PathOf(name)).value(); }
  void Overwrite(const std::string& name, const std::string& content) {
    ASSERT_TRUE(WriteFile(mailbox_.PathOf(name), content).ok());
  }

  const TempFolder folder_ = TempFolder::InMemory().value();
  const Mailbox mailbox_{folder_.path()};
};

TEST_F(MessagesTest, HeartbeatsKeepEveryField) {
  for (int on = 0; on < 7; ++on) {
    ASSERT_TRUE(PutStatus(mailbox_, 1, SomeStatus(on)));
    EXPECT_EQ(FieldsOf(GetStatus(mailbox_, 1).value()), FieldsOf(SomeStatus(on)));
    ASSERT_TRUE(PutLeaderMessage(mailbox_, 1, SomeLeaderMessage(on)));
    EXPECT_EQ(FieldsOf(GetLeaderMessage(mailbox_, 1).value()), FieldsOf(SomeLeaderMessage(on)));
  }
}

TEST_F(MessagesTest, ASnapshotKeepsEveryFieldAndAnswersOnlyItsQuery) {
  for (int on = 0; on < 3; ++on) {
    const PartSnapshot sent = SomeSnapshot(on);
    ASSERT_TRUE(PutSnapshot(mailbox_, 3, sent));
    const PartSnapshot got = GetSnapshot(mailbox_, 3, 1).value();
    EXPECT_EQ(FieldsOf(got.live.progress), FieldsOf(sent.live.progress));
    EXPECT_EQ(got.live.alive.size(), 3U);
    EXPECT_EQ(FieldsOf(got.live.alive.at(7)), FieldsOf(sent.live.alive.at(7)));
    EXPECT_EQ(got.live.stacks, sent.live.stacks);
    EXPECT_EQ(got.window.size(), 1U);
    EXPECT_EQ(got.header.host, "zeus");
  }
  EXPECT_FALSE(GetSnapshot(mailbox_, 4, 1));
  const std::string window = Content("window-1");
  Overwrite("window-1", window.substr(0, window.size() - 1));
  EXPECT_FALSE(GetSnapshot(mailbox_, 3, 1));
}

TEST_F(MessagesTest, SmallMessagesKeepEveryField) {
  PutAll();
  EXPECT_THAT(GetHostKill(mailbox_, 2).value(), testing::FieldsAre(2U, 5, 6U));
  EXPECT_EQ(GetMachine(mailbox_), "12 34");
  for (const HoldPhase phase : {HoldPhase::kFree, HoldPhase::kArmed, HoldPhase::kHeld}) {
    ASSERT_TRUE(PutHold(mailbox_, HoldName(0), {-1, 2, phase}));
    EXPECT_EQ(GetHold(mailbox_, HoldName(0)), (HoldMessage{-1, 2, phase}));
  }
}

TEST_F(MessagesTest, TheFirstOrderToEndStaysUnlessItWasNeverWritten) {
  ASSERT_TRUE(mailbox_.Claim(kEndFile));
  OrderEnd(mailbox_, Ending::kLeftovers);
  OrderEnd(mailbox_, Ending::kHang);
  EXPECT_EQ(GetEndOrder(mailbox_), Ending::kLeftovers);
}

TEST_F(MessagesTest, AShortMessageMayOverwriteALongOne) {
  PutMachine(mailbox_, std::string(20'000, 'x'));
  EXPECT_EQ(GetMachine(mailbox_), std::string(20'000, 'x'));
  PutMachine(mailbox_, "short");
  EXPECT_EQ(GetMachine(mailbox_), "short");
}

TEST_F(MessagesTest, AMissingEmptyCutOrBlankFileIsIgnored) {
  for (const File& file : PutAll()) {
    SCOPED_TRACE(file.name);
    ASSERT_TRUE(file.is_accepted());
    const std::string whole = Content(file.name);
    for (size_t size = 0; size < whole.size(); ++size) {
      Overwrite(file.name, whole.substr(0, size));
      EXPECT_FALSE(file.is_accepted()) << size;
    }
    for (const char filler : {'\0', '\xff'}) {
      Overwrite(file.name, std::string(whole.size(), filler));
      EXPECT_FALSE(file.is_accepted());
    }
    unlink(mailbox_.PathOf(file.name).c_str());
    EXPECT_FALSE(file.is_accepted());
  }
}

TEST_F(MessagesTest, AHalfOverwrittenFileIsNeverReadAsAMixture) {
  const PartStatus before = SomeStatus(0);
  PartStatus after = SomeStatus(5);
  ++after.heartbeat;
  PutStatus(mailbox_, 1, before);
  const std::string older = Content("status-1");
  PutStatus(mailbox_, 1, after);
  const std::string newer = Content("status-1");
  int ignored = 0;
  for (size_t size = 0; size <= newer.size(); ++size) {
    Overwrite("status-1", newer.substr(0, size) + older.substr(size));
    const std::optional<PartStatus> got = GetStatus(mailbox_, 1);
    ignored += got ? 0 : 1;
    EXPECT_THAT(FieldsOf(got.value_or(before)), testing::AnyOf(FieldsOf(before), FieldsOf(after)));
  }
  EXPECT_GT(ignored, 0);
}

TEST_F(MessagesTest, AFlippedBitNeverChangesWhatIsRead) {
  PutStatus(mailbox_, 1, SomeStatus());
  const std::string whole = Content("status-1");
  for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string damaged = whole;
    damaged[bit / 8] ^= 1 << bit % 8;
    Overwrite("status-1", damaged);
    EXPECT_EQ(FieldsOf(GetStatus(mailbox_, 1).value_or(SomeStatus())), FieldsOf(SomeStatus()))
        << bit;
  }
}

// The digest cannot catch these, so they reach the parser of each kind of message.
TEST_F(MessagesTest, AMalformedPayloadWithTheRightDigestDoesNotCrash) {
  for (const File& file : PutAll()) {
    SCOPED_TRACE(file.name);
    const std::string payload = mailbox_.Get(file.name).value();
    int ignored = 0;
    for (size_t at = 0; at < payload.size(); ++at) {
      mailbox_.Put(file.name, payload.substr(0, at));
      EXPECT_FALSE(file.is_accepted()) << at;
      std::string damaged = payload;
      damaged[at] ^= '\xff';
      mailbox_.Put(file.name, damaged);
      ignored += file.is_accepted() ? 0 : 1;
    }
    EXPECT_GT(ignored, 0);
  }
}

TEST_F(MessagesTest, AMessageOfAnotherKindIsIgnored) {
  const std::vector<File> files = PutAll();
  const std::string status = Content(files[0].name);
  Overwrite(files[0].name, Content(files[1].name));
  for (size_t i = 1; i < files.size(); ++i) Overwrite(files[i].name, status);
  for (const File& file : files) EXPECT_FALSE(file.is_accepted()) << file.name;
}

TEST_F(MessagesTest, AnUnknownValueOrAnotherFaultsKillIsIgnored) {
  using cluster_schema::Message;
  mailbox_.Put(kEndFile, SerializeMessage<Message>([](Message::Builder message) {
                 message.setEnd(static_cast<schema::Ending>(256));
               }));
  EXPECT_FALSE(GetEndOrder(mailbox_));
  mailbox_.Put(HoldName(0), SerializeMessage<Message>([](Message::Builder message) {
                 message.initHold().setPhase(static_cast<cluster_schema::Hold::Phase>(3));
               }));
  EXPECT_FALSE(GetHold(mailbox_, HoldName(0)));
  PutHostKill(mailbox_, {.fault = 1});
  Overwrite("killed-2", Content("killed-1"));
  EXPECT_FALSE(GetHostKill(mailbox_, 2));
}

}  // namespace
}  // namespace ranktape
