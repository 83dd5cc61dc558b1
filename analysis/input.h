// Opens whatever a user names as INPUT, and runs the stages that make a History of it.
//
// The kinds of input are told apart by their content:
//   - A recorded tape is loaded (load/). The aftermath of its failure is then cut off
//     (diagnosis/aftermath/), and the order in which its processes used shared files is added.
//   - Another tool's dumps, traces or logs are imported (import/).
//   - A text tape is parsed. It holds only programs, so it has a history once something has run it.
//
// The histories that these functions return are ready for Diagnose.
#pragma once

#include <string>
#include "analysis/load/recorded.h"

namespace ranktape {

struct Input {
  History history;           // For a text tape only `job` is set.
  bool is_recorded = false;  // By ranktape or by another tool. False for a text tape.
};

// Secrets are masked in the result. If a tape has several attempts and `selection` names none, this
// takes the first. If a restart failed on a file that an earlier attempt left, it takes the last.
absl::StatusOr<Input> OpenInput(const std::string& path, const Selection& selection = {});

// Like OpenInput, but a text tape is run on the blocking model to get its history. And of a job
// that was restarted and then finished, it takes the last attempt, with the earlier failures.
absl::StatusOr<History> HistoryOf(const std::string& path, const Selection& selection = {});

// Like OpenInput, for an input that will be replayed. If gaps keep the input from being `ok`, its
// replay must not pass either. Such an input is refused, or its ranks' ends become `cut`.
absl::StatusOr<Input> OpenForReplay(const std::string& path, const Selection& selection = {});

// A replay and a text tape keep only the job, and not the history's gaps. This says whether the job
// alone would pass, although the history is `unknown`.
bool OnlyGapsRuleOutOk(const History& history);
// Keeps such a job from passing: its ranks end as `cut`, or its command does if it has no ranks.
void LeaveEndsOpen(Job& job);

// Why another tool's files show too little to be replayed. Empty if the history can be replayed.
std::string WhyNotReplayable(const History& history);

// Runs the stages that follow loading, for a caller that loads a tape or a live job's window
// itself. Secrets are not masked.
History HistoryOf(RecordedRun run);

}  // namespace ranktape
