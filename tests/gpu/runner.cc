// ranktape-conformance: runs the cases on whichever CUDA and NCCL are loaded, several at a time.
// It makes no CUDA call itself. Each rank of a case is this program again, in a new process.

#include <fnmatch.h>
#include <getopt.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <fstream>
#include <list>
#include <optional>
#include <string_view>

#include "scenarios/native_job.h"
#include "tests/gpu/rank.h"
#include "tests/gpu/trial.h"

namespace ranktape::conformance {
namespace {

constexpr char kUsage[] = R"(usage: ranktape-conformance [OPTION]... [GLOB]...
Checks the rules of ranktape's simulator, or the cases that a GLOB such as 'Sends.*' names.

  --list          Print the cases' names
  --transport T   Connect the ranks by nvlink (P2P), shm or sockets, and expect that transport's
                  rules. By default NCCL chooses, and the simulator follows `basic`
  --jobs N        Cases to run at once (4)
  --watch MS      How long a wait must last to count as a hang (100; too short for a GPU)
  --patience S    How long to wait for what should finish (30). A case gets five times that
  --deadline S    When to end the whole run
  --results FILE  Write each case's name, verdict, transport and observations, with tabs between
  --verbose       Also print the output of cases that hold

Exit codes: 0 all hold, 1 one differs, 2 bad usage, 3 some could not be run.
)";

constexpr int kPatiencesPerCase = 5;

struct Suite {
  std::string_view name;
  int ranks;
  bool alone = false;     // It fills or faults the GPU, or other cases wait for its result.
  bool scalable = false;  // It also means something with one rank.
};

constexpr std::string_view kControl = "Control";

// In the order in which they run: what is least certain comes first, and faults come last.
constexpr Suite kSuites[] = {
    {kControl, 2, /*alone=*/true},
    {"Sends", 2},
    {"Limits", 2},
    {"Mismatch", 2},
    {"Stuck", 2},
    {"FirstUse", 2},
    {"Death", 2},
    {"Teardown", 2},
    {"Order", 2},
    {"Captured", 2},
    {"Cuda", 1},
    {"Graphs", 1},
    {"Driver", 1},
    {"Nccl", 1},
    {"Results", 3, /*alone=*/false, /*scalable=*/true},
    {"Shrink", 3},
    {"Capacity", 1, /*alone=*/true},
    {"Blocks", 1, /*alone=*/true},
    {"Sharing", 2, /*alone=*/true},
    {"Sticky", 2, /*alone=*/true, /*scalable=*/true},
};

struct Case {
  const Suite* suite;
  std::string name;
};

struct Options {
  bool help = false;
  bool list = false;
  bool verbose = false;
  size_t jobs = 4;
  Timing timing;
  // The simulator must do exactly as its preset says. A GPU may do whatever the preset allows.
  Transport transport{
      .preset = std::getenv("RANKTAPE_SIM_DIR") != nullptr ? Preset::kBasic : Preset::kAny,
      .is_simulated = std::getenv("RANKTAPE_SIM_DIR") != nullptr};
  Clock::time_point deadline = Clock::time_point::max();
  std::string results;
  std::vector<std::string> globs;
};

std::optional<Options> ParseOptions(int argc, char** argv) {
  constexpr option kOptions[] = {
      {"list", no_argument, nullptr, 'l'},           {"verbose", no_argument, nullptr, 'v'},
      {"jobs", required_argument, nullptr, 'j'},     {"watch", required_argument, nullptr, 'w'},
      {"patience", required_argument, nullptr, 'p'}, {"deadline", required_argument, nullptr, 'd'},
      {"results", required_argument, nullptr, 'r'},  {"transport", required_argument, nullptr, 't'},
      {"help", no_argument, nullptr, 'h'},           {}};
  Options options;
  for (int letter = 0; (letter = getopt_long(argc, argv, "", kOptions, nullptr)) != -1;) {
    const std::string_view text = optarg != nullptr ? optarg : "";
    int number = 0;
    const bool counts = std::from_chars(text.begin(), text.end(), number).ptr == text.end();
    if (letter == 'h') {
      options.help = true;
    } else if (letter == 'l') {
      options.list = true;
    } else if (letter == 'v') {
      options.verbose = true;
    } else if (letter == 'r') {
      options.results = text;
    } else if (letter == 't') {
      if (text != "nvlink" && text != "shm" && text != "sockets") return std::nullopt;
      ApplyTransport(text, options.transport);
      setenv("RANKTAPE_SIM_TRANSPORT", optarg, /*replace=*/1);
    } else if (letter == '?' || !counts || number < 1) {
      return std::nullopt;
    } else if (letter == 'j') {
      options.jobs = number;
    } else if (letter == 'w') {
      options.timing.watch = std::chrono::milliseconds(number);
    } else if (letter == 'p') {
      options.timing.patience = std::chrono::seconds(number);
    } else {
      options.deadline = Clock::now() + std::chrono::seconds(number);
    }
  }
  options.globs.assign(argv + optind, argv + argc);
  if (options.globs.empty()) options.globs = {"*"};
  return options;
}

std::vector<Case> FindCases(const std::vector<std::string>& globs) {
  std::vector<Case> cases;
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    const testing::TestSuite& tests = *all.GetTestSuite(i);
    const Suite* suite = std::ranges::find(kSuites, tests.name(), &Suite::name);
    if (suite == std::end(kSuites)) jobs::Die(tests.name(), "this suite is not in kSuites");
    for (int j = 0; j < tests.total_test_count(); ++j) {
      const std::string name = std::string(tests.name()) + '.' + tests.GetTestInfo(j)->name();
      const auto names = [&](const auto& glob) { return !fnmatch(glob.c_str(), name.c_str(), 0); };
      if (std::ranges::any_of(globs, names)) cases.push_back({suite, name});
    }
  }
  std::ranges::stable_sort(cases, {}, &Case::suite);
  return cases;
}

