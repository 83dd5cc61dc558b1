#include "analysis/diagnosis/files/file_races.h"

#include <algorithm>
#include <cerrno>
#include <string>
#include <tuple>

#include "analysis/diagnosis/errors/errors.h"
#include "base/files.h"
#include "tape/job/exception_messages.h"

namespace ranktape {
namespace {

// What a program failed over.
struct FileTrouble {
  int error = 0;  // 0: the file was there, and its content would not do.
  std::string path;
  Position where;
  TextId site = 0;
  uint64_t time = 0;
  bool is_from_message = false;  // No recorded action shows it.
};

bool IsStorageError(int error) {
  return error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO;
}

class Tracer {
 public:
  Tracer(const History& history, const FileUses& files, Ordering& ordering, size_t program)
      : history_(history),
        job_(history.job),
        files_(files),
        ordering_(ordering),
        victim_(program) {}

  std::optional<Finding> Run() {
    if (!FindTrouble()) return std::nullopt;
    std::optional<Finding> finding = FindStorageError();
    if (!finding && trouble_.error == ENOENT) finding = FindChange();
    if (!finding && trouble_.error == ENOENT && job_.IsRank(victim_))
      finding = FindPointerOrLateWriter();
    if (!finding) return std::nullopt;
    if (trouble_.is_from_message) finding->basis = Basis::kGuessed;
    if (trouble_.error == 0) {
      finding->chain.emplace_back(fact::ReadBeforeFailure{victim_, trouble_.path, trouble_.site});
    } else {
      finding->chain.emplace_back(
          fact::FileCallFailed{victim_, trouble_.error, trouble_.path, trouble_.site});
    }
    finding->chain.emplace_back(fact::ThenFailed{victim_});
    finding->victims = {victim_};
    return finding;
  }

 private:
  bool FindTrouble() {
    const Program& program = job_.programs[victim_];
    const std::string& message = job_.texts[program.end.message];
    std::optional<FileTrouble> read;
    bool is_last = true;
    for (size_t i = program.actions.size(); i-- > 0;) {
      const Action action = program.actions[i];
      if (action.act == Act::kStep || action.act == Act::kCall) break;
      if (!action.IsFile()) continue;
      if (action.Failed() && WasInjected(program, i)) return false;
      const std::string& path = job_.texts[action.path()];
      trouble_ = {action.os_error(), path, {victim_, i}, action.site, action.end};
      const bool is_named = message.find(BaseName(path)) != std::string::npos;
      if (action.Failed() && (is_named || (is_last && message.empty())))
        return !IsStorageError(action.os_error());
      if (!read && action.act == Act::kOpen && !action.Failed() && action.mode == OpenMode::kRead)
        read = trouble_;
      is_last = is_last && action.act == Act::kClose;
    }
    // Folders are made and looked at by calls that are not recorded, but the exception names them.
    const std::optional<PathError> named = PathErrorIn(message);
    if (!named && !read) return false;
    trouble_ =
        named ? FileTrouble{named->os_error,  named->path,      {victim_, program.actions.size()},
                            program.end.site, program.end.time, true}
              : *read;
    return true;
  }

  // The trouble's path as it lies under `folder`, if it does. A message may give a relative one.
  std::optional<std::string> Within(std::string_view folder) const {
    const std::string_view path = trouble_.path;
    if (IsUnder(path, folder)) return trouble_.path;
    if (path.starts_with('/') || !folder.starts_with('/')) return std::nullopt;
    for (std::string_view start = path; !start.empty(); start = FolderOf(start)) {
      if (folder.ends_with("/" + std::string(start)))
        return std::string(folder) + std::string(path.substr(start.size()));
    }
    return std::nullopt;
  }

  bool MayComeFirst(Position where) { return !ordering_.Before(trouble_.where, where); }

  // Higher for what came later, and yet before the trouble. Only a live job's clock can tell.
  auto Lateness(Position where, const Action& action) const {
    const bool is_before = history_.reenacted || action.start <= trouble_.time;
    const uint64_t time = history_.reenacted ? CountsBefore(job_, where).steps : action.start;
    return std::tuple(is_before, !job_.programs[where.program].is_earlier, is_before ? time : ~time,
                      ~where.program, where.action);
  }

  // A full disk that the job got past leaves a checkpoint and its pointer at odds.
  std::optional<Finding> FindStorageError() {
    for (size_t p = 0; p < job_.programs.size(); ++p) {
      const Actions& actions = job_.programs[p].actions;
      for (const size_t index : actions.Find(kFailedActs)) {
        const Action action = actions[index];
        if (!action.IsFile() || !IsStorageError(action.os_error())) continue;
        const std::string& path = job_.texts[action.path()];
        const std::string_view folder = FolderOf(path);
        const bool is_near = trouble_.error == 0 ? path == trouble_.path
                             : folder.empty()    ? !trouble_.path.starts_with('/')
                                                 : Within(folder).has_value();
        if (!is_near || WasWrittenAgain(path, {p, index}) || !MayComeFirst({p, index})) continue;
        Finding finding = BlameError(job_, {p, index}, false, Basis::kInferred);
        finding.chain.emplace_back(fact::SaveHalfDone{});
        return finding;
      }
    }
    return std::nullopt;
  }

