// An index of what all programs of a run did with files. It joins each open with its reads, writes
// and close into one FileUse, and lists the renames, removals and links. The diagnosis builds it
// once, and every check in this folder reads it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnosis/position.h"

namespace ranktape {

// One program's use of a file, from opening to closing. The open may have failed.
struct FileUse {
  Position where;  // The position of the open.
  Action open;
  // The times of its first and last read or write. 0 if none was recorded.
  uint64_t first = 0;
  uint64_t last = 0;
  uint64_t closed = kNever;  // The time of its close.
  uint64_t bytes = 0;
  size_t last_transfer = 0;  // The index of its last read or write, or else of the open.
  size_t close = 0;          // The index of its close, or else of the program's last action.
  bool held = false;         // A fault paused or killed the program while it wrote the file.
  bool failed = false;       // A read, write or sync failed.

  bool Reads() const { return open.mode == OpenMode::kRead; }
  Position Close() const { return {where.program, close}; }
};

// A rename, removal or link that worked.
struct PathChange {
  Position where;
  Action action;

  // Whether the old path is gone afterwards.
  bool TakesAway() const { return action.act != Act::kLink && action.path() != action.new_path(); }
};

class FileUses {
 public:
  explicit FileUses(const Job& job);

  // Both are in the order of programs, and of actions within each.
  const std::vector<FileUse>& uses() const { return uses_; }
  const std::vector<PathChange>& changes() const { return changes_; }
  const std::map<std::string_view, std::vector<const FileUse*>>& by_path() const {
    return by_path_;
  }

  // The uses of the path and, if it is a folder, of all files below it.
  std::vector<const FileUse*> Under(std::string_view path) const;
  // Whether the writer only adds to a stream, of which every part that it has flushed is valid: a
  // log, metrics, samples. That is a file that is written over several steps, or only once in the
  // run. The exception is a file that is named like a checkpoint and is written with no call in
  // between, which is a first save.
  bool MayBeStream(const FileUse& write) const;
  // The programs that share a path which at least one of them writes, renames, removes or links.
  // Merely reading a log does not count.
  std::set<size_t> Sharers() const;

  FileUses(const FileUses&) = delete;
  FileUses& operator=(const FileUses&) = delete;

 private:
  void Collect(size_t index);

  const Job& job_;
  std::vector<FileUse> uses_;
  std::vector<PathChange> changes_;
  std::map<std::string_view, std::vector<const FileUse*>> by_path_;
  std::map<TextId, size_t> times_written_;  // By path.
};

// Whether `path` is `folder`, or lies below it.
bool IsUnder(std::string_view path, std::string_view folder);
// Empty for a path with no slash.
std::string_view FolderOf(std::string_view path);
// Whether the name is that of a file whose existence says that other files are complete, such as
// `done` or `_SUCCESS`.
bool LooksLikeMarker(std::string_view path);
// Whether the name is that of a file which says which checkpoint to load or what it consists of,
// such as `latest` or `.metadata`.
bool LooksLikePointer(std::string_view path);

}  // namespace ranktape
