// Finds the parts of a tape that several supervisors wrote, or that was copied together from the
// disks of several hosts.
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
  std::vector<Entry> found;             // In order. A tape without parts is its own only one.
  std::vector<std::string> unreadable;  // Why, for each part that has no whole header.
};

// The folders with events: this one, or else those up to two levels below it.
std::vector<std::string> FoldersWithEvents(const std::string& folder);

// It is an error if their headers show that they belong to different runs.
absl::StatusOr<TapeParts> FindParts(const std::string& folder);

absl::Status DifferentRuns(const std::string& one, const std::string& other,
                           const std::string& why);

// An id that is unique among the parts, and has the same pid.
constexpr ProcessId ProcessInPart(uint32_t part, ProcessId process) {
  constexpr uint64_t kOddScatter = 0x9e3779b1;
  return process + (part * kOddScatter << 32);
}

}  // namespace ranktape
