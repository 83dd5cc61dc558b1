// What a history's programs did with files, gathered by path.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnosis/finding.h"

namespace ranktape {

// One program's use of a file, from opening to closing. The open may have failed.
struct FileUse {
  Position where;
  Action open;
  // The times of its reads or writes. 0 if none was seen.
  uint64_t first = 0;
  uint64_t last = 0;
  uint64_t closed = kNever;
  uint64_t bytes = 0;
  size_t last_transfer = 0;  // An index, as is the next. Without any, that of the open.
  size_t close = 0;          // Or else the program's last action.
  bool held = false;         // By a fault.
  bool failed = false;       // A read, write or sync did.

  bool Reads() const { return open.mode == OpenMode::kRead; }
  Position Close() const { return {where.program, close}; }
};

// A rename, removal or link that worked.
struct PathChange {
  Position where;
  Action action;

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

  // The uses of the path, and of all below it.
  std::vector<const FileUse*> Under(std::string_view path) const;
  // The programs that use or change a path which another changes or uses.
  std::set<size_t> Sharers() const;

  FileUses(const FileUses&) = delete;
  FileUses& operator=(const FileUses&) = delete;

 private:
  void Collect(size_t index);

  const Job& job_;
  std::vector<FileUse> uses_;
  std::vector<PathChange> changes_;
  std::map<std::string_view, std::vector<const FileUse*>> by_path_;
};

// Whether `path` is `folder`, or lies below it.
bool IsUnder(std::string_view path, std::string_view folder);
// Empty for a path with no slash.
std::string_view FolderOf(std::string_view path);
// A small file whose being there says that others are complete: `done`, `_SUCCESS`.
bool LooksLikeMarker(std::string_view path);
// One whose content says which checkpoint to load, or what it consists of.
bool LooksLikePointer(std::string_view path);

}  // namespace ranktape
