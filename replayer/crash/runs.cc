#include "replayer/crash/runs.h"

#include <algorithm>
#include <csignal>
#include <cstdio>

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

void NoteFiles(const Job& job, const std::string& own_folder, const std::string& scratch,
               JobRun& run) {
  const auto note = [&](Position where, const std::string& path) {
    std::error_code is_gone;
    const std::string real = std::filesystem::canonical(path, is_gone);
    if (!is_gone && !IsUnder(real, own_folder) &&
        (IsFolder(real) || std::filesystem::file_size(real, is_gone) > 0) &&
        MayBeResult(path, CountsBefore(job, where).steps > 0))
      run.saved_elsewhere = real;
  };
  const FileUses files(job);
  for (const FileUse& use : files.uses()) {
    const std::string& path = job.texts[use.open.path()];
    if (use.open.Failed() || use.open.mode == OpenMode::kAppend) continue;
    if (!use.Reads()) note(use.where, path);
    if (use.Reads() && IsUnder(path, scratch) && run.load_site.empty()) {
      run.load_site = job.texts[use.open.site];
      run.load_stack = absl::StrSplit(job.texts[use.open.stack], '\n', absl::SkipEmpty());
    }
  }
  for (const PathChange& change : files.changes()) {
    if (change.action.act == Act::kRename) note(change.where, job.texts[change.action.new_path()]);
  }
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
  NoteFiles(job, std::string(FolderOf(scratch_)), scratch_, run);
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
  run.points = std::move(points);
  return run;
}

absl::StatusOr<JobRun> JobRunner::Resume(DiskState state, const Command& command) {
  return Run(state, {.commands = {command}});
}

}  // namespace ranktape
