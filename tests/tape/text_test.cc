// Text tapes: what they mean, the ways that people spell them, and what a bad one is told.

#include "tape/text/text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"
#include "base/words.h"

namespace ranktape {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// The tape as it is printed, or its error.
std::string Reprint(const std::string& text) {
  const absl::StatusOr<Job> job = ParseText(text, "t");
  return job.ok() ? PrintText(*job) : MessageOf(job.status());
}

std::string OnTwoRanks(const std::string& line) { return "ranks 2\nrank 0-1:\n  " + line + "\n"; }

constexpr char kExample[] = R"(ranks 4
group pair 0-1
rank 0-3:
  repeat 100:
    alloc activations 2GiB
    all_reduce f32[1024,1024] site=train.py:41
    free activations
    sync
    step
rank 0-1:
  all_gather i64[8,40] group=pair
  broadcast f16[128] root=0 group=pair
  sync
)";

TEST(Text, BlocksAppendToTheirRanks) {
  const Job job = ParseText(kExample, "t").value();
  ASSERT_EQ(job.ranks, 4);
  ASSERT_EQ(job.groups.size(), 2U);
  EXPECT_THAT(job.groups[1].members, ElementsAre(0, 1));
  // Each starts by joining its groups.
  EXPECT_EQ(job.programs[3].actions.size(), 1U + 500);
  const Actions& actions = job.programs[0].actions;
  ASSERT_EQ(actions.size(), 2U + 503);
  EXPECT_EQ(actions[2].bytes(), uint64_t{2} << 30);
  EXPECT_EQ(actions[3].CallBytes(), 4U << 20);
  EXPECT_EQ(job.texts[actions[3].site], "train.py:41");
  EXPECT_EQ(DescribeCall(job, actions[502]), "all_gather i64[8,40]");
  EXPECT_EQ(actions[503].group, 1);
  EXPECT_TRUE(job.programs[0].end.IsGone());
  EXPECT_FALSE(job.programs[0].end.Failed());
}

TEST(Text, PrintingFoldsStepsAndRanks) {
  const std::string text = Reprint(kExample);
  EXPECT_THAT(text, HasSubstr("  repeat 99:\n"));
  EXPECT_THAT(text, HasSubstr("rank 2-3:\n"));
  EXPECT_EQ(Reprint(text), text);
}

TEST(Text, EveryActionPrintsAsItIsWritten) {
  const std::string text = R"(ranks 5
memory 80GiB
sends rendezvous
group odd 3,0,?
rank 0:
  init
  split
  init group=odd
  stream side blocking
  all_reduce bf16[2,3] op=avg stream=side site=a.py:1
  all_reduce f32[] op=custom
  broadcast u8[0] root=3 group=odd
  reduce f64[4] root=?2 op=max group=odd
  all_gather i32[6] shape=[2,6]
  reduce_scatter f8e4m3[8] op=prod
  all_to_all f8e5m2[8]
  gather u32[1] root=0
  scatter u64[1] root=4
  barrier async
  barrier u8[1] async group=odd
  batch:
    send i8[4] peer=1 as=all_to_all
    recv i64[4] peer=1 as=all_to_all continues
  record done stream=side
  wait done
  sync event=done
  sync stream=side
  sync stream=default
  sync
  alloc a1 1001B tensor
  alloc a2 2MiB segment
  alloc a3 3KiB pooled stream=side
  alloc a4 1TiB fails
  free a3 stream=side
  free a1
  error ncclAllReduce 3
  step
  open out/a.tmp write turn=1
  write out/a.tmp 1MiB
  write out/a.tmp 1B fails=ENOSPC
  fsync out/a.tmp
  close out/a.tmp
  rename out/a.tmp out/a.pt site=a.py:9
  open out/a.pt append
  open out/a.pt update
  open out/b.pt read fails=ENOENT
  remove out/a.pt
  abort group=odd
  destroy
rank 1:
  exit 3 message="ValueError: bad" site=a.py:2
rank 2:
  die signal=SEGV
rank 3:
  stall site=a.py:3
rank 4:
  cut
helper monitor command of=0:
  open out/a.pt read
  read out/a.pt 1MiB
  close out/a.pt
)";
  EXPECT_EQ(Reprint(text), text);
}

