// `ranktape crash-test`: crashes a job at each distinct point, starts it again, and compares the
// result with an undisturbed run. docs/crash-test.md is the manual.
//
// runs.h runs the job, and copies its files at each crash point (disk_states.h). points.h chooses
// the crashes and their order. crash_test.cc resumes the job from each state, and findings.h groups
// and words what went wrong.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "recorder/supervisor/supervisor.h"

namespace ranktape {

struct CrashTest {
  static constexpr size_t kDefaultBudget = 100;
  static constexpr uint64_t kDefaultGrace = 30 * kSecond;

  Command command;
  std::string resume;   // A shell command that resumes the job. Empty: `command` does.
  std::string compare;  // A regular expression for output that must not change. May be empty.
  size_t budget = kDefaultBudget;     // How many times the job is resumed, at most.
  uint64_t grace_ns = kDefaultGrace;  // From a preemption's SIGTERM to its SIGKILL.
  Plan plan;                          // If set, this is the only crash.
  Simulation simulation;
  std::string folder;                    // Where the commands start. Empty: here.
  std::vector<std::string> environment;  // NAME=value.
  uint64_t timeout_ns = 0;               // For an undisturbed run. 0: none.
  std::function<void(const std::string& doing, size_t done, size_t count)> progress =
      [](auto&&...) {};
};

enum class CrashResult : uint8_t { kCannotResume, kLostProgress, kDiverged, kHang };
inline constexpr const char* kCrashResultNames[] = {"cannot-resume", "lost-progress", "diverged",
                                                    "hang"};
inline std::string Name(CrashResult result) { return kCrashResultNames[static_cast<int>(result)]; }

struct CrashFinding {
  struct File {
    std::string path;  // Relative to the scratch folder. A folder's ends in a slash.
    uint64_t size = 0;
  };

  CrashResult result = CrashResult::kCannotResume;
  std::vector<std::string>
      faults;  // They bring the crash about. None: it comes after the job's end.
  std::string site;
  std::vector<std::string> stack;
  uint64_t step = 0;  // Of the crash, or for `diverged` the first step that differs.
  std::string what;
  std::string fix;
  std::vector<File> files;  // As the crash left them.
  std::string output;       // The end of the output of a restart that failed.
  size_t points = 1;        // How many crashes showed it.
  std::string reproduce;
  std::string scenario;  // The file that it is saved in, if any.
};

struct CrashReport {
  std::vector<CrashFinding> findings;
  size_t points = 0;     // The crashes that were judged.
  size_t states = 0;     // The distinct states on disk among them.
  size_t untried = 0;    // The crashes that the budget left out.
  size_t runs = 0;       // Of the job, the undisturbed ones included.
  uint64_t steps = 0;    // Of the undisturbed run.
  std::string compared;  // "weights", "output", "weights and output" or empty.
  std::string engine;
  std::vector<std::string> notes;
};

// Fails before any crash if the undisturbed job fails, saves nothing in $RANKTAPE_SCRATCH, or saves
// elsewhere. Secrets are masked in the report.
absl::StatusOr<CrashReport> RunCrashTest(const CrashTest& test);

std::string ReportText(const CrashReport& report);
std::string ReportJson(const CrashReport& report);

}  // namespace ranktape
