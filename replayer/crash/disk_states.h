// Keeps copies of the scratch folder as it was at each crash point, and puts any of them back.
//
// A SIGKILL of a whole job leaves its files exactly as they are at that moment. So one run that is
// copied at every point yields what a kill at each would leave. A file's content is stored once,
// however many states have it, and is not read again while it does not change.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

// Equal for two moments at which the folder had the same names and contents.
using DiskState = size_t;

struct DiskEntry {
  std::string path;  // Relative to the scratch folder.
  std::filesystem::file_type type = std::filesystem::file_type::none;
  std::filesystem::perms permissions = std::filesystem::perms::none;
  uint64_t size = 0;
  uint64_t inode = 0;
  std::filesystem::file_time_type modified;  // A job may take its newest checkpoint by this.
  std::string content;                       // A file's name in the store, or a link's target.

  bool operator==(const DiskEntry&) const = default;
};

class DiskStates {
 public:
  // Both folders must exist.
  DiskStates(std::string scratch, std::string store)
      : scratch_(std::move(scratch)), store_(std::move(store)) {}

  // The folder's state now. If other processes change it meanwhile, it is read again.
  absl::StatusOr<DiskState> Capture();
  // Replaces all that is in the folder.
  absl::Status Restore(DiskState state);
  // Sorted by path.
  const std::vector<DiskEntry>& operator[](DiskState state) const { return states_[state]; }

  static constexpr DiskState kEmpty = 0;

 private:
  using Listing = std::vector<DiskEntry>;

  Listing List() const;
  void Store(Listing& listing);
  void Copy(DiskEntry& file) const;
  void Empty() const;

  const std::filesystem::path scratch_;
  const std::filesystem::path store_;
  std::vector<Listing> states_ = {{}};
  std::map<std::string, DiskState> by_content_ = {{"", kEmpty}};
  std::map<uint64_t, DiskEntry> settled_;  // By inode: files that are stored and were not changing.
};

}  // namespace ranktape
