#include "analysis/load/tape_gaps.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "analysis/load/hosts/lost_hosts.h"
#include "analysis/load/recorded.h"
#include "base/files.h"
#include "base/launchers.h"
#include "base/words.h"
#include "tape/format/frames.h"

namespace ranktape {
namespace {

// So that a verdict on a thousand hosts still fits a screen.
constexpr size_t kMaxNamedFiles = 8;

std::optional<Gap> GapAtStart(TapeInfo::Start start) {
  const std::string keeps =
      "the tape keeps only the newest part of the run, and counts for the rest";
  switch (start) {
    case TapeInfo::Start::kUnread:
      return Gap{Lack::kUnread,
                 "only the newest part of this long tape was read; --max-records reads more"};
    case TapeInfo::Start::kSizeLimit:
      return Gap{Lack::kOldHistory, keeps + "; a larger --max-size keeps more"};
    case TapeInfo::Start::kWriteFailure:
      return Gap{Lack::kOldHistory, keeps + ", since it could not be written for a while"};
    case TapeInfo::Start::kUnexplained:
      return Gap{Lack::kOldHistory, keeps};
    default:
      return std::nullopt;
  }
}

// A job that has shown its own ranks at work may run ssh, or submit its successor, on the side.
std::vector<Gap> FindLaunchesElsewhere(const std::vector<PartLog>& parts,
                                       const Processes& processes,
                                       const std::vector<int>& sources) {
  bool used_device = false;
  std::set<int> above_ranks;
  for (const int source : sources) {
    if (source < 0) continue;
    const ProcessLog& log = processes.logs[source];
    if (log.stepped || !log.memberships.empty()) return {};
    used_device = used_device || log.used_device;
    int up = processes.parents[source];
    while (up >= 0 && above_ranks.insert(up).second) up = processes.parents[up];
  }
  std::vector<Gap> gaps;
  const auto add = [&](const RemoteLauncher* launcher) {
    if (launcher == nullptr || (launcher->kind == RemoteLauncher::kGeneral && used_device)) return;
    std::string advice(launcher->Advice());
    advice.pop_back();
    gaps.push_back({Lack::kElsewhere,
                    absl::StrCat("no rank was seen at work, and what ", std::string(launcher->name),
                                 " starts elsewhere is not recorded. ", advice)});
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
  return gaps;
}

}  // namespace

std::vector<Gap> GapsInFiles(const std::vector<PartLog>& parts,
                             const std::vector<int>& parts_of_ranks) {
  std::vector<Gap> gaps;
  for (std::string& why : DescribeMissingParts(parts, parts_of_ranks))
    gaps.push_back({Lack::kEnd, std::move(why)});
  size_t files = 0;
  const auto name_file = [&](Lack lack, std::string why) {
    if (++files <= kMaxNamedFiles) gaps.push_back({lack, std::move(why)});
  };
  for (const PartLog& part : parts) {
    for (const std::string& flaw : part.info.flaws)
      name_file(Lack::kBrokenFile, "the tape is incomplete: " + flaw);
    if (std::optional<Gap> gap = GapAtStart(part.info.start)) gaps.push_back(*std::move(gap));
  }
  for (const PartLog& part : parts) {
    if (part.info.finished || part.info.ends_in_damage) continue;
    name_file(Lack::kEnd,
              absl::StrCat(kUnfinishedTape, ": it stops in ",
                           EventsPath(part.folder, part.info.last_file), ", and has no whole ",
                           BaseName(EventsPath("", part.info.last_file + 1))));
  }
  if (files > kMaxNamedFiles) {
    gaps.push_back(
        {Lack::kEnd, absl::StrCat(files - kMaxNamedFiles, " more files are missing or not whole")});
  }
  return gaps;
}

std::vector<Gap> GapsInRanks(const std::vector<PartLog>& parts, const Processes& processes,
                             const std::vector<int>& sources) {
  std::vector<Gap> gaps = FindLaunchesElsewhere(parts, processes, sources);
  std::vector<Rank> missing;
  for (Rank rank = 0; rank < std::ssize(sources); ++rank) {
    if (sources[rank] < 0) missing.push_back(rank);
  }
  if (missing.empty()) return gaps;
  const bool is_alone = parts.size() == 1 && parts[0].info.header.part.count == 0;
  gaps.push_back(
      {Lack::kUnrecorded,
       absl::StrCat("the tape holds nothing of rank ", FormatRanks(missing),
                    is_alone ? "; if the job spans hosts, run `ranktape record` on each" : "")});
  return gaps;
}

}  // namespace ranktape
