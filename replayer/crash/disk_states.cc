#include "replayer/crash/disk_states.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <string_view>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"

namespace ranktape {
namespace {

namespace fs = std::filesystem;

// Other writers stop at their own next crash point, so only one that never pauses uses these up.
constexpr int kMostReadings = 20;
// A file's time comes from a coarse clock, so a change this soon after the last may not move it.
constexpr std::chrono::milliseconds kClockTick(20);

uint64_t HashOfFile(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string block(1 << 20, '\0');
  uint64_t hash = 0;
  while (file.read(block.data(), std::ssize(block)).gcount() > 0)
    hash = absl::HashOf(hash, std::string_view(block.data(), file.gcount()));
  return hash;
}

}  // namespace

DiskStates::Listing DiskStates::List() const {
  Listing listing;
  if (!fs::is_directory(fs::symlink_status(scratch_))) return listing;
  for (const fs::directory_entry& found : fs::recursive_directory_iterator(scratch_)) {
    const fs::file_status status = found.symlink_status();
    DiskEntry entry{found.path().lexically_relative(scratch_), status.type(), status.permissions()};
    if (struct stat info{};
        fs::is_regular_file(status) && lstat(found.path().c_str(), &info) == 0) {
      entry.size = info.st_size;
      entry.inode = info.st_ino;
    } else if (fs::is_symlink(status)) {
      entry.content = fs::read_symlink(found);
    } else if (!fs::is_directory(status)) {
      continue;  // A socket or a pipe does not outlive its process.
    }
    if (!fs::is_symlink(status)) entry.modified = found.last_write_time();
    listing.push_back(std::move(entry));
  }
  std::ranges::sort(listing, {}, &DiskEntry::path);
  return listing;
}

void DiskStates::Copy(DiskEntry& file) const {
  const fs::path copy = store_ / "new";
  fs::remove(copy);
  fs::copy_file(scratch_ / file.path, copy);
  file.size = fs::file_size(copy);
  file.content = absl::StrCat(file.size, "-", HashOfFile(copy));
  fs::rename(copy, store_ / file.content);
}

void DiskStates::Store(Listing& listing) {
  const auto long_ago = fs::file_time_type::clock::now() - kClockTick;
  for (DiskEntry& entry : listing) {
    if (entry.type != fs::file_type::regular) continue;
    if (const auto known = settled_.find(entry.inode); known != settled_.end() &&
                                                       known->second.modified == entry.modified &&
                                                       known->second.size == entry.size) {
      entry.content = known->second.content;
      continue;
    }
    Copy(entry);
    if (entry.modified < long_ago) settled_[entry.inode] = entry;
  }
}

absl::StatusOr<DiskState> DiskStates::Capture() {
  for (int reading = 1;; ++reading) {
    Listing stored;
    try {
      const Listing before = stored = List();
      Store(stored);
      if (List() != before && reading < kMostReadings) continue;
    } catch (const fs::filesystem_error& error) {
      if (error.code() == std::errc::no_such_file_or_directory && reading < kMostReadings) continue;
      return CannotRun(
          absl::StrCat("cannot copy the scratch folder: ", error.what(),
                       ". Set TMPDIR to a disk with room for every checkpoint of the job"));
    }
    std::string key;
    for (const DiskEntry& entry : stored)
      absl::StrAppend(&key, static_cast<int>(entry.type), " ", entry.path.size(), " ", entry.path,
                      entry.content, "\n");
    const auto [state, is_new] = by_content_.try_emplace(key, states_.size());
    if (is_new) states_.push_back(std::move(stored));
    return state->second;
  }
}

// The folder itself stays, so that nobody else can take its name.
void DiskStates::Empty() const {
  for (const fs::directory_entry& found : fs::recursive_directory_iterator(scratch_)) {
    if (fs::is_directory(found.symlink_status())) fs::permissions(found, fs::perms::owner_all);
  }
  for (const fs::directory_entry& found : fs::directory_iterator(scratch_)) fs::remove_all(found);
}

absl::Status DiskStates::Restore(DiskState state) {
  settled_.clear();
  try {
    // The job may have removed it, or put a link to its real folder there.
    if (fs::is_symlink(scratch_)) fs::remove(scratch_);
    fs::create_directory(scratch_);
    Empty();
    for (const DiskEntry& entry : states_[state]) {
      const fs::path path = scratch_ / entry.path;
      if (entry.type == fs::file_type::directory) fs::create_directory(path);
      if (entry.type == fs::file_type::regular) fs::copy_file(store_ / entry.content, path);
      if (entry.type == fs::file_type::symlink) fs::create_symlink(entry.content, path);
    }
    for (const DiskEntry& entry : states_[state]) {
      if (entry.type == fs::file_type::symlink) continue;
      fs::last_write_time(scratch_ / entry.path, entry.modified);
      fs::permissions(scratch_ / entry.path, entry.permissions);
    }
  } catch (const fs::filesystem_error& error) {
    return CannotRun(absl::StrCat("cannot fill the scratch folder: ", error.what()));
  }
  return absl::OkStatus();
}

}  // namespace ranktape
