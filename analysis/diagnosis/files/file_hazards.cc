#include <algorithm>

#include "analysis/diagnosis/files/file_locks.h"
#include "analysis/diagnosis/files/overwrites.h"
#include "analysis/diagnosis/hazards.h"
#include "base/file_names.h"
#include "base/files.h"
#include "base/words.h"

namespace ranktape {
namespace {

constexpr size_t kMaxHazards = 32;

using Uses = std::vector<const FileUse*>;

fact::FileAccess AccessOf(const FileUse& use) {
  return {use.where.program, use.open.path(), use.open.site};
}

class FileHazards {
 public:
  FileHazards(const Job& job, const FileUses& files, Ordering& ordering)
      : job_(job),
        files_(files),
        ordering_(ordering),
        locks_(job, files),
        whole_from_(job.programs.size()) {
    for (size_t p = 0; p < job.programs.size(); ++p) {
      const Actions& actions = job.programs[p].actions;
      const std::vector<size_t> gaps = actions.Find(AnyOf(Act::kOmittedCalls));
      whole_from_[p] = job.programs[p].is_earlier ? SIZE_MAX : gaps.empty() ? 0 : gaps.back();
    }
    for (const FileUse& use : files.uses()) {
      if (use.open.Failed()) continue;
      if (!use.Reads() && (use.bytes == 0 || LooksLikeMarker(PathOf(use))))
        markers_[use.where.program].push_back(&use);
    }
  }

  std::vector<HazardFinding> Run() && {
    for (const auto& [path, uses] : files_.by_path()) CheckWritesInPlace(uses);
    for (const auto& [path, uses] : files_.by_path()) CheckRivalWriters(uses);
    for (const PathChange& change : files_.changes()) {
      if (change.action.new_path() != 0) CheckPublication(change);
      if (change.TakesAway()) CheckRemoval(change);
    }
    CheckRivalRemovals();
    for (const auto& [path, uses] : files_.by_path()) CheckPointer(path, uses);
    for (const FileUse* write : FindOverwritesOfOnlyCheckpoint(job_, files_)) {
      if (hazards_.size() < kMaxHazards && !named_.contains(KeyOf(Cause::kTornRead, write->open)))
        Add(Cause::kTornRead, Basis::kGuessed, write->open, write->open.path(),
            fact::OverwritesOnlyCheckpoint{AccessOf(*write)});
    }
    return std::move(hazards_);
  }

 private:
  const std::string& PathOf(const FileUse& use) const { return job_.texts[use.open.path()]; }
  // Where calls are left out of the tape, so is the order that they gave.
  bool IsWhole(Position where) const { return where.action >= whole_from_[where.program]; }

  using Key = std::tuple<Cause, TextId, TextId>;
  static Key KeyOf(Cause cause, const Action& action) {
    return {cause, action.site, action.site == 0 ? action.path() : 0};
  }
  bool IsUnreported(Cause cause, const Action& action, Position where) const {
    return hazards_.size() < kMaxHazards && IsWhole(where) &&
           !named_.contains(KeyOf(cause, action));
  }
  // A hazard is guessed if it is one only because a file's name looks like a checkpoint's.
  void Add(Cause cause, Basis basis, const Action& action, TextId path,
           const fact::AboutHazard& what) {
    named_.insert(KeyOf(cause, action));
    hazards_.push_back({cause, basis, path, action.site, action.stack, what});
  }

  // Those of a program's uses that no lock keeps apart from what is done at `other`. `known` saves
  // going through them again for each time that the other side holds the same locks.
  using Unlocked = std::map<std::pair<const Uses*, HeldLocks>, Uses>;
  const Uses& WithoutLock(const Uses& uses, Position other, Unlocked& known) const {
    const HeldLocks& held = locks_.At(other);
    if (held.empty()) return uses;
    const auto [entry, is_new] = known.try_emplace({&uses, held});
    if (is_new) {
      std::ranges::copy_if(uses, std::back_inserter(entry->second), [&](const FileUse* use) {
        return !Exclude(held, locks_.At(use->where));
      });
    }
    return entry->second;
  }

  // A reader may look for a marker file without opening it, which is not recorded. That helps only
  // the first time that the path is written.
  bool IsAnnounced(const FileUse& write) {
    const Uses& markers = markers_[write.where.program];
    const auto next = std::ranges::upper_bound(
        markers, write.close, {}, [](const FileUse* use) { return use->where.action; });
    if (next == markers.end() || LooksLikeLog(PathOf(**next))) return false;
    const std::string_view folder = FolderOf(PathOf(**next));
    return folder.empty() || IsUnder(PathOf(write), folder);
  }

