// The entry points of loading: from a tape that `ranktape record` wrote to what happened in the
// job.
//
// Loading judges nothing. Its result still holds the timeouts and kills that followed a failure,
// and is not ready for Diagnose. Most callers therefore want analysis/input.h, which also cuts
// those off. part_reader.h reads the records, and join.h lists the steps that make one job of them.
#pragma once

#include <optional>
#include <string>
#include <vector>
#include "analysis/load/recorded_run.h"
#include "base/status.h"
#include "tape/format/chunk.h"

namespace ranktape {

class Window;

// How much of a tape to load.
struct Selection {
  // Which start of the ranks, if the launcher restarted them. LoadRecorded's default is the first.
  std::optional<size_t> attempt;
  // Of a longer tape, only about so many of the newest are read. Each takes 10 to 20 bytes of
  // memory.
  uint64_t max_records = 100'000'000;
};

// Loads the tape in `folder`, whose job may still be running. If a file in the middle is missing or
// damaged, that is a *break*, and only the files after the newest break are loaded.
absl::StatusOr<RecordedRun> LoadRecorded(const std::string& folder,
                                         const Selection& selection = {});

// Loads the files before that break instead. Fails if there is no break, or nothing before it.
absl::StatusOr<RecordedRun> LoadBeforeBreak(const std::string& folder, const Selection& selection);

// Loads the newest attempt of a running job from the recent records that its supervisor keeps in
// memory. The watchdog uses this to look for hangs.
RecordedRun LoadWindow(const Header& header, const Window& window);

// What one supervisor of a running job has recorded so far.
struct PartSoFar {
  Header header;
  std::vector<Chunk> window;  // The chunks that Window::Restate gave.
  std::string folder;         // Set instead of `window` once the supervisor has finished its part.
};
// Like LoadWindow, for a job with several supervisors.
absl::StatusOr<RecordedRun> LoadWindows(std::vector<PartSoFar> parts);

}  // namespace ranktape
