#include "analysis/load/tape_gaps.h"

#include <optional>
#include <set>
#include "base/files.h"
#include "base/launchers.h"
#include "tape/format/frames.h"

namespace ranktape {
namespace {

// So that a verdict on a thousand hosts still fits a screen.
constexpr size_t kMaxNamedFiles = 8;

std::optional<Caveat::Kind> GapAtStart(TapeInfo::Start start) {
  switch (start) {
    case TapeInfo::Start::kUnread:
      return Caveat::Kind::kUnreadRecords;
    case TapeInfo::Start::kSizeLimit:
      return Caveat::Kind::kDroppedForSize;
    case TapeInfo::Start::kWriteFailure:
      return Caveat::Kind::kDroppedAfterFailure;
    case TapeInfo::Start::kUnexplained:
      return Caveat::Kind::kDroppedUnexplained;
    default:
      return std::nullopt;
  }
}

void AddGapsInParts(const std::vector<PartLog>& parts, const Processes& processes,
                    const std::vector<int>& rank_processes, std::vector<Caveat>& gaps) {
  if (const size_t total = parts[0].info.header.part.count; parts.size() < total)
    gaps.push_back({.kind = Caveat::Kind::kMissingParts, .count = parts.size(), .total = total});
  std::set<std::string> hosts;
  for (const PartLog& part : parts) {
    if (!part.info.finished) hosts.insert(part.info.header.host);
  }
  if (hosts.empty() || parts.size() == 1) return;
  Caveat gap{.kind = Caveat::Kind::kHostsStopEarly,
             .names = std::vector(hosts.begin(), hosts.end())};
  for (Rank rank = 0; rank < std::ssize(rank_processes); ++rank) {
    const int process = rank_processes[rank];
    if (process >= 0 && !parts[processes.parts[process]].info.finished) gap.ranks.push_back(rank);
  }
  gaps.push_back(std::move(gap));
}

// A job that has shown its own ranks at work may run ssh, or submit its successor, on the side.
void AddRemoteLaunchers(const std::vector<PartLog>& parts, const Processes& processes,
                        const std::vector<int>& rank_processes, std::vector<Caveat>& gaps) {
  bool used_device = false;
  std::set<int> above_ranks;
  for (const int process : rank_processes) {
    if (process < 0) continue;
    const ProcessLog& log = processes.logs[process];
    if (log.stepped || !log.memberships.empty()) return;
    used_device = used_device || log.used_device;
    int up = processes.parents[process];
    while (up >= 0 && above_ranks.insert(up).second) up = processes.parents[up];
  }
  const auto add = [&](const RemoteLauncher* launcher) {
    if (launcher == nullptr || (launcher->kind == RemoteLauncher::kGeneral && used_device)) return;
    gaps.push_back({.kind = Caveat::Kind::kRemoteLauncher, .launcher = launcher});
  };
  // The header names the command even if it is a script, or could not be recorded.
  std::vector<bool> starts_ranks(parts.size());
  for (const int process : above_ranks) starts_ranks[processes.parts[process]] = true;
  for (size_t part = 0; part < parts.size(); ++part) {
    if (!starts_ranks[part]) add(FindRemoteLauncher(parts[part].info.header.program));
  }
  for (int process = 0; process < std::ssize(processes.logs); ++process) {
    if (!above_ranks.contains(process)) add(processes.logs[process].launcher);
  }
}

// After `nohup train &` the script ends at once, before its job has shown any rank. Other programs
// leave servers of their own behind all the time, so only a shell's children count.
void AddBackgroundJob(const std::vector<PartLog>& parts, const Processes& processes,
                      std::vector<Caveat>& gaps) {
  static const std::set<std::string> kShells = {"sh", "bash", "dash", "ksh", "zsh"};
  for (size_t i = 0; i < processes.logs.size(); ++i) {
    const int parent = processes.parents[i];
    if (processes.ends[i].IsGone() || !parts[processes.parts[i]].info.finished ||
        processes.commands.contains(static_cast<int>(i)) || parent < 0 ||
        processes.ends[parent].Failed() ||
        !kShells.contains(BaseName(processes.logs[parent].program)))
      continue;
    gaps.push_back(
        {.kind = Caveat::Kind::kLeftInBackground, .names = {BaseName(processes.logs[i].program)}});
    return;
  }
}

}  // namespace

void AddGapsInFiles(const std::vector<PartLog>& parts, const Processes& processes,
                    const std::vector<int>& rank_processes, std::vector<Caveat>& gaps) {
  AddGapsInParts(parts, processes, rank_processes, gaps);
  size_t files = 0;
  const auto name_file = [&](Caveat gap) {
    if (++files <= kMaxNamedFiles) gaps.push_back(std::move(gap));
  };
  for (const PartLog& part : parts) {
    for (const std::string& flaw : part.info.flaws)
      name_file({.kind = Caveat::Kind::kBrokenFile, .quote = flaw});
    if (const std::optional<Caveat::Kind> kind = GapAtStart(part.info.start))
      gaps.push_back({*kind});
  }
  for (const PartLog& part : parts) {
    if (part.info.finished || part.info.ends_in_damage) continue;
    name_file({.kind = Caveat::Kind::kUnfinishedFile,
               .names = {EventsPath(part.folder, part.info.last_file),
                         BaseName(EventsPath("", part.info.last_file + 1))}});
  }
  if (files > kMaxNamedFiles)
    gaps.push_back({.kind = Caveat::Kind::kMoreBrokenFiles, .count = files - kMaxNamedFiles});
}

void AddGapsInRanks(const std::vector<PartLog>& parts, const Processes& processes,
                    const std::vector<int>& rank_processes, std::vector<Caveat>& gaps) {
  AddRemoteLaunchers(parts, processes, rank_processes, gaps);
  if (rank_processes.empty()) AddBackgroundJob(parts, processes, gaps);
  const bool is_alone = parts.size() == 1 && parts[0].info.header.part.count == 0;
  Caveat gap{is_alone ? Caveat::Kind::kRanksMaybeOnOtherHost : Caveat::Kind::kRanksNotRecorded};
  for (Rank rank = 0; rank < std::ssize(rank_processes); ++rank) {
    if (rank_processes[rank] < 0) gap.ranks.push_back(rank);
  }
  if (!gap.ranks.empty()) gaps.push_back(std::move(gap));
}

}  // namespace ranktape
