// Runs the job of a crash test: undisturbed, with a crash, or from the files that a crash left.
// Every run gets the same scratch folder, since a checkpoint may hold paths.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/report/verdict.h"
#include "base/files.h"
#include "base/privacy/secrets.h"
#include "replayer/crash/crash_test.h"
#include "replayer/crash/digests.h"
#include "replayer/crash/disk_states.h"

namespace ranktape {

// A moment at which the job could be killed, and what would be left of it.
struct CrashPoint {
  std::optional<FileStop> stop;  // Not set at the end of a run. Its path is relative.
  DiskState state = DiskStates::kEmpty;
};

struct JobRun {
  Verdict verdict;
  int exit_code = 0;
  std::optional<Ending> ending;
  bool has_failed_rank = false;
  uint64_t steps = 0;
  uint64_t calls = 0;
  Digests digests;
  std::string log;
  std::vector<CrashPoint> points;  // In order, and the last is the end. None for a resumed run.
  // Where it first read a file in the scratch folder.
  std::string load_site;
  std::vector<std::string> load_stack;

  bool Finished() const { return exit_code == 0 && !ending; }
};

class JobRunner {
 public:
  static absl::StatusOr<std::unique_ptr<JobRunner>> Create(const CrashTest& test);

  // Both fail if the job changes what may be a checkpoint outside the scratch folder. Start runs it
  // from an empty folder, and lists its crash points.
  absl::StatusOr<JobRun> Start(const Plan& plan);
  absl::StatusOr<JobRun> Resume(DiskState state, const Command& command);
  // Later runs count as hung once they take far longer than this.
  void ExpectToTake(uint64_t nanoseconds) { usual_ns_ = nanoseconds; }

  const DiskStates& states() const { return states_; }
  const std::string& scratch() const { return scratch_; }
  size_t runs() const { return runs_; }

 private:
  JobRunner(const CrashTest& test, TempFolder folder);
  absl::StatusOr<JobRun> Run(DiskState state, Recording recording);

  const CrashTest& test_;
  const TempFolder folder_;
  const std::string scratch_;
  DiskStates states_;
  uint64_t usual_ns_ = 0;
  size_t runs_ = 0;
};

}  // namespace ranktape