class Runner {
 public:
  explicit Runner(const Options& options) : options_(options) {
    if (options.results.empty()) return;
    results_.open(options.results);
    jobs::Check(results_.is_open(), options.results);
  }

  // Returns the exit code.
  int Run(const std::vector<Case>& cases) {
    for (const Case& next : cases) {
      // A GPU that takes only one process at a time would also fail the control case.
      const bool alone = next.suite->alone || !ranks_work_;
      AwaitAtMost(alone ? 0 : options_.jobs - 1);
      Start(next);
      if (alone) AwaitAtMost(0);
    }
    AwaitAtMost(0);
    std::printf("%d hold, %d differ, %d skipped, %d not run\n", Count(Verdict::kHolds),
                Count(Verdict::kDiffers), Count(Verdict::kSkipped), Count(Verdict::kNotRun));
    return Count(Verdict::kDiffers) > 0 ? 1 : Count(Verdict::kNotRun) > 0 ? 3 : 0;
  }

 private:
  int& Count(Verdict verdict) { return counts_[static_cast<int>(verdict)]; }

  void Start(const Case& next) {
    const Clock::time_point now = Clock::now();
    if (now > options_.deadline) {
      return Report({next.name, Verdict::kNotRun, "no time was left"});
    }
    if (!ranks_work_ && next.suite->ranks > 1 && !next.suite->scalable) {
      return Report({next.name, Verdict::kNotRun, "the control case failed"});
    }
    trials_.emplace_back(next.name, ranks_work_ ? next.suite->ranks : 1, options_.timing,
                         options_.transport, now + kPatiencesPerCase * options_.timing.patience);
  }

  void AwaitAtMost(size_t running) {
    while (trials_.size() > running) {
      usleep(2000);
      trials_.remove_if([&](Trial& trial) {
        if (!trial.Poll()) {
          if (Clock::now() > options_.deadline) trial.Cancel();
          return false;
        }
        Report(trial.Result());
        return true;
      });
    }
  }

  void Report(const Finding& finding) {
    constexpr const char* kWords[] = {"holds", "DIFFERS", "skipped", "not run"};
    const char* word = kWords[static_cast<int>(finding.verdict)];
    const bool differs = finding.verdict == Verdict::kDiffers;
    ++Count(finding.verdict);
    if (differs && finding.name.starts_with(kControl)) ranks_work_ = false;
    std::printf("%-7s %s (%.1f s) %s\n", word, finding.name.c_str(), finding.time.count(),
                finding.seen.c_str());
    if (differs || options_.verbose) std::fputs(finding.log.c_str(), stdout);
    std::fflush(stdout);
    results_ << finding.name << '\t' << word << '\t' << Name(options_.transport) << '\t'
             << finding.seen << std::endl;
  }

  const Options& options_;
  std::ofstream results_;
  std::list<Trial> trials_;
  bool ranks_work_ = true;
  int counts_[4] = {};
};

int Main(int argc, char** argv) {
  if (const char* seat = std::getenv(kSeatVariable)) {
    testing::InitGoogleTest(&argc, argv);
    return RunRank(seat);
  }
  const std::optional<Options> options = ParseOptions(argc, argv);
  if (!options || options->help) {
    std::fputs(kUsage, options ? stdout : stderr);
    return options ? 0 : 2;
  }
  const std::vector<Case> cases = FindCases(options->globs);
  if (cases.empty()) {
    std::fputs("ranktape-conformance: no case has such a name; see --list\n", stderr);
    return 2;
  }
  if (options->list) {
    for (const Case& found : cases) std::puts(found.name.c_str());
    return 0;
  }
  setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/1);
  setenv("NCCL_DEBUG", "WARN", /*replace=*/0);
  // It listens on one fixed port, which cases that run side by side would contend for.
  setenv("NCCL_RAS_ENABLE", "0", /*replace=*/0);
  return Runner(*options).Run(cases);
}

}  // namespace
}  // namespace ranktape::conformance

int main(int argc, char** argv) { return ranktape::conformance::Main(argc, argv); }