  bool WasWrittenAgain(const std::string& path, Position failure) const {
    const std::vector<const FileUse*> uses = files_.Under(path);
    return std::any_of(uses.begin(), uses.end(), [&](const FileUse* use) {
      return use->where.program == failure.program && use->where.action > failure.action &&
             !use->Reads() && !use->open.Failed() && !use->failed;
    });
  }

  const PathChange* LatestChange() {
    const PathChange* latest = nullptr;
    for (const PathChange& change : files_.changes()) {
      const Action& action = change.action;
      const bool took_it = change.TakesAway() && Within(job_.texts[action.path()]);
      // A file that was renamed into place is there. A folder or a link can be empty.
      const auto within =
          action.new_path() == 0 ? std::nullopt : Within(job_.texts[action.new_path()]);
      const bool published =
          within && (action.Has(kSymbolic) || *within != job_.texts[action.new_path()]);
      if ((!took_it && !published) || !MayComeFirst(change.where)) continue;
      if (latest == nullptr ||
          Lateness(change.where, action) > Lateness(latest->where, latest->action))
        latest = &change;
    }
    return latest;
  }

  // The removal that a program made just before it put the path back.
  const PathChange* FirstOfTwoSteps(const PathChange* change) {
    if (change == files_.changes().data()) return change;
    const PathChange* before = change - 1;
    const bool is_pair = before->where.program == change->where.program && before->TakesAway() &&
                         before->action.path() == change->action.new_path();
    const bool had_no_order =
        is_pair && history_.reenacted && !ordering_.Before(change->where, trouble_.where);
    return had_no_order ? before : change;
  }

  std::optional<Finding> FindChange() {
    const PathChange* change = LatestChange();
    if (change == nullptr) return std::nullopt;
    change = FirstOfTwoSteps(change);
    const bool took_it = change->TakesAway() && Within(job_.texts[change->action.path()]);
    if (!took_it) return ExplainPublication(*change);
    if (change->where.program == victim_) return std::nullopt;
    return ExplainRemoval(*change);
  }

  Finding ExplainRemoval(const PathChange& change) const {
    const Action& action = change.action;
    Finding finding = FindingAt(job_, change.where, Cause::kFileRace, Basis::kInferred);
    finding.chain = {fact::PathTakenAway{change.where.program, action.path(), action.new_path(),
                                         action.site, victim_}};
    return finding;
  }

  std::optional<Finding> ExplainPublication(const PathChange& change) {
    const std::string& source = job_.texts[change.action.path()];
    for (const PathChange& later : files_.changes()) {
      // The link was good, until what it led to was pruned.
      if (&later != &change && later.TakesAway() &&
          IsUnder(source, job_.texts[later.action.path()]) && later.where.program != victim_ &&
          !ordering_.Before(later.where, change.where) && MayComeFirst(later.where))
        return ExplainRemoval(later);
    }
    if (change.where.program == victim_) return std::nullopt;
    return Published(change.where, change.action.new_path(), source, Basis::kInferred);
  }

  Finding Published(Position where, TextId path, const std::string& data, Basis basis) const {
    Finding finding = FindingAt(job_, where, Cause::kFileRace, basis);
    finding.chain = {fact::PublishedEarly{where.program, path, finding.site, data}};
    if (job_.programs[where.program].end.Failed())
      finding.chain.emplace_back(fact::ThenFailed{where.program});
    return finding;
  }

  std::optional<Finding> FindPointerOrLateWriter() {
    std::optional<std::pair<Position, TextId>> pointer;
    std::optional<Position> creator;
    const auto consider = [&](Position where, TextId name) {
      const std::string& path = job_.texts[name];
      if (where.program == victim_) return;
      if (!creator && Within(path) == path && !ordering_.Before(where, trouble_.where) &&
          MayComeFirst(where))
        creator = where;
      if (!LooksLikePointer(path) || !MayComeFirst(where)) return;
      for (const FileUse* use : files_.Under(path)) {
        if (use->where.program == victim_ && use->Reads() && !use->open.Failed())
          pointer = {where, name};
      }
    };
    for (const FileUse& use : files_.uses()) {
      if (!use.Reads() && !use.open.Failed()) consider(use.where, use.open.path());
    }
    for (const PathChange& change : files_.changes()) {
      if (change.action.new_path() != 0) consider(change.where, change.action.new_path());
    }
    // Only its name says that a file points to others.
    if (pointer) return Published(pointer->first, pointer->second, trouble_.path, Basis::kGuessed);
    if (!creator) return std::nullopt;
    Finding finding = FindingAt(job_, *creator, Cause::kFileRace, Basis::kInferred);
    finding.time = std::min(finding.time, trouble_.time);
    finding.chain = {fact::CreatedTooLate{creator->program, trouble_.path, finding.site, victim_}};
    return finding;
  }

  const History& history_;
  const Job& job_;
  const FileUses& files_;
  Ordering& ordering_;
  size_t victim_;
  FileTrouble trouble_;
};

}  // namespace

std::optional<Finding> TraceFileFailure(const History& history, const FileUses& files,
                                        Ordering& ordering, size_t program) {
  return Tracer(history, files, ordering, program).Run();
}

}  // namespace ranktape