  // A reader may resolve a link itself, and then open the file by its own name.
  bool WasLinkedBetween(const FileUse& write, const FileUse& read) {
    return std::ranges::any_of(files_.changes(), [&](const PathChange& link) {
      return link.action.Has(kSymbolic) && link.action.start < read.open.start &&
             IsUnder(PathOf(write), job_.texts[link.action.path()]) &&
             ordering_.Before(write.Close(), link.where);
    });
  }

  // The uses that pass `wanted`, for each program in its own order.
  template <typename Wanted>
  std::map<size_t, Uses> ByProgram(const Uses& uses, Wanted wanted) const {
    std::map<size_t, Uses> programs;
    for (const FileUse* use : uses) {
      if (IsWhole(use->where) && wanted(*use)) programs[use->where.program].push_back(use);
    }
    for (auto& [program, own] : programs)
      std::ranges::sort(own, {}, [](const FileUse* use) { return use->where.action; });
    return programs;
  }

  // The first of a program's uses that is ordered neither before `begin` nor after `end`.
  // `done` says up to where a use matters.
  template <typename Done>
  const FileUse* FirstUnordered(const Uses& uses, Position begin, Position end, Done done) {
    const auto first = std::partition_point(uses.begin(), uses.end(), [&](const FileUse* use) {
      return ordering_.Before(done(*use), begin);
    });
    return first == uses.end() || ordering_.Before(end, (*first)->where) ? nullptr : *first;
  }

  // Files that grow, or are updated under a lock, are meant to be read at any time.
  bool WritesInPlace(const FileUse& use) const {
    if (use.open.Failed() || use.bytes == 0) return false;
    if (use.open.mode == OpenMode::kUpdate) return LooksLikeCheckpoint(PathOf(use));
    return use.open.mode == OpenMode::kWrite && !LooksLikeLog(PathOf(use)) &&
           !LooksLikeMarker(PathOf(use));
  }

  // A reader opened it between two writes, and nothing failed. For a checkpoint that may be luck.
  bool IsReadAsItGrows(const FileUse& write, const Uses& uses) const {
    if (LooksLikeCheckpoint(PathOf(write)) || !files_.MayBeStream(write)) return false;
    return std::ranges::any_of(uses, [&](const FileUse* read) {
      return read->Reads() && read->bytes > 0 && read->open.start > write.first &&
             read->open.start < write.last;
    });
  }

  void CheckWritesInPlace(const Uses& uses) {
    const auto readers = ByProgram(uses, [&](const FileUse& use) {
      return use.Reads() && (!use.open.Failed() || LooksLikeCheckpoint(PathOf(use)));
    });
    bool is_first = true;
    Unlocked unlocked;
    for (const FileUse* write : uses) {
      if (readers.empty() || !WritesInPlace(*write) || IsReadAsItGrows(*write, uses)) continue;
      const bool is_new = std::exchange(is_first, false);
      const bool is_announced = is_new && IsAnnounced(*write);
      const size_t writer = write->where.program;
      for (const auto& [reader, reads] : readers) {
        if (!IsUnreported(Cause::kTornRead, write->open, write->where)) break;
        if (reader == writer) continue;
        const FileUse* read =
            FirstUnordered(WithoutLock(reads, write->where, unlocked), write->where, write->Close(),
                           std::mem_fn(&FileUse::Close));
        if (read == nullptr || (!read->open.Failed() && is_announced)) continue;
        if (is_new && !read->open.Failed() && WasLinkedBetween(*write, *read)) continue;
        const bool needs_name = write->open.mode == OpenMode::kUpdate || read->open.Failed();
        Add(Cause::kTornRead, needs_name ? Basis::kGuessed : Basis::kInferred, write->open,
            write->open.path(), fact::ReadMayOverlapWrite{AccessOf(*write), AccessOf(*read)});
      }
    }
  }