TEST(Text, APeerIsAGlobalRank) {
  const Job job =
      ParseText("ranks 4\ngroup g 3,1\nrank 1:\n  send f32[1] to=3 group=g", "t").value();
  EXPECT_EQ(Index(job.programs[1].actions.back().peer), 0);
}

TEST(Text, AnyNameSurvivesPrinting) {
  for (const std::string name : {"two words",  "it's",
                                 "\"quoted\"", "back\\slash\\",
                                 "\\x41",      "tab\tline\nend\r",
                                 "\x1b[0m",    "\x7f",
                                 "7",          "4MiB",
                                 "MiB",        "b",
                                 "default",    "fails",
                                 "blocking",   "command",
                                 "a=b",        "=",
                                 "#x",         "a,",
                                 "[",          "[1 2]",
                                 "ends:",      ":",
                                 " ",          "?",
                                 "-",          ".5",
                                 "größe",      "no\u00a0break",
                                 "\xff\xfe"}) {
    SCOPED_TRACE(name);
    Job job;
    job.SetRanks(1);
    job.groups.push_back({name, {0}});
    const TextId id = job.texts.Add(name);
    // The default stream has that name already.
    const TextId stream = name == "default" ? job.texts.Add("side") : id;
    const Action actions[] = {
        {.act = Act::kInit, .group = 1},
        {.act = Act::kStream, .stream = stream},
        Action{.act = Act::kAlloc, .site = id}.set_allocation(id).set_bytes(8),
        Action{.act = Act::kEventRecord, .stream = stream}.set_event(id),
        Action{.act = Act::kSync, .flags = kEvent}.set_event(id),
        {.act = Act::kSync, .stream = stream},
        Action{.act = Act::kRename}.set_path(id).set_new_path(id),
        Action{.act = Act::kError}.set_function(id).set_result(2),
        Action{.act = Act::kFree}.set_allocation(id),
    };
    for (const Action& action : actions) job.programs[0].actions.push_back(action);
    job.programs[0].end = {.code = 1, .message = id, .site = id};
    job.programs.push_back({.name = name});

    const std::string text = PrintText(job);
    const absl::StatusOr<Job> back = ParseText(text, "t");
    ASSERT_TRUE(back.ok()) << back.status() << "\n" << text;
    EXPECT_EQ(PrintText(*back), text);
    EXPECT_EQ(back->groups[1].name, name);
    EXPECT_EQ(back->programs[1].name, name);
    EXPECT_EQ(back->texts[back->programs[0].actions[2].allocation()], name);
    EXPECT_EQ(back->texts[back->programs[0].actions[5].stream], job.texts[stream]);
    EXPECT_EQ(back->texts[back->programs[0].end.message], name);
  }
}

TEST(Text, OtherSpellingsMeanTheSame) {
  const std::string expected = Reprint(kExample);
  const std::pair<const char*, const char*> changes[] = {
      {"\n", "\r\n"},
      {"\n", "\r"},
      {"\n", "  \n\n"},
      {"\n", " # it's a comment\n"},
      {"ranks 4", "\xEF\xBB\xBFranks 4"},
      {"ranks 4", "RANKS 4"},
      {"  ", "\t"},
      {"  ", "    "},
      {" ", "\xC2\xA0"},
      {"rank 0-3:", "Ranks 0, 1, 2 - 3 :"},
      {"all_reduce f32", "ALL_REDUCE F32"},
      {"f32", "float32"},
      {"2GiB", "2 GiB"},
      {"2GiB", "2048mb"},
      {"2GiB", "2.0G"},
      {"2GiB", "2147483648"},
      {"[8,40]", "[ 8, 40 ]"},
      {"root=0", "ROOT = 0"},
      {"group=pair", "group='pair'"},
      {"root=0 group=pair", "group=pair\troot=0"},
  };
  for (const auto& [from, to] : changes) {
    EXPECT_EQ(Reprint(absl::StrReplaceAll(kExample, {{from, to}})), expected) << Printable(to);
  }
}

