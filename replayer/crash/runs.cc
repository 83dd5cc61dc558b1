#include "replayer/crash/runs.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <set>

#include "absl/strings/str_split.h"
#include "analysis/diagnosis/files/file_uses.h"
#include "base/file_names.h"
#include "base/words.h"
#include "replayer/unattended.h"

namespace ranktape {
namespace {

// A disturbed run gets this, and some times as long as the undisturbed one took.
constexpr uint64_t kTimeToSpare = 30 * kSecond;

// A fault must not strike a file outside the scratch folder.
Plan Confined(Plan plan, const std::string& scratch) {
  for (PlannedFault& planned : plan) {
    if (!planned.fault.HasPath()) continue;
    const std::string path = planned.fault.path;
    std::snprintf(planned.fault.path, sizeof planned.fault.path, "%s%s%s", GlobFor(scratch).c_str(),
                  path[0] == '*' ? "" : "*/", path.c_str());
  }
  return plan;
}

// A resumed run would overwrite it with other weights. Logs, and what libraries cache, may stay.
bool MayBeResult(const std::string& path, bool follows_step) {
  if (LooksLikeLog(path) ||
      HasWord(path, {"cache", "triton", "torchinductor", "torchelastic", "computecache"}))
    return LooksLikeCheckpoint(path);
  return follows_step || MayBelongToCheckpoint(path);
}

// A file outside `own_folder` that the run changed, and that more runs or a crash could harm.
std::string FindChangeElsewhere(const Job& job, const FileUses& files,
                                const std::string& own_folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  const auto is_outside = [&](const fs::path& path) {
    return !IsUnder(fs::weakly_canonical(path.parent_path(), error).native() + "/", own_folder);
  };
  const auto is_result = [&](Position where, const std::string& path) {
    return MayBeResult(path, CountsBefore(job, where).steps > 0);
  };
  std::set<std::string> written;
  for (const FileUse& use : files.uses()) {
    const std::string& path = job.texts[use.open.path()];
    if (use.Reads() || use.open.Failed()) continue;
    written.insert(path);
    const fs::path real = fs::canonical(path, error);
    if (!error && use.open.mode != OpenMode::kAppend && is_outside(real) &&
        fs::file_size(real, error) > 0 && is_result(use.where, path))
      return real;
  }
  for (const PathChange& change : files.changes()) {
    const std::string& from = job.texts[change.action.path()];
    const std::string& to = job.texts[change.action.new_path()];
    if (!to.empty() && is_outside(to) && fs::exists(fs::symlink_status(to, error)) &&
        is_result(change.where, to))
      return to;
    // Libraries remove temporary files of their own, so only the name can tell here.
    const bool removes =
        change.TakesAway() && MayBelongToCheckpoint(from) && !written.contains(from);
    const bool writes_through_link = change.action.act == Act::kLink && written.contains(to);
    if ((removes || writes_through_link) && is_outside(from)) return from;
  }
  return "";
}

void NoteLoad(const Job& job, const FileUses& files, const std::string& scratch, JobRun& run) {
  const auto load = std::ranges::find_if(files.uses(), [&](const FileUse& use) {
    return use.Reads() && !use.open.Failed() && IsUnder(job.texts[use.open.path()], scratch);
  });
  if (load == files.uses().end()) return;
  run.load_site = job.texts[load->open.site];
  run.load_stack = absl::StrSplit(job.texts[load->open.stack], '\n', absl::SkipEmpty());
}

// A fault inside a file goes by the name that the file was opened with, and fires only at a write.
// So a first write takes the name of its open, and an open that none follows is no point.
void PairOpensWithWrites(std::vector<CrashPoint>& points) {
  std::vector<FileStop*> unwritten;
  for (CrashPoint& point : points) {
    if (!point.stop) continue;
    FileStop& stop = *point.stop;
    if (stop.moment == FileMoment::kOpened) unwritten.push_back(&stop);
    if (stop.moment != FileMoment::kInFirstWrite) continue;
    auto open = std::find_if(unwritten.rbegin(), unwritten.rend(),
                             [&](const FileStop* one) { return one->path == stop.path; });
    if (open == unwritten.rend())
      open = std::find_if(unwritten.rbegin(), unwritten.rend(),
                          [&](const FileStop* one) { return one->stack == stop.stack; });
    if (open == unwritten.rend()) continue;
    stop.path = (*open)->path;
    unwritten.erase(std::next(open).base());
  }
  for (FileStop* open : unwritten) open->path.clear();
  std::erase_if(points,
                [](const CrashPoint& point) { return point.stop && point.stop->path.empty(); });
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobRunner>> JobRunner::Create(const CrashTest& test) {
  ASSIGN_OR_RETURN(TempFolder folder, TempFolder::OnDisk());
  std::error_code error;
  for (const char* name : {"/scratch", "/store"}) {
    if (!std::filesystem::create_directory(folder.path() + name, error))
      return CannotRun("cannot create " + folder.path() + name + ": " + error.message());
  }
  return std::unique_ptr<JobRunner>(new JobRunner(test, std::move(folder)));
}

JobRunner::JobRunner(const CrashTest& test, TempFolder folder)
    : test_(test),
      folder_(std::move(folder)),
      scratch_(std::filesystem::canonical(folder_.path() + "/scratch")),
      states_(scratch_, folder_.path() + "/store") {}

absl::StatusOr<JobRun> JobRunner::Run(DiskState state, Recording recording) {
  RETURN_IF_ERROR(states_.Restore(state));
  ASSIGN_OR_RETURN(const TempFolder digests, TempFolder::OnDisk(folder_.path()));
  recording.environment = test_.environment;
  recording.environment.push_back("RANKTAPE_DIGESTS=" + digests.path());
  recording.folder = test_.folder;
  recording.simulation = test_.simulation;
  recording.watched_folder = scratch_;
  recording.end_on_hang = true;
  recording.end_on_stall = true;
  recording.stall_after_ns = usual_ns_ == 0 ? 0 : kTimeToSpare + test_.grace_ns + 2 * usual_ns_;
  recording.deadline_ns =
      usual_ns_ == 0 ? test_.timeout_ns : 2 * recording.stall_after_ns + 6 * usual_ns_;
  ++runs_;
  ASSIGN_OR_RETURN(UnattendedRun done, RunUnattended(recording));
  const Job& job = done.history.job;
  JobRun run{.verdict = VerdictOf(done.history),
             .exit_code = done.exit_code,
             .ending = done.ending,
             .digests = ReadDigests(digests.path()),
             .log = std::move(done.log)};
  if (!done.history.unsupported.empty()) return CannotRun(run.verdict.summary);
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Counts counts = job.programs[rank].actions.CountsBefore(SIZE_MAX);
    run.steps = std::max(run.steps, counts.steps);
    run.calls = std::max(run.calls, counts.calls);
    run.has_failed_rank = run.has_failed_rank || job.programs[rank].end.Failed();
  }
  const FileUses files(job);
  NoteLoad(job, files, scratch_, run);
  // A run that was cut short may leave a library's temporary files.
  if (const std::string path =
          run.Finished() ? FindChangeElsewhere(job, files, std::string(FolderOf(scratch_))) : "";
      !path.empty()) {
    return CannotRun("the job changed " + path +
                     ", and a crash could harm that. Make it save only under $RANKTAPE_SCRATCH");
  }
  return run;
}

absl::StatusOr<JobRun> JobRunner::Start(const Plan& plan) {
  std::vector<CrashPoint> points;
  absl::Status copied;
  const auto add = [&](std::optional<FileStop> stop) {
    if (!copied.ok()) return;
    const absl::StatusOr<DiskState> state = states_.Capture();
    copied = state.status();
    if (stop) stop->path.erase(0, scratch_.size() + 1);
    if (state.ok()) points.push_back({std::move(stop), *state});
  };
  const bool preempts = std::ranges::any_of(plan, [](const PlannedFault& planned) {
    return planned.fault.kind == FaultKind::kKill && planned.fault.code != SIGKILL;
  });
  ASSIGN_OR_RETURN(JobRun run, Run(DiskStates::kEmpty, {.commands = {test_.command},
                                                        .plan = Confined(plan, scratch_),
                                                        .grace_ns = preempts ? test_.grace_ns : 0,
                                                        .on_file_stop = add}));
  add(std::nullopt);
  RETURN_IF_ERROR(copied);
  PairOpensWithWrites(points);
  run.points = std::move(points);
  return run;
}

absl::StatusOr<JobRun> JobRunner::Resume(DiskState state, const Command& command) {
  return Run(state, {.commands = {command}});
}

}  // namespace ranktape