  // Each truncates what the other may be writing.
  void CheckRivalWriters(const Uses& uses) {
    if (!LooksLikeCheckpoint(PathOf(*uses[0]))) return;
    const auto writers = ByProgram(uses, [&](const FileUse& use) {
      return WritesInPlace(use) && use.open.mode == OpenMode::kWrite;
    });
    if (writers.size() < 2) return;
    const auto& [first, own] = *writers.begin();
    const auto& [second, theirs] = *std::next(writers.begin());
    Unlocked unlocked;
    for (const FileUse* write : own) {
      if (!IsUnreported(Cause::kFileRace, write->open, write->where)) continue;
      if (!FirstUnordered(WithoutLock(theirs, write->where, unlocked), write->where, write->Close(),
                          std::mem_fn(&FileUse::Close)))
        continue;
      Add(Cause::kFileRace, Basis::kGuessed, write->open, write->open.path(),
          fact::RivalChanges{fact::RivalChanges::Change::kWrite, first, second, write->open.path(),
                             write->open.site});
    }
  }

  // Whether the program's next use of any path puts this one back.
  bool IsPutBack(const PathChange& change) const {
    const Actions& actions = job_.programs[change.where.program].actions;
    for (size_t i = change.where.action + 1; i < actions.size(); ++i) {
      const Action& next = actions.Peek(i);
      if (next.IsFile()) return next.new_path() == change.action.path();
    }
    return false;
  }

  void CheckRemoval(const PathChange& change) {
    const Action& action = change.action;
    if (!IsUnreported(Cause::kFileRace, action, change.where)) return;
    const size_t changer = change.where.program;
    const auto users = ByProgram(files_.Under(job_.texts[action.path()]), [&](const FileUse& use) {
      const bool needed_it = !use.open.Failed() || job_.programs[use.where.program].end.Failed();
      return use.where.program != changer && needed_it &&
             (use.open.mode == OpenMode::kRead || use.open.mode == OpenMode::kWrite) &&
             !LooksLikeLog(PathOf(use)) && !LooksLikeMarker(PathOf(use));
    });
    Unlocked unlocked;
    for (const auto& [user, all] : users) {
      const Uses& uses = WithoutLock(all, change.where, unlocked);
      // A file that is open survives. Its writer has to be done, or the data lands elsewhere.
      const FileUse* use = FirstUnordered(uses, change.where, change.where, [](const FileUse& own) {
        return own.Reads() ? own.where : own.Close();
      });
      if (use == nullptr) continue;
      using Change = fact::PathMayVanish::Change;
      const Change how = IsPutBack(change)            ? Change::kReplace
                         : action.act == Act::kRemove ? Change::kRemove
                                                      : Change::kRename;
      return Add(Cause::kFileRace, Basis::kInferred, action, action.path(),
                 fact::PathMayVanish{
                     how, {changer, action.path(), action.site}, AccessOf(*use), use->Reads()});
    }
  }

  // Of two that take one path away, the second finds it gone.
  void CheckRivalRemovals() {
    std::map<TextId, const PathChange*> first;
    for (const PathChange& change : files_.changes()) {
      if (!change.TakesAway() || !IsUnreported(Cause::kFileRace, change.action, change.where))
        continue;
      const std::string& path = job_.texts[change.action.path()];
      const PathChange& rival = *first.try_emplace(change.action.path(), &change).first->second;
      if (rival.where.program == change.where.program || LooksLikeLog(path) ||
          LooksLikeMarker(path) || Exclude(locks_.At(rival.where), locks_.At(change.where)) ||
          !MayBelongToCheckpoint(
              change.action.new_path() == 0 ? path : job_.texts[change.action.new_path()]) ||
          ordering_.Before(rival.where, change.where) ||
          ordering_.Before(change.where, rival.where))
        continue;
      using Change = fact::RivalChanges::Change;
      const Change how = change.action.act == Act::kRemove ? Change::kRemove : Change::kRename;
      Add(Cause::kFileRace, Basis::kGuessed, change.action, change.action.path(),
          fact::RivalChanges{how, rival.where.program, change.where.program, change.action.path(),
                             change.action.site});
    }
  }

  // A link is often made under another name, and then renamed into place.
  TextId FinalName(const PathChange& change) const {
    const PathChange* next = &change != &files_.changes().back() ? &change + 1 : nullptr;
    const bool is_moved = next != nullptr && next->where.program == change.where.program &&
                          next->action.act == Act::kRename &&
                          next->action.path() == change.action.new_path();
    return (is_moved ? *next : change).action.new_path();
  }

