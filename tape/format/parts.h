// Finds the parts of a tape. A job on several hosts has several supervisors (the `ranktape record`
// processes), and each writes its own folder of files, called a part. The parts lie in one tape
// folder, either because the hosts share a file system or because the user copied them together.
// reader.h then reads each part, and analysis/load/ merges them.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "tape/format/chunk.h"

namespace ranktape {

struct TapeParts {
  struct Entry {
    std::string folder;
    Header header;
  };
  // The parts, sorted by index. A tape of one supervisor has one entry: its own folder.
  std::vector<Entry> found;
  std::vector<std::string> unreadable;  // The error for each part whose header cannot be read.
};

// Returns `folder` if it has events files, or else those up to two levels below it that have.
std::vector<std::string> FoldersWithEvents(const std::string& folder);

// Finds the parts and reads their headers. A second copy of a part is left out. It is an error if
// no part can be read, or if the headers show that the parts belong to different runs.
absl::StatusOr<TapeParts> FindParts(const std::string& folder);

// The error for two parts, named by their folders, that do not belong together.
absl::Status DifferentRuns(const std::string& one, const std::string& other,
                           const std::string& why);

// Process ids are unique only on one host. This returns an id that is also unique across the parts,
// and for which PidOf gives the same pid.
constexpr ProcessId ProcessInPart(uint32_t part, ProcessId process) {
  constexpr uint64_t kOddScatter = 0x9e3779b1;
  return process + (part * kOddScatter << 32);
}

}  // namespace ranktape
