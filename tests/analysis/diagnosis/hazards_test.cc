// Hazards in runs that passed, and the correct patterns that raise none.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "tests/support/verdicts.h"

namespace ranktape {
namespace {

// Rank 0 writes a checkpoint and rank 1 reads it, with these lines of each in between.
std::string Handover(const std::string& writer, const std::string& reader,
                     const std::string& third = "") {
  return "ranks 3\ngroup a 0,2\ngroup b 1-2\nrank 0:\n  write ckpt.pt 1MiB site=save:1\n  " +
         writer + "\nrank 1:\n  " + reader + "\n  read ckpt.pt 1MiB\nrank 2:\n  " + third;
}
std::string Handover(const std::string& all) { return Handover(all, all, all); }

TEST(WriteInPlace, NeedsAnOrder) {
  EXPECT_EQ(Hazards(Handover("step")), "torn-read save:1");
  EXPECT_EQ(Hazards(Handover("barrier")), "none");
}

TEST(Lock, CountsOnlyIfBothSidesHoldItAroundTheirUses) {
  const auto hazards = [](const std::string& writer, const std::string& reader) {
    const auto spell = [](const std::string& letters, const std::string& use) {
      const std::map<char, std::string> lines = {{'(', "open a.lock write"},
                                                 {')', "close a.lock"},
                                                 {'[', "open b.lock write"},
                                                 {']', "close b.lock"},
                                                 {'-', "remove a.lock"},
                                                 {'|', "barrier"},
                                                 {'x', use}};
      std::string text;
      for (const char letter : letters) text += "  " + lines.at(letter) + "\n";
      return text;
    };
    return Hazards("ranks 2\nrank 0:\n" + spell(writer, "write a.pt 1MiB site=save:1") +
                   "rank 1:\n" + spell(reader, "read a.pt 1MiB"));
  };
  EXPECT_EQ(hazards("(x)", "(x)"), "none");
  EXPECT_EQ(hazards("(x)(x)", "[(x)]"), "none");
  EXPECT_EQ(hazards("()x-", "(x)"), "none");
  EXPECT_EQ(hazards("(|x)", "|(x)"), "none");
  for (const auto& [writer, reader] : {std::pair("()x", "()x"),
                                       {"x()", "x()"},
                                       {"(x)", "()x"},
                                       {"(x)", "[x]"},
                                       {"(x)", "(x)x"},
                                       {"(x)x", "(x)"},
                                       {"(|x", "(|x"}})
    EXPECT_EQ(hazards(writer, reader), "torn-read save:1") << writer << " and " << reader;
}

TEST(WriteInPlace, IsNotExcusedByTheOrderThatItHappenedToHave) {
  EXPECT_EQ(Hazards("ranks 2\nrank 0:\n  write a.pt 1MiB turn=1 site=save:1\nrank 1:\n  read a.pt "
                    "1MiB turn=2"),
            "torn-read save:1");
}

TEST(WriteInPlace, ACallOrdersOnlyOnceTheHostHasWaited) {
  EXPECT_EQ(Hazards(Handover("all_reduce f32[8]")), "torn-read save:1");
  EXPECT_EQ(Hazards(Handover("all_reduce f32[8]\n  sync")), "none");
  EXPECT_EQ(Hazards(Handover("all_reduce f32[8] stream=s\n  sync stream=other")),
            "torn-read save:1");
}

TEST(WriteInPlace, ACallOrdersOnlyInTheDirectionOfItsData) {
  EXPECT_EQ(Hazards(Handover("broadcast f32[8] root=0\n  sync")), "none");
  EXPECT_EQ(Hazards(Handover("broadcast f32[8] root=2\n  sync")), "torn-read save:1");
  EXPECT_EQ(Hazards(Handover("reduce f32[8] root=1\n  sync")), "none");
  EXPECT_EQ(Hazards(Handover("reduce f32[8] root=0\n  sync")), "torn-read save:1");
  EXPECT_EQ(Hazards(Handover("send f32[8] to=1", "recv f32[8] from=0\n  sync")), "none");
  EXPECT_EQ(Hazards(Handover("recv f32[8] from=1", "send f32[8] to=0\n  sync")),
            "torn-read save:1");
}

TEST(WriteInPlace, AnOrderPassesThroughOtherRanks) {
  EXPECT_EQ(
      Hazards(Handover("barrier group=a", "barrier group=b", "barrier group=a\n  barrier group=b")),
      "none");
  EXPECT_EQ(
      Hazards(Handover("barrier group=a", "barrier group=b", "barrier group=b\n  barrier group=a")),
      "torn-read save:1");
}

TEST(WriteInPlace, TheNextWriteMustWaitForTheReadToo) {
  const auto tape = [](const std::string& after) {
    return "ranks 2\nrank 0:\n  repeat 3:\n    write a.pt 1MiB site=save:1\n    barrier\n    " +
           after + "\nrank 1:\n  repeat 3:\n    barrier\n    read a.pt 1MiB\n    " + after;
  };
  EXPECT_EQ(Hazards(tape("step")), "torn-read save:1");
  EXPECT_EQ(Hazards(tape("barrier")), "none");
}

TEST(WriteInPlace, AMarkerOrAPostOrders) {
  EXPECT_EQ(Hazards(Handover("write list.tmp 1KiB\n  rename list.tmp list", "read list 1KiB")),
            "none");
  EXPECT_EQ(Hazards(Handover("write _SUCCESS 0B", "step")), "none");
  EXPECT_EQ(Hazards(Handover("post saved", "await saved")), "none");
  EXPECT_EQ(Hazards(Handover("await saved", "post saved")), "torn-read save:1");
}

std::string WithMonitor(const std::string& save, const std::string& path = "out/latest.pt") {
  return "ranks 1\nhelper monitor:\n  repeat 3:\n    read " + path +
         " 1MiB\nrank 0:\n  repeat 3:\n    " + save + "\n    step";
}

TEST(Monitor, IsSafeOnlyFromARename) {
  const Verdict verdict = Judge(WithMonitor("write out/latest.pt 1MiB site=save:1"));
  ASSERT_EQ(verdict.hazards.size(), 1U);
  EXPECT_EQ(verdict.hazards[0].cause, Cause::kTornRead);
  EXPECT_EQ(verdict.hazards[0].path, "out/latest.pt");
  EXPECT_THAT(verdict.hazards[0].what, testing::HasSubstr("no recorded ordering"));
  EXPECT_EQ(Hazards(WithMonitor("write out/new 1MiB\n    rename out/new out/latest.pt")), "none");
}

TEST(Monitor, MayReadALogAtAnyTime) {
  EXPECT_EQ(Hazards(WithMonitor("write out/train.log 1KiB", "out/train.log")), "none");
}

TEST(Monitor, CanMissAPathThatIsReplacedInTwoSteps) {
  const Verdict verdict =
      Judge(WithMonitor("write out/new 1MiB\n    remove out/latest.pt site=save:2\n    rename "
                        "out/new out/latest.pt"));
  ASSERT_EQ(verdict.hazards.size(), 1U);
  EXPECT_EQ(verdict.hazards[0].cause, Cause::kFileRace);
  EXPECT_EQ(verdict.hazards[0].site, "save:2");
  EXPECT_THAT(verdict.hazards[0].what, testing::HasSubstr("in two steps"));
}

TEST(Removal, OfAFolderNeedsItsReadersToBeDone) {
  const auto tape = [](const std::string& between) {
    return "ranks 2\nrank 1:\n  read old/model.pt 1MiB\n  read older/model.pt 1MiB\nrank 0-1:\n  " +
           between + "\nrank 0:\n  remove old site=prune:1";
  };
  EXPECT_EQ(Hazards(tape("step")), "file-race prune:1");
  EXPECT_EQ(Hazards(tape("barrier")), "none");
}

TEST(Publication, OfAFileMustFollowItsLastWrite) {
  const std::string open = "ranks 1\nrank 0:\n  open a.tmp write\n  write a.tmp 1MiB\n";
  const std::string rename = "  rename a.tmp a.pt site=save:3\n";
  EXPECT_EQ(Hazards(open + rename + "  write a.tmp 1MiB\n  close a.tmp"), "file-race save:3");
  EXPECT_EQ(Hazards(open + rename + "  close a.tmp"), "none");
}

TEST(Publication, OfAPointerMustFollowEveryShard) {
  const auto tape = [](const std::string& between) {
    return "ranks 2\nrank 1:\n  write out/step1/1.pt 1MiB\nrank 0-1:\n  " + between +
           "\nrank 0:\n  write out/latest 8B site=save:9";
  };
  EXPECT_EQ(Hazards(tape("step")), "file-race save:9");
  EXPECT_EQ(Hazards(tape("barrier")), "none");
}

TEST(Publication, OfAPointerIsNotChargedWithTheNextSave) {
  EXPECT_EQ(Hazards("ranks 2\nrank 1:\n  write out/step1/1 1MiB\n  barrier\n"
                    "  write out/step2/1 1MiB\n  barrier\n"
                    "rank 0:\n  repeat 2:\n    barrier\n    write out/latest 8B"),
            "none");
}

TEST(Publication, OfALinkMustFollowItsData) {
  EXPECT_EQ(Hazards("ranks 1\nrank 0:\n  link s0 new symbolic site=save:1\n  rename new latest\n"
                    "  write s0/model.pt 1MiB"),
            "file-race save:1");
}

TEST(Publication, MustWaitForTheThreadThatWrites) {
  const auto tape = [](const std::string& join) {
    return "ranks 2\nrank 1:\n  write step6/shard.pt 1MiB thread=saver\n  " + join +
           "\nrank 0-1:\n  barrier\nrank 0:\n  link step6 latest symbolic site=save:9";
  };
  EXPECT_EQ(Hazards(tape("step")), "file-race save:9");
  EXPECT_EQ(Hazards(tape("await")), "none");
}

TEST(WriteInPlace, ByEveryRankIsARace) {
  EXPECT_EQ(Hazards("ranks 3\nrank 0-2:\n  write model.pt 1MiB site=save:1\n  barrier"),
            "file-race save:1");
}

TEST(Monitor, MayResolveALinkItself) {
  EXPECT_EQ(Hazards("ranks 1\nrank 0:\n  write e1/m.pt 1MiB\n  link e1 latest symbolic turn=1\n"
                    "helper monitor:\n  read e1/m.pt 1MiB turn=2"),
            "none");
}

TEST(Threads, ThatAThirdWaitsForAndStartsAreInOrder) {
  const auto tape = [](const std::string& join) {
    return "ranks 2\nrank 0-1:\n  all_gather i64[4] thread=a\n  " + join +
           "\n  post\n  all_gather i64[8] thread=b site=save:1";
  };
  EXPECT_EQ(Hazards(tape("await")), "none");
  EXPECT_NE(Hazards(tape("step")), "none");
}

TEST(Removal, ByEveryRankIsARace) {
  EXPECT_EQ(Hazards("ranks 2\nrank 0-1:\n  barrier\n  rename tmp ckpt site=save:3"),
            "file-race save:3");
}

TEST(Monitor, IsNotFooledByTheSpellingOfAPath) {
  EXPECT_EQ(Hazards("ranks 2\nrank 0:\n  write ./abandoned.npz 1MiB site=save:1\n"
                    "rank 1:\n  read abandoned.npz 1MiB"),
            "torn-read save:1");
}

TEST(Publication, OfARunsFolderAtItsStartIsNone) {
  EXPECT_EQ(Hazards("ranks 1\nrank 0:\n  link disk out symbolic\n  write disk/model.pt 1MiB"),
            "none");
  EXPECT_EQ(
      Hazards("ranks 1\nrank 0:\n  link run7 latest symbolic\n  step\n  write run7/model.pt 1MiB"),
      "none");
}

TEST(Threads, ThatHandOverRaiseNone) {
  const auto tape = [](const std::string& start, const std::string& join) {
    return "ranks 2\nrank 0-1:\n  barrier site=t:1\n  " + start +
           "\n  all_gather i64[4] thread=saver site=save:1\n  " + join + "\n  barrier site=t:2";
  };
  EXPECT_EQ(Hazards(tape("post", "await")), "none");
  EXPECT_EQ(Hazards(tape("post", "step")), "mismatch save:1");
  EXPECT_EQ(Hazards(tape("step", "await")), "mismatch save:1");
}

}  // namespace
}  // namespace ranktape
