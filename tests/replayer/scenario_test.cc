// Reading scenario files, comparing them with verdicts, and reporting the results.

#include "replayer/scenarios/scenario.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "replayer/scenarios/results.h"
#include "replayer/scenarios/search.h"
#include "tape/files.h"

namespace ranktape {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

class ScenarioTest : public testing::Test {
 protected:
  std::string Path(const std::string& name) const { return folder_.path() + "/" + name; }

  std::string Write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(Path(name)).parent_path());
    EXPECT_TRUE(WriteFile(Path(name), text).ok());
    return Path(name);
  }

  Scenario Load(const std::string& text, const std::string& name = "a.scenario.yaml") const {
    const absl::StatusOr<Scenario> scenario = LoadScenario(Write(name, text));
    EXPECT_TRUE(scenario.ok()) << scenario.status();
    return scenario.value_or(Scenario());
  }

  // Against a hang that rank 1's and rank 2's OOM caused.
  std::vector<std::string> Differences(const std::string& expect) const {
    return Load("run: job\nexpect: " + expect)
        .expect.Differences({
            .outcome = Outcome::kHang,
            .cause = Cause::kOom,
            .culprits = {1, 2},
            .step = 3,
            .ranks = 3,
            .progress = {{.ranks = {0, 1, 2}, .calls = 7, .state = "waiting"}},
            .faults = {{.text = "oom", .fired = true}},
            .engine = "sim",
        });
  }

 private:
  TempFolder folder_ = *TempFolder::OnDisk();
};

TEST_F(ScenarioTest, ReadsEveryKey) {
  const Scenario scenario = Load(R"(
name: oom-skip
about: One rank skips.
run: torchrun train.py   # a comment
gpus: 3
faults:
  - oom rank=1 step=3 min=4MiB
  - kill rank=2
timeout: 90s
expect:
  outcome: hang
)");
  EXPECT_EQ(scenario.name, "oom-skip");
  EXPECT_EQ(scenario.about, "One rank skips.");
  EXPECT_EQ(scenario.command.back(), "torchrun train.py");
  EXPECT_EQ(scenario.gpus, 3);
  ASSERT_EQ(scenario.plan.size(), 2U);
  EXPECT_EQ(scenario.plan[1].text, "kill rank=2");
  EXPECT_EQ(scenario.timeout_ns, 90 * kSecond);
}

TEST_F(ScenarioTest, IsNamedAfterItsFileOrFolder) {
  const std::string text = "run: job\nexpect: {outcome: ok}";
  EXPECT_EQ(Load(text, "v1.2.scenario.yaml").name, "v1.2");
  EXPECT_EQ(Load(text, "oom/./scenario.yaml").name, "oom");
}

TEST_F(ScenarioTest, FindsItsTapeBesideIt) {
  const std::string tape = Write("deep/a.tape", "ranks 1\nrank 0:\n  step\n");
  EXPECT_EQ(Load("tape: a.tape\nexpect: {outcome: ok}", "deep/scenario.yaml").tape, tape);
}

TEST_F(ScenarioTest, ReadsFilesAsOtherSystemsSaveThem) {
  const std::string crlf = "run: job\r\nexpect:\r\n  outcome: ok\r\n";
  std::string utf16 = "\xFF\xFE";
  for (const char c : crlf) utf16 += {c, '\0'};
  const std::string texts[] = {crlf, "\xEF\xBB\xBF" + crlf, utf16, "---\n" + crlf + "---\n",
                               "run: job\rexpect:\r  outcome: ok\r"};
  for (const std::string& text : texts) {
    EXPECT_THAT(Load(text).command, ElementsAre("/bin/sh", "-c", "job"));
  }
}

