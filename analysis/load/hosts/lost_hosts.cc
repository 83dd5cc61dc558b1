#include "analysis/load/hosts/lost_hosts.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/diagnosis/errors/errors.h"
#include "analysis/diagnosis/finding.h"
#include "analysis/load/cutting.h"

namespace ranktape {
namespace {

constexpr size_t kMaxNamedHosts = 8;

// When the rank first failed after `loss` in a way that a lost peer could explain, or kNever.
uint64_t FirstSymptom(const Program& program, uint64_t loss) {
  uint64_t first = program.end.Failed() && program.end.time > loss ? program.end.time : kNever;
  for (const size_t index : program.actions.Find(kFailedActs | AnyOf(Act::kAbort, Act::kFault))) {
    const Action action = program.actions[index];
    if (action.start > first) break;
    const bool is_of_peers =
        action.act == Act::kAbort || action.Has(kNccl) || action.failure() != GlooFailure::kNone;
    if (is_of_peers && action.end > loss) return std::min(first, action.end);
    // An error that it got over long ago does not make the failure its own.
    const bool is_own =
        action.Has(kKills) || action.act == Act::kAlloc || action.act == Act::kError;
    if (is_own && program.actions.CountsBefore(index).steps ==
                      program.actions.CountsBefore(program.actions.size()).steps)
      return kNever;
  }
  return first;
}

}  // namespace

std::vector<std::string> DescribeMissingParts(const std::vector<PartLog>& parts,
                                              const std::vector<int>& parts_of_ranks) {
  std::vector<std::string> gaps;
  if (const size_t count = parts[0].info.header.part.count; parts.size() < count) {
    gaps.push_back(absl::StrCat("the tape has ", parts.size(), " of its ", count,
                                " parts; if the others are on other disks, copy them into it"));
  }
  std::set<std::string> hosts;
  for (const PartLog& part : parts) {
    if (!part.info.finished) hosts.insert(part.info.header.host);
  }
  if (hosts.empty() || parts.size() == 1) return gaps;
  std::vector<std::string> names(hosts.begin(), hosts.end());
  if (names.size() > kMaxNamedHosts) {
    names.resize(kMaxNamedHosts);
    names.push_back(absl::StrCat(hosts.size() - kMaxNamedHosts, " more"));
  }
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < std::ssize(parts_of_ranks); ++rank) {
    if (parts_of_ranks[rank] >= 0 && !parts[parts_of_ranks[rank]].info.finished)
      ranks.push_back(rank);
  }
  gaps.push_back(
      absl::StrCat("the tape stops early on ", absl::StrJoin(names, ", "),
                   ranks.empty() ? "" : " (" + NameRanks(ranks) + ")",
                   ": the host was lost, its file system is slow, or the job still runs"));
  return gaps;
}

uint64_t FirstLoss(const std::vector<PartLog>& parts) {
  uint64_t first = kNever;
  for (const PartLog& part : parts) {
    if (!part.info.finished) first = std::min(first, part.newest);
  }
  return first;
}

void CutWhatFollowsLoss(History& history, uint64_t loss) {
  if (loss == kNever) return;
  std::vector<Rank> failed;
  for (Rank rank = 0; rank < history.job.ranks; ++rank) {
    Program& program = history.job.programs[rank];
    const uint64_t symptom = FirstSymptom(program, loss);
    if (symptom == kNever) continue;
    CutAt(program, symptom);
    failed.push_back(rank);
  }
  if (failed.empty()) return;
  history.notices.push_back(NameRanks(failed) +
                            " failed or was ended only after a part of the tape stops, and is not "
                            "blamed");
}

void CutRemoteErrors(History& history) {
  std::vector<Rank> failed;
  for (Rank rank = 0; rank < history.job.ranks; ++rank) {
    Program& program = history.job.programs[rank];
    const std::vector<size_t> errors = DeviceErrors(program);
    const auto remote = std::ranges::find_if(errors, [&](size_t index) {
      const Action& error = program.actions.Peek(index);
      return error.Has(kNccl) && error.result() == kNcclRemoteError &&
             program.actions.CountsBefore(index).steps ==
                 program.actions.CountsBefore(program.actions.size()).steps;
    });
    if (remote == errors.end()) continue;
    CutAt(program, program.actions[*remote].end);
    failed.push_back(rank);
  }
  if (failed.empty()) return;
  history.notices.push_back(NameRanks(failed) +
                            " got ncclRemoteError, and is not blamed while a part is missing");
}

}  // namespace ranktape