TEST(Text, AnErrorNamesItsPlaceAndCause) {
  const std::tuple<std::string, const char*, const char*> cases[] = {
      {"", "t:1: ", "not a tape"},
      {"hello", "t:1:1: ", "must start with: ranks N"},
      {std::string("r\0a\0", 4), "t:1: ", "binary or UTF-16"},
      {"ranks 99999999999", "t:1:7: ", "above the limit"},
      {"ranks 2\nranks 3", "t:2:1: ", "given twice"},
      {"ranks 2\nrank 0-2:\n  step", "t:2:6: ", "there is no rank 2"},
      {"ranks 2\nrank 0\n  step", "t:2:1: ", "colon"},
      {"ranks 2\nrank 0:\nstep", "t:3:1: ", "not indented"},
      {"ranks 2\ngroup g 0,0", "t:2:9: ", "listed twice"},
      {"ranks 2\ngroup world 0", "t:2:7: ", "already exists"},
      {"ranks 2\ngroup g 0\nrank 1:\n  barrier group=g", "t:4: ", "rank 1 is not in the group g"},
      {"ranks 2\nhelper h:\n  sync", "t:3: ", "only use files"},
      {OnTwoRanks("all_redcue f32[1]"), "t:3:3: ", "did you mean 'all_reduce'?"},
      {OnTwoRanks("all_reduce f33[1]"), "t:3:14: ", "did you mean"},
      {OnTwoRanks("all_reduce f32[-1]"), "t:3:14: ", "not a whole number"},
      {OnTwoRanks("all_reduce f32[8 4]"), "t:3:14: ", "not a whole number"},
      {OnTwoRanks("all_reduce f32[4294967296,4294967296]"), "t:3:14: ", "too many elements"},
      {OnTwoRanks("all_reduce f32[1] gruop=a"), "t:3:21: ", "did you mean 'group='?"},
      {OnTwoRanks("all_reduce f32[1] group=a"), "t:3:21: ", "unknown group 'a'"},
      {OnTwoRanks("all_reduce f32[1] op=min op=max"), "t:3:28: ", "given twice"},
      {OnTwoRanks("broadcast f32[1]"), "t:3:", "root=RANK is missing"},
      {OnTwoRanks("send f32[1] peer=2"), "t:3:15: ", "rank 2 is not in the group world"},
      {OnTwoRanks("alloc x 4MiBs"), "t:3:11: ", "not a size"},
      {OnTwoRanks("alloc x 1,5GiB"), "t:3:11: ", "not a size"},
      {OnTwoRanks("alloc 'x 4"), "t:3:9: ", "never closed"},
      {OnTwoRanks("free x"), "t:3: ", "no allocation named 'x'"},
      {OnTwoRanks("close x"), "t:3: ", "not open"},
      {OnTwoRanks("exit\n  step"), "t:4: ", "already ended"},
      {OnTwoRanks("destroy\n  barrier"), "t:4: ", "already left"},
      {OnTwoRanks("step\n   step"), "t:4: ", "indentation"},
      {OnTwoRanks("repeat 2:\n  step"), "t:3: ", "block is empty"},
      {OnTwoRanks("batch:\n    sync"), "t:4: ", "a batch can hold only"},
      {OnTwoRanks("repeat 9999999:\n    repeat 9999999:\n      step"), "t:2: ", "unrolls to more"},
  };
  for (const auto& [text, place, cause] : cases) {
    const absl::Status status = ParseText(text, "t").status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
    EXPECT_THAT(MessageOf(status), StartsWith(place)) << text;
    EXPECT_THAT(MessageOf(status), HasSubstr(cause)) << text;
  }
}

TEST(Text, CutAnywhereIsAJobOrAnErrorWithAPlace) {
  const std::string text = kExample;
  for (size_t size = 0; size < text.size(); ++size) {
    EXPECT_THAT(Reprint(text.substr(0, size)),
                testing::AnyOf(StartsWith("ranks 4\n"), testing::ContainsRegex("^t:[0-9]+:")));
  }
}

TEST(Values, SizesAndRanksReadBackAsPrinted) {
  for (const uint64_t bytes : {0UL, 1UL, 1024UL, 1025UL, 3UL << 29, kMaxBytes - 1, kMaxBytes}) {
    EXPECT_EQ(ParseBytes(FormatBytes(bytes)).value(), bytes);
  }
  EXPECT_EQ(ParseBytes("1.5 GB").value(), 3U << 29);
  EXPECT_EQ(FormatRanks({0, 4, 5, 6, 7, 2, -1}), "0,4-7,2,?");
  EXPECT_THAT(ParseRanks("0,4-7").value(), ElementsAre(RankRange(0, 0), RankRange(4, 7)));
}

}  // namespace
}  // namespace ranktape
