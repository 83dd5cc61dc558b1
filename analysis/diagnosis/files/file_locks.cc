#include "analysis/diagnosis/files/file_locks.h"

#include <algorithm>
#include <utility>

namespace ranktape {
namespace {

// Of more locks that a program has open at once, only the newest count.
constexpr size_t kMaxOpenLocks = 16;

// The actions of one program over which it held a lock, or used or changed another path.
struct FileSpan {
  size_t first;
  size_t last;
  TextId path;
  bool is_removal = false;
};

}  // namespace

// Two ranks cannot both hold a lock across the calls in which they meet, so they merely have its
// file open.
bool Exclude(const HeldLocks& one, const HeldLocks& other) {
  return std::ranges::any_of(one, [&](const HeldLock& lock) {
    return other.contains({lock.path, false}) ||
           (!lock.spans_call && other.contains({lock.path, true}));
  });
}

FileLocks::FileLocks(const Job& job, const FileUses& files) : job_(job) {
  const auto is_lock = [&](TextId path) { return job.texts[path].ends_with(".lock"); };
  std::map<size_t, std::vector<FileSpan>> programs;  // Only those that open a lock.
  for (const FileUse& use : files.uses()) {
    if (is_lock(use.open.path())) programs.try_emplace(use.where.program);
  }
  for (const FileUse& use : files.uses()) {
    const auto spans = programs.find(use.where.program);
    if (spans == programs.end() || (is_lock(use.open.path()) && use.open.Failed())) continue;
    const bool is_left_open = use.closed == kNever && !is_lock(use.open.path());
    spans->second.push_back(
        {use.where.action, is_left_open ? use.last_transfer : use.close, use.open.path()});
  }
  for (const PathChange& change : files.changes()) {
    const auto spans = programs.find(change.where.program);
    if (spans == programs.end() || (is_lock(change.action.path()) && !change.TakesAway())) continue;
    spans->second.push_back(
        {change.where.action, change.where.action, change.action.path(), change.TakesAway()});
  }

  for (auto& [program, spans] : programs) {
    std::ranges::sort(spans, {}, &FileSpan::first);
    std::map<TextId, FileSpan*> newest;
    for (FileSpan& span : spans) {
      if (!is_lock(span.path)) continue;
      FileSpan* before = std::exchange(newest[span.path], &span);
      if (span.is_removal && before != nullptr && !before->is_removal) before->last = span.last;
    }
    const Actions& actions = job.programs[program].actions;
    std::vector<FileSpan> open;
    for (const FileSpan& span : spans) {
      std::erase_if(open, [&](const FileSpan& lock) { return lock.last < span.first; });
      if (is_lock(span.path)) {
        if (open.size() == kMaxOpenLocks) open.erase(open.begin());
        open.push_back(span);
        continue;
      }
      for (const FileSpan& lock : open) {
        if (lock.last < span.last) continue;
        held_[PlaceOf({program, span.first})].insert(
            {lock.path,
             actions.CountsBefore(lock.first).calls != actions.CountsBefore(span.first).calls});
      }
    }
  }
}

FileLocks::Place FileLocks::PlaceOf(Position where) const {
  const Action& action = job_.programs[where.program].actions.Peek(where.action);
  return {where.program, action.path(), action.stack, action.stack == 0 ? where.action : 0};
}

const HeldLocks& FileLocks::At(Position where) const {
  const auto held = held_.empty() ? held_.end() : held_.find(PlaceOf(where));
  return held == held_.end() ? none_ : held->second;
}

}  // namespace ranktape
