#include "analysis/load/attempts.h"

#include <algorithm>
#include <set>
#include <utility>

namespace ranktape {
namespace {

class AttemptFinder {
 public:
  AttemptFinder(const Processes& processes, const TapeContext& context, uint64_t since,
                uint64_t until)
      : processes_(processes), context_(context), attempt_{since, until} {}

  // If ranks are started again before `until`, it only moves the attempt's end there.
  Attempt Run() && {
    CollectClaims();
    DropChildrenOfRanks();
    if (HasConflictingClaims()) UseLargestCommunicators();
    Accept();
    return std::move(attempt_);
  }

 private:
  bool TakesPart(const ProcessLog& log) const {
    return log.start >= attempt_.since && log.start < attempt_.until;
  }
  const ProcessLog& Log(const RankClaim& claim) const { return processes_.logs[claim.process]; }

  void CollectClaims() {
    for (size_t i = 0; i < processes_.logs.size(); ++i) {
      const ProcessLog& log = processes_.logs[i];
      if (!TakesPart(log)) continue;
      const int process = static_cast<int>(i);
      const bool is_declared = log.declared && log.declared->peer != kNoRank;
      if (log.declared && (log.declared->flags & kHelper) != 0) continue;
      const int world = is_declared ? static_cast<int>(log.declared->amount) : log.launcher_world;
      std::map<Rank, RankClaim> joined;
      for (const ProcessLog::Membership& membership : log.memberships) {
        RankClaim& claim = joined
                               .try_emplace(membership.rank, RankClaim{process, membership.rank,
                                                                       RankClaim::kJoined, world})
                               .first->second;
        claim.world = std::max(claim.world, context_.communicators[membership.communicator].size);
        claim.memberships.push_back(membership);
      }
      for (const auto& [rank, claim] : joined) claims_.push_back(claim);
      if (!joined.empty()) continue;
      const bool worked = log.used_device || log.stepped;
      if (is_declared) {
        claims_.push_back({process, log.declared->peer, RankClaim::kDeclared, world});
      } else if (log.launcher_rank != kNoRank) {
        claims_.push_back({process, log.launcher_rank,
                           worked ? RankClaim::kWorked : RankClaim::kLaunched, world});
      } else if (worked) {
        unlaunched_workers_.push_back(process);
      }
    }
    // With no launcher and no communicator, a process that trains is rank 0 of a job of one.
    if (claims_.empty()) {
      for (const int process : unlaunched_workers_)
        claims_.push_back({process, 0, RankClaim::kWorked, 1});
    } else {
      ClaimMissingRanks();
    }
  }

  // Without a launcher, a process that never got to join has no rank of record. It is the missing
  // one if its device has that number, or if no other process could be.
  void ClaimMissingRanks() {
    std::set<Rank> taken;
    std::set<int> claimed;
    std::set<std::pair<int, std::string>> families;
    int world = 0;
    for (const RankClaim& claim : claims_) {
      taken.insert(claim.rank);
      claimed.insert(claim.process);
      families.emplace(processes_.parents[claim.process], Log(claim).program);
      world = std::max(world, claim.world);
    }
    const bool is_one_host =
        std::ranges::count(processes_.hosts, 0) == std::ssize(processes_.hosts);
    std::vector<int> candidates;
    for (int process = 0; process < static_cast<int>(processes_.logs.size()); ++process) {
      const ProcessLog& log = processes_.logs[process];
      if (claimed.contains(process) || log.declared || !TakesPart(log)) continue;
      if (is_one_host && log.device >= 0 && log.device < world && taken.insert(log.device).second) {
        claims_.push_back({process, log.device, RankClaim::kWorked, world});
      } else if (families.contains({processes_.parents[process], log.program})) {
        candidates.push_back(process);
      }
    }
    if (candidates.size() != 1 || static_cast<int>(taken.size()) + 1 != world ||
        !processes_.ends[candidates[0]].Failed())
      return;
    Rank vacant = 0;
    while (taken.contains(vacant)) ++vacant;
    claims_.push_back({candidates[0], vacant, RankClaim::kWorked, world});
  }

