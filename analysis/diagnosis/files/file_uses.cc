#include "analysis/diagnosis/files/file_uses.h"

#include <algorithm>

#include "base/file_names.h"
#include "base/files.h"
#include "base/words.h"

namespace ranktape {

FileUses::FileUses(const Job& job) : job_(job) {
  for (size_t program = 0; program < job.programs.size(); ++program) Collect(program);
  for (const FileUse& use : uses_) {
    by_path_[job.texts[use.open.path()]].push_back(&use);
    if (!use.Reads() && !use.open.Failed()) ++times_written_[use.open.path()];
  }
}

bool FileUses::MayBeStream(const FileUse& write) const {
  if (write.held || write.open.mode != OpenMode::kWrite) return false;
  const Actions& actions = job_.programs[write.where.program].actions;
  const Counts opened = actions.CountsBefore(write.where.action);
  const Counts done = actions.CountsBefore(write.last_transfer);
  if (done.steps > opened.steps) return true;
  return times_written_.at(write.open.path()) == 1 &&
         (done.calls > opened.calls || !LooksLikeCheckpoint(job_.texts[write.open.path()]));
}

void FileUses::Collect(size_t index) {
  const Actions& actions = job_.programs[index].actions;
  std::map<uint32_t, size_t> by_handle;
  std::optional<size_t> newest_writer;
  std::optional<size_t> newest_reader;
  for (const size_t i : actions.Find(kFileActs | AnyOf(Act::kFault))) {
    const Action action = actions[i];
    if (action.act == Act::kFault) {
      const bool may_hold = action.IsFault(FaultKind::kReadDuringWrite) || action.Has(kKills);
      if (newest_writer && may_hold) uses_[*newest_writer].held = true;
      // It reads on afterwards, though it may get nothing.
      if (newest_reader && action.IsFault(FaultKind::kWriteDuringRead))
        uses_[*newest_reader].last = action.start;
    } else if (action.act == Act::kOpen) {
      if (!action.Failed()) by_handle[action.handle()] = uses_.size();
      if (!action.Failed())
        (action.mode == OpenMode::kRead ? newest_reader : newest_writer) = uses_.size();
      uses_.push_back({.where = {index, i},
                       .open = action,
                       .last_transfer = i,
                       .close = !action.Failed() ? actions.size() - 1 : i});
    } else if (!action.UsesOpenFile()) {
      if (!action.Failed()) changes_.push_back({{index, i}, action});
    } else if (const auto open = by_handle.find(action.handle()); open != by_handle.end()) {
      FileUse& use = uses_[open->second];
      use.failed = use.failed || action.Failed();
      if (action.act == Act::kClose) std::tie(use.closed, use.close) = std::tie(action.start, i);
      if (action.Failed() || action.act != (use.Reads() ? Act::kRead : Act::kWrite)) continue;
      if (use.first == 0) use.first = action.start;
      use.last = action.start;
      use.last_transfer = i;
      use.bytes += action.bytes();
    }
  }
}

std::vector<const FileUse*> FileUses::Under(std::string_view path) const {
  std::vector<const FileUse*> found;
  if (const auto same = by_path_.find(path); same != by_path_.end()) found = same->second;
  const std::string folder = std::string(path) + (path.ends_with('/') ? "" : "/");
  for (auto it = by_path_.upper_bound(folder);
       it != by_path_.end() && it->first.starts_with(folder); ++it)
    found.insert(found.end(), it->second.begin(), it->second.end());
  return found;
}

std::set<size_t> FileUses::Sharers() const {
  std::map<std::string_view, std::set<size_t>> changers;
  for (const PathChange& change : changes_) {
    for (const TextId path : {change.action.path(), change.action.new_path()}) {
      if (path != 0) changers[job_.texts[path]].insert(change.where.program);
    }
  }
  for (const FileUse& use : uses_) {
    if (!use.Reads()) changers[job_.texts[use.open.path()]].insert(use.where.program);
  }
  std::set<size_t> sharers;
  for (auto& [path, programs] : changers) {
    for (const FileUse* use : Under(path)) {
      if (!LooksLikeLog(job_.texts[use->open.path()])) programs.insert(use->where.program);
    }
    if (programs.size() > 1) sharers.insert(programs.begin(), programs.end());
  }
  return sharers;
}

bool IsUnder(std::string_view path, std::string_view folder) {
  if (folder.ends_with('/')) folder.remove_suffix(1);
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

std::string_view FolderOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == path.npos ? 0 : slash);
}

bool LooksLikeMarker(std::string_view path) {
  return !EndsWithAny(path, {".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".distcp"}) &&
         HasWord(BaseName(path), {"done", "complete", "completed", "success", "ready", "finished"});
}

bool LooksLikePointer(std::string_view path) {
  const std::string name = Lower(BaseName(path));
  return name == ".metadata" || name == "latest" ||
         (name.starts_with("latest") && EndsWithAny(name, {".txt", ".json"}));
}

}  // namespace ranktape