  // A link to a folder may be made before the run, for all that will come. And a file that was
  // whole when it was linked is only being written again.
  bool FillsInLater(const PathChange& link, const FileUse& write) {
    const uint64_t then = CountsBefore(job_, link.where).steps;
    const bool names_newest =
        HasWord(BaseName(job_.texts[FinalName(link)]), {"latest", "last", "best", "current"});
    if (then == 0 && (!names_newest || CountsBefore(job_, write.where).steps > 0)) return false;
    const std::string& source = job_.texts[link.action.path()];
    if (PathOf(write) != source && FolderOf(PathOf(write)) != source) return false;
    const FileUse* first = files_.by_path().at(PathOf(write))[0];
    return link.action.Has(kSymbolic) &&
           (first == &write || !ordering_.Before(first->Close(), link.where));
  }

  bool MayBeUnfinished(const FileUse& write, const PathChange& change) {
    if (ordering_.Before(change.where, write.where)) return FillsInLater(change, write);
    if (write.where.program != change.where.program || write.open.thread != change.action.thread)
      return !ordering_.Before(write.Close(), change.where);
    // The last write is recorded at the close, with its own time.
    return write.last_transfer > change.where.action && write.last > change.action.start;
  }

  void CheckPublication(const PathChange& change) {
    const Action& action = change.action;
    if (!IsUnreported(Cause::kFileRace, action, change.where)) return;
    const std::string& source = job_.texts[action.path()];
    const std::string& target = job_.texts[action.new_path()];
    for (const FileUse* write : files_.Under(source)) {
      if (!WritesInPlace(*write) || !IsWhole(write->where)) continue;
      const std::string later = target + PathOf(*write).substr(source.size());
      const bool is_checkpoint = MayBelongToCheckpoint(PathOf(*write)) ||
                                 MayBelongToCheckpoint(later) || MayBelongToCheckpoint(target);
      if (!is_checkpoint || !MayBeUnfinished(*write, change)) continue;
      return AddEarly(action, change.where, FinalName(change), *write);
    }
  }

  void AddEarly(const Action& action, Position where, TextId path, const FileUse& write) {
    Add(Cause::kFileRace, Basis::kGuessed, action, path,
        fact::MayPublishEarly{{where.program, path, action.site}, AccessOf(write)});
  }

  // Whether the program had done its part of the save that the pointer names, and has moved on.
  bool BelongsToLater(const FileUse& write, const Uses& writes, const FileUse& pointer) const {
    const auto self = std::ranges::find(writes, &write);
    if (self == writes.begin()) return false;
    const FileUse& before = **(self - 1);
    const std::string_view folder = FolderOf(PathOf(before));
    return CountsBefore(job_, before.where).steps == CountsBefore(job_, pointer.where).steps &&
           (folder != FolderOf(PathOf(write)) || folder == FolderOf(PathOf(pointer)));
  }

  void CheckPointer(std::string_view path, const Uses& uses) {
    if (!LooksLikePointer(path)) return;
    const auto writers =
        ByProgram(uses, [](const FileUse& use) { return !use.Reads() && !use.open.Failed(); });
    if (writers.size() != 1) return;
    Uses beside;
    if (FolderOf(path).empty()) {
      for (const FileUse& use : files_.uses()) beside.push_back(&use);
    } else {
      beside = files_.Under(FolderOf(path));
    }
    const auto shards = ByProgram(beside, [&](const FileUse& use) {
      return WritesInPlace(use) && PathOf(use) != path &&
             (LooksLikeCheckpoint(PathOf(use)) || HasWord(BaseName(PathOf(use)), {"shard"}) ||
              HasWord(PathOf(use).substr(FolderOf(path).size()),
                      {"step", "iter", "epoch", "ckpt", "checkpoint"}));
    });
    for (const FileUse* pointer : writers.begin()->second) {
      for (const auto& [program, writes] : shards) {
        if (!IsUnreported(Cause::kFileRace, pointer->open, pointer->where)) break;
        const FileUse* write =
            FirstUnordered(writes, pointer->where, pointer->where, [](const FileUse& use) {
              return Position{use.where.program, use.last_transfer};
            });
        if (write != nullptr && !BelongsToLater(*write, writes, *pointer))
          AddEarly(pointer->open, pointer->where, pointer->open.path(), *write);
      }
    }
  }

  const Job& job_;
  const FileUses& files_;
  Ordering& ordering_;
  FileLocks locks_;
  std::vector<size_t> whole_from_;  // By program.
  std::map<size_t, Uses> markers_;  // By program.
  std::set<Key> named_;
  std::vector<HazardFinding> hazards_;
};

}  // namespace

std::vector<HazardFinding> FindFileHazards(const Job& job, const FileUses& files,
                                           Ordering& ordering) {
  return FileHazards(job, files, ordering).Run();
}

}  // namespace ranktape