TEST_F(ScenarioTest, ErrorsGivePlaceAndCause) {
  Write("a.tape", "ranks 1\n");
  Write("bad.tape", "ranks 1\nrank 0:\n  stepp\n");
  const struct {
    const char* text;
    const char* place;
    const char* cause;
  } cases[] = {
      {"", "1:1", "not a scenario"},
      {",", "1:1", "not a scenario"},
      {"run: [a\n", "2:1", "not valid YAML"},
      {"run: a\nexpect:\n\toutcome: ok\n", "3:9", "line 3 is indented with a tab"},
      {"name:\u00a0a\nrun: a\n", "2:4", "line 1 has a no-break space"},
      {"run: a\n---\nrun: b\n", "3:1", "second YAML document"},
      {"run: a\nfault: oom\n", "2:1", "did you mean 'faults'"},
      {"run: a\nrun: b\n", "2:1", "given twice; first on line 1"},
      {"run:\ngpus: 2\n", "1:1", "expected one value, found nothing"},
      {"run: []\n", "1:6", "run is empty"},
      {"run: a\ngpus: many\n", "2:7", "many"},
      {"run: a\ngpus: [2]\n", "2:7", "found a list"},
      {"run: a\ntimeout: 0\n", "2:10", "not a duration"},
      {"run: a\ntape: a.tape\n", "2:7", "both run and tape"},
      {"expect: {outcome: ok}\n", "1:1", "nothing to run"},
      {"tape: gone.tape\n", "1:7", "gone.tape"},
      {"tape: bad.tape\n", "1:7", "bad.tape:3"},
      {"run: a\nfaults:\n  - oom\n  - kil\n", "4:5", "did you mean 'kill'"},
      {"run: a\nfaults:\n  - oom rank: 1\n", "3:5", "in quotes"},
      {"run: a\n", "1:1", "expect is missing"},
      {"run: a\nexpect:\n", "2:1", "expect is empty"},
      {"run: a\nexpect: {}\n", "2:9", "expect is empty"},
      {"run: a\nexpect: ok\n", "2:9", "key: value"},
      {"run: a\nexpect:\n  culprit: [1]\n", "3:3", "did you mean 'culprits'"},
      {"run: a\nexpect:\n  culprits:\n", "3:3", "write [] for none"},
      {"run: a\nexpect:\n  outcome: hung\n", "3:12", "did you mean 'hang'"},
      {"run: a\nexpect:\n  cause: torn_read\n", "3:10", "did you mean 'torn-read'"},
      {"run: a\nexpect:\n  step: three\n", "3:9", "three"},
      {"run: a\nexpect:\n  progress: [{cals: 1}]\n", "3:15", "did you mean 'calls'"},
  };
  for (const auto& [text, place, cause] : cases) {
    const std::string file = Write("scenario.yaml", text);
    const absl::Status status = LoadScenario(file).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
    EXPECT_THAT(MessageOf(status), StartsWith(file + ":" + place + ": ")) << text;
    EXPECT_THAT(MessageOf(status), HasSubstr(cause)) << text;
  }
}

TEST_F(ScenarioTest, ComparesOnlyTheKeysThatAreGiven) {
  for (const char* expect : {"{outcome: hang, cause: OOM, step: 3}", "{culprits: [2, 1]}",
                             "{culprits: 1-2}", "{site: null, hazards: []}",
                             "{progress: [{calls: 7, ranks: 0-2}]}", "{faults: [{fired: yes}]}"}) {
    EXPECT_THAT(Differences(expect), IsEmpty()) << expect;
  }
}

TEST_F(ScenarioTest, NamesEachDifference) {
  EXPECT_THAT(
      Differences("{outcome: ok, culprits: [1], step: null, site: a.py:1, progress: [{calls: 8}]}"),
      ElementsAre(R"(outcome: expected "ok", found "hang")", "culprits: expected [1], found [1,2]",
                  "step: expected null, found 3", R"(site: expected "a.py:1", found null)",
                  "progress[0].calls: expected 8, found 7"));
  EXPECT_THAT(Differences("{progress: []}"), ElementsAre(StartsWith("progress: expected []")));
}

TEST_F(ScenarioTest, KeepsASignatureOfDigitsAsText) {
  EXPECT_THAT(Differences("{signature: 012345e7}"), ElementsAre(HasSubstr(R"("012345e7")")));
}

TEST_F(ScenarioTest, SearchesFoldersInOrderAndListsEachFileOnce) {
  const std::string second = Write("b.scenario.yaml", "");
  const std::string first = Write("a/scenario.yaml", "");
  Write("config.yaml", "");
  Write(".venv/scenario.yaml", "");
  std::filesystem::create_directory_symlink(Path(""), Path("loop"));
  EXPECT_THAT(FindScenarios({Path(""), second}).value(), ElementsAre(first, second));
}

TEST_F(ScenarioTest, AFolderWithoutScenariosIsAnError) {
  Write("config.yaml", "");
  EXPECT_THAT(MessageOf(FindScenarios({Path("")}).status()), HasSubstr("no scenarios found"));
}

TEST(ScenarioResults, OnlyMetScenariosPass) {
  const ScenarioResult met{.grade = Grade::kMet};
  const ScenarioResult not_met{.grade = Grade::kNotMet};
  const ScenarioResult undecided{.grade = Grade::kUndecided};
  EXPECT_EQ(ResultExitCode({met}), 0);
  EXPECT_EQ(ResultExitCode({met, undecided}), 3);
  EXPECT_EQ(ResultExitCode({undecided, not_met, met}), 1);
  EXPECT_THAT(ResultSummary({met, not_met}), EndsWith("\n1 passed, 1 failed\n"));
  EXPECT_THAT(ResultSummary({undecided}), HasSubstr("\n0 passed, 1 failed"));
}

TEST(ScenarioResults, JunitHoldsAnyBytes) {
  const std::string xml = ResultJunit(
      {{.name = "<\"&>", .grade = Grade::kNotMet, .details = "\x1b[0m \xff \xc3\xa9 \xe2\x82"}});
  EXPECT_THAT(xml, HasSubstr(R"(name="&#60;&#34;&#38;&#62;")"));
  EXPECT_THAT(xml, HasSubstr(">\\x1b[0m \\xff \xc3\xa9 \\xe2\\x82</failure>"));
}

}  // namespace
}  // namespace ranktape