  TextId FirstJoinSite(const RankClaim& claim) const {
    const Actions& entries = Log(claim).entries;
    const std::vector<size_t> joins = entries.Find(AnyOf(Act::kInit));
    return joins.empty() ? 0 : entries.Peek(joins[0]).site;
  }

  // Whether a live ancestor had joined as the same rank, from the same line.
  bool RepeatsAncestor(const RankClaim& claim,
                       const std::map<int, const RankClaim*>& joined) const {
    for (int up = processes_.parents[claim.process]; up >= 0; up = processes_.parents[up]) {
      const auto found = joined.find(up);
      if (found != joined.end() && found->second->rank == claim.rank &&
          found->second->world == claim.world && Overlap(*found->second, claim) &&
          FirstJoinSite(claim) != 0 && FirstJoinSite(claim) == FirstJoinSite(*found->second))
        return true;
    }
    return false;
  }

  // A script with no `__main__` guard runs again in each child that multiprocessing spawns. Such
  // children have inherited their ranks, and are no further ranks of the job. A server that one
  // rank starts on purpose has other members too.
  void DropChildrenOfRanks() {
    std::map<int, const RankClaim*> joined;  // By process. A parent's comes before its child's.
    std::set<int> children;
    std::set<int> used_by_others;  // Communicators.
    for (const RankClaim& claim : claims_) {
      if (claim.strength != RankClaim::kJoined) continue;
      if (claim.rank == Log(claim).launcher_rank && RepeatsAncestor(claim, joined)) {
        children.insert(claim.process);
        continue;
      }
      joined.emplace(claim.process, &claim);
      for (const auto& membership : claim.memberships)
        used_by_others.insert(membership.communicator);
    }
    std::erase_if(claims_, [&](const RankClaim& claim) {
      const auto is_used = [&](const auto& own) {
        return used_by_others.contains(own.communicator);
      };
      if (!children.contains(claim.process) || std::ranges::any_of(claim.memberships, is_used))
        return false;
      attempt_.rerun_by_child.push_back(claim.rank);
      return true;
    });
  }

  bool Overlap(const RankClaim& earlier, const RankClaim& later) const {
    const End& end = processes_.ends[earlier.process];
    return !end.IsGone() || end.time > Log(later).start;
  }

  // Without a launcher, a process takes its rank from its first communicator, which may be small.
  bool HasConflictingClaims() const {
    std::map<Rank, const RankClaim*> holders;
    for (const RankClaim& claim : claims_) {
      if (claim.strength != RankClaim::kJoined) continue;
      const RankClaim* earlier = std::exchange(holders[claim.rank], &claim);
      if (earlier != nullptr && Overlap(*earlier, claim)) return true;
    }
    return false;
  }

  void UseLargestCommunicators() {
    for (RankClaim& claim : claims_) {
      int largest = 0;
      for (const ProcessLog::Membership& membership : claim.memberships) {
        const int size = context_.communicators[membership.communicator].size;
        if (size > largest) claim.rank = Index(membership.member);
        largest = std::max(largest, size);
      }
    }
  }

