#include "analysis/diagnosis/files/overwrites.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/file_names.h"
#include "base/files.h"
#include "base/words.h"

namespace ranktape {
namespace {

// The paths that the run renames or removes at some point.
std::set<TextId> TakenAway(const FileUses& files) {
  std::set<TextId> paths;
  for (const PathChange& change : files.changes()) {
    if (change.TakesAway()) paths.insert(change.action.path());
  }
  return paths;
}

bool SavesCheckpoint(const Job& job, const FileUse& use) {
  const std::string& path = job.texts[use.open.path()];
  return use.open.mode == OpenMode::kWrite && !use.open.Failed() && LooksLikeCheckpoint(path) &&
         !job.programs[use.where.program].is_earlier &&
         !HasWord(BaseName(path), {"tmp", "temp", "part", "partial"});
}

}  // namespace

std::vector<const FileUse*> FindOverwritesOfOnlyCheckpoint(const Job& job, const FileUses& files) {
  // The shards of one save are written after the same number of steps.
  std::map<uint64_t, std::vector<const FileUse*>> saves;
  for (const FileUse& use : files.uses()) {
    if (SavesCheckpoint(job, use) && use.bytes > 0)
      saves[CountsBefore(job, use.where).steps].push_back(&use);
  }
  const std::set<TextId> taken_away = TakenAway(files);
  const bool renames_one = std::ranges::any_of(files.changes(), [&](const PathChange& change) {
    return MayBelongToCheckpoint(job.texts[change.action.new_path()]);
  });
  std::vector<const FileUse*> found;
  std::set<TextId> sites;
  std::set<TextId> earlier;
  for (const auto& [step, save] : saves) {
    std::set<TextId> paths;
    for (const FileUse* use : save) paths.insert(use->open.path());
    const bool leaves_another = renames_one || !std::ranges::includes(paths, earlier);
    for (const FileUse* use : save) {
      const TextId path = use->open.path();
      if (!leaves_another && earlier.contains(path) && !taken_away.contains(path) &&
          sites.insert(use->open.site).second)
        found.push_back(use);
    }
    earlier.merge(paths);
  }
  return found;
}

std::vector<const FileUse*> FindTornCheckpoints(const Job& job, const FileUses& files) {
  const std::set<TextId> taken_away = TakenAway(files);
  std::vector<const FileUse*> found;
  for (const FileUse& use : files.uses()) {
    if (job.programs[use.where.program].end.how == End::How::kKilled && use.closed == kNever &&
        SavesCheckpoint(job, use) && !taken_away.contains(use.open.path()))
      found.push_back(&use);
  }
  return found;
}

}  // namespace ranktape
