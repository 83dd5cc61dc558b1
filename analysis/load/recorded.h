// A recorded tape as a history.
#pragma once

#include <optional>
#include <string>

#include "base/status.h"
#include "tape/format/chunk.h"
#include "tape/job/history.h"

namespace ranktape {

class Window;

inline constexpr char kUnfinishedTape[] = "the tape was cut off, or its job is still running";

// Which part of a tape to judge.
struct Selection {
  std::optional<size_t> attempt;       // LoadRecorded takes the first by default.
  uint64_t max_records = 100'000'000;  // Each takes 10 to 20 bytes of memory.
};

// The job may still be running.
absl::StatusOr<History> LoadRecorded(const std::string& folder, const Selection& selection = {});

// LoadRecorded starts after the newest file that is missing or unsound. This gives the run up to
// that file instead, or an error if nothing of it is left.
absl::StatusOr<History> LoadBeforeBreak(const std::string& folder, const Selection& selection);

// The newest attempt of a running job.
History LoadWindow(const Header& header, const Window& window);

// What one part of a running job's tape holds so far.
struct PartSoFar {
  Header header;
  std::vector<Chunk> window;  // Restated.
  std::string folder;         // Instead, once the part is finished.
};
absl::StatusOr<History> LoadWindows(std::vector<PartSoFar> parts);

}  // namespace ranktape