  // Runs that follow each other are joined into one program. After a failure, one is a restart.
  void Accept() {
    std::map<Rank, RankClaim::Strength> best;
    int next_free = 0;
    for (const RankClaim& claim : claims_) {
      best[claim.rank] = std::max(best[claim.rank], claim.strength);
      next_free = std::max(next_free, claim.rank + 1);
    }
    std::map<Rank, RankClaim> holders;
    std::map<Rank, int> runs;
    int awaiting_run = 0;
    uint64_t first_failure = kNever;
    for (RankClaim claim : claims_) {
      if (claim.strength < best[claim.rank]) continue;
      if (const auto holder = holders.find(claim.rank); holder != holders.end()) {
        if (Overlap(holder->second, claim)) {
          if (claim.strength != RankClaim::kJoined) continue;
          claim.rank = next_free++;
        } else if (first_failure < Log(claim).start &&
                   Log(holder->second).start < Log(claim).start) {
          attempt_.until = Log(claim).start;
          return;
        }
      }
      const End& end = processes_.ends[claim.process];
      if (end.Failed()) first_failure = std::min(first_failure, end.time);
      attempt_.world = std::max({attempt_.world, claim.world, claim.rank + 1});
      holders.insert_or_assign(claim.rank, claim);
      attempt_.claims[claim.process].push_back(claim);
      const int run = ++runs[claim.rank];
      if (AwaitsMembers(claim)) awaiting_run = std::max(awaiting_run, run);
    }
    for (const auto& [rank, holder] : holders) {
      const End& end = processes_.ends[holder.process];
      if (runs[rank] < awaiting_run && end.IsGone() && !end.Failed()) AwaitNextRun(rank, end.time);
    }
  }

  bool AwaitsMembers(const RankClaim& claim) const {
    return std::any_of(claim.memberships.begin(), claim.memberships.end(), [&](const auto& own) {
      const Communicator& communicator = context_.communicators[own.communicator];
      return static_cast<int>(communicator.joined.size()) < communicator.size;
    });
  }

  // Its peers have begun the next run. Its own next process has not joined yet, or not even
  // started.
  void AwaitNextRun(Rank rank, uint64_t ended) {
    const auto next = std::find_if(claims_.rbegin(), claims_.rend(), [&](const RankClaim& claim) {
      const End& end = processes_.ends[claim.process];
      return claim.rank == rank && Log(claim).start > ended && (!end.IsGone() || end.Failed());
    });
    if (next == claims_.rend()) return attempt_.not_started.push_back(rank);
    attempt_.claims[next->process].push_back(*next);
  }

  const Processes& processes_;
  const TapeContext& context_;
  Attempt attempt_;
  std::vector<RankClaim> claims_;
  std::vector<int> unlaunched_workers_;
};

bool StartsRanks(const Processes& processes, int part, uint64_t since, uint64_t until) {
  for (size_t i = 0; i < processes.logs.size(); ++i) {
    const ProcessLog& log = processes.logs[i];
    // Where all is in one part, an attempt always begins in it.
    if (log.start >= since && log.start < until && processes.parts[i] == part &&
        (log.launcher_rank != kNoRank || log.start == since))
      return true;
  }
  return false;
}

}  // namespace

std::vector<Attempt> FindAttempts(const Processes& processes, const TapeContext& context) {
  // Where the launcher counts restarts, even an attempt that got nowhere is told apart.
  std::vector<uint64_t> ends;
  std::map<uint64_t, int> restarted_parts;  // By time.
  std::optional<uint32_t> restarts;
  for (size_t i = 0; i < processes.logs.size(); ++i) {
    const ProcessLog& log = processes.logs[i];
    if (log.launcher_rank == kNoRank) continue;
    if (restarts && log.restarts > *restarts) {
      ends.push_back(log.start);
      restarted_parts[log.start] = processes.parts[i];
    }
    restarts = std::max(restarts.value_or(0), log.restarts);
  }
  ends.push_back(kNever);

  std::vector<Attempt> attempts;
  for (auto end = ends.begin(); end != ends.end();) {
    const uint64_t since = attempts.empty() ? 0 : attempts.back().until;
    // Another host's ranks, whose launcher does not count this restart, were the first to begin it.
    if (since > 0 && *end != kNever &&
        !StartsRanks(processes, restarted_parts[*end], since, *end)) {
      ++end;
      continue;
    }
    Attempt attempt{.until = *end};
    for (uint64_t tried = 0; tried != attempt.until;) {
      tried = attempt.until;
      attempt = AttemptFinder(processes, context, since, tried).Run();
    }
    if (attempt.until == *end) ++end;
    attempts.push_back(std::move(attempt));
  }
  return attempts;
}

}  // namespace ranktape
