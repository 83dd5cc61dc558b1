// Reading scenario files, comparing them with verdicts, and reporting the results.

#include "replayer/scenarios/scenario.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "analysis/report/report.h"
#include "base/files.h"
#include "replayer/scenarios/results.h"
#include "replayer/scenarios/search.h"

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
    const absl::StatusOr<std::vector<Scenario>> scenarios = LoadScenarios(Write(name, text));
    EXPECT_TRUE(scenarios.ok()) << scenarios.status();
    return scenarios.ok() ? scenarios->front() : Scenario();
  }

  // Against a hang that rank 1's and rank 2's OOM caused.
  std::vector<std::string> Differences(const std::string& expect) const {
    return Load("run: job\nexpect: " + expect)
        .expect.Differences(ReportJson(Verdict{
            .outcome = Outcome::kHang,
            .cause = Cause::kOom,
            .culprits = {1, 2},
            .step = 3,
            .ranks = 3,
            .progress = {{.ranks = {0, 1, 2}, .calls = 7, .state = "waiting"}},
            .faults = {{.text = "oom", .fired = true}},
            .engine = "sim",
        }));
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
  EXPECT_EQ(scenario.simulation.gpus, 3);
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
      {"run: a\nexpect:\n  memory: {kynd: growth}\n", "3:12", "did you mean 'kind'"},
      {"run: a\nrequires: {module: torch}\n", "2:12", "did you mean 'modules'"},
      {"run: a\non-hang: wait\n", "2:10", "end report"},
      {"run: a\nsim-memory: 1GiB\nexpect: {outcome: ok}\n", "2:13", "needs 'gpus: N'"},
      {"tape: a.tape\nprints: x\nexpect: {outcome: ok}\n", "2:9", "for a scenario with run"},
      {"run: a\nmatrix:\n", "2:1", "key: value"},
      {"run: a\nmatrix: {n: []}\n", "2:13", "n has no values"},
      {"run: a\nmatrix: {n: 3-1}\n", "2:13", "runs backwards"},
      {"run: a\nmatrix: {a-b: 1}\n", "2:15", "cannot follow a $"},
      {"run: a\nmatrix: {a: 1-999, b: 1-999}\n", "2:23", "more than 10000"},
      {"run: a $m\nmatrix: {n: 1}\nexpect: {outcome: ok}\n", "2:9", "no value uses $n"},
  };
  for (const auto& [text, place, cause] : cases) {
    const std::string file = Write("scenario.yaml", text);
    const absl::Status status = LoadScenarios(file).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
    EXPECT_THAT(MessageOf(status), StartsWith(file + ":" + place + ": ")) << text;
    EXPECT_THAT(MessageOf(status), HasSubstr(cause)) << text;
  }
}

TEST_F(ScenarioTest, AMatrixMakesAScenarioOfEachCombination) {
  const auto scenarios = LoadScenarios(Write("a.scenario.yaml", R"(
matrix:
  - {n: 2, rank: 0-1}
  - {n: [4], rank: [0-1]}
run: job $n ${n}x $nx ${n:-1} $HOME $
gpus: $n
faults: [kill rank=$rank]
expect: {culprits: [$rank]}
)"));
  ASSERT_TRUE(scenarios.ok()) << scenarios.status();
  std::vector<std::string> names;
  for (const Scenario& scenario : *scenarios) names.push_back(scenario.name);
  EXPECT_THAT(names, ElementsAre("a[n=2,rank=0]", "a[n=2,rank=1]", "a[n=4,rank=0-1]"));
  const Scenario& last = scenarios->back();
  EXPECT_EQ(last.command.back(), "job 4 4x $nx ${n:-1} $HOME $");
  EXPECT_EQ(last.simulation.gpus, 4);
  EXPECT_EQ(last.plan[0].text, "kill rank=0-1");
  EXPECT_THAT(last.expect.Differences(ReportJson(Verdict{.culprits = {0, 1}})), IsEmpty());
}

TEST_F(ScenarioTest, ComparesOnlyTheKeysThatAreGiven) {
  for (const char* expect : {"{outcome: hang, cause: OOM, step: 3}", "{culprits: [2, 1]}",
                             "{culprits: 1-2}", "{site: null, hazards: [], memory: null}",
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
  EXPECT_THAT(xml, HasSubstr(R"(name="&lt;&quot;&amp;>")"));
  EXPECT_THAT(xml, HasSubstr(">\\x1b[0m \\xff \xc3\xa9 \\xe2\\x82</failure>"));
}

TEST(ScenarioResults, JunitHoldsNoCharacterThatXmlForbids) {
  using std::string_literals::operator""s;
  const std::string xml = ResultJunit(
      {{.grade = Grade::kNotMet, .headline = "a\0b\x01\uFFFF"s, .details = "]]>\r\n\t\0z"s}});
  EXPECT_THAT(xml, HasSubstr(R"(message="a\x00b\x01\xef\xbf\xbf")"));
  EXPECT_THAT(xml, HasSubstr(">]]&gt;\\x0d\n\t\\x00z</failure>"));
}

}  // namespace
}  // namespace ranktape
