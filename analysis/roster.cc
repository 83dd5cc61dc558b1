#include "analysis/roster.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "tape/files.h"
#include "tape/words.h"

namespace ranktape {
namespace {

// A process, or one of its devices, that may be a rank.
struct Claim {
  enum Strength { kLaunched, kWorked, kDeclared, kJoined };
  int process;
  Rank rank;
  Strength strength;
  int world;
  std::vector<ProcessLog::Membership> memberships;
};

class Roster {
 public:
  Roster(Processes& processes, TapeContext& context, History& history)
      : processes_(processes), context_(context), history_(history), job_(history.job) {}

  std::vector<int> Run() {
    job_.texts = std::move(context_.job.texts);
    CollectClaims();
    if (HasRivals()) UseLargestCommunicators();
    Accept();
    BuildGroups();
    for (size_t process = 0; process < processes_.logs.size(); ++process) Deal(process);
    ReportMissingRanks();
    return std::move(sources_);
  }

 private:
  const ProcessLog& Log(const Claim& claim) const { return processes_.logs[claim.process]; }

  void CollectClaims() {
    for (size_t i = 0; i < processes_.logs.size(); ++i) {
      const ProcessLog& log = processes_.logs[i];
      const int process = static_cast<int>(i);
      const bool is_declared = log.declared && log.declared->peer != kNoRank;
      if (log.declared && (log.declared->flags & kHelper) != 0) continue;
      const int world = is_declared ? static_cast<int>(log.declared->amount) : log.launcher_world;
      std::map<Rank, Claim> joined;
      for (const ProcessLog::Membership& membership : log.memberships) {
        Claim& claim = joined
                           .try_emplace(membership.rank,
                                        Claim{process, membership.rank, Claim::kJoined, world})
                           .first->second;
        claim.world = std::max(claim.world, context_.communicators[membership.communicator].size);
        claim.memberships.push_back(membership);
      }
      for (const auto& [rank, claim] : joined) claims_.push_back(claim);
      if (!joined.empty()) continue;
      const bool worked = log.used_device || log.stepped;
      if (is_declared) {
        claims_.push_back({process, log.declared->peer, Claim::kDeclared, world});
      } else if (log.launcher_rank != kNoRank) {
        claims_.push_back(
            {process, log.launcher_rank, worked ? Claim::kWorked : Claim::kLaunched, world});
      } else if (worked) {
        loners_.push_back(process);
      }
    }
    // With no launcher and no communicator, a process that trains is rank 0 of a job of one.
    if (claims_.empty()) {
      for (const int process : loners_) claims_.push_back({process, 0, Claim::kWorked, 1});
    } else {
      ClaimVacancies();
    }
  }

  // Without a launcher, a process that never got to join has no rank of record. It is the missing
  // one if its device has that number, or if no other process could be.
  void ClaimVacancies() {
    std::set<Rank> taken;
    std::set<int> claimed;
    std::set<std::pair<int, std::string>> families;
    int world = 0;
    for (const Claim& claim : claims_) {
      taken.insert(claim.rank);
      claimed.insert(claim.process);
      families.emplace(processes_.parents[claim.process], Log(claim).program);
      world = std::max(world, claim.world);
    }
    std::vector<int> candidates;
    for (int process = 0; process < static_cast<int>(processes_.logs.size()); ++process) {
      const ProcessLog& log = processes_.logs[process];
      if (claimed.contains(process) || log.declared) continue;
      if (log.device >= 0 && log.device < world && taken.insert(log.device).second) {
        claims_.push_back({process, log.device, Claim::kWorked, world});
      } else if (families.contains({processes_.parents[process], log.program})) {
        candidates.push_back(process);
      }
    }
    if (candidates.size() != 1 || static_cast<int>(taken.size()) + 1 != world ||
        !processes_.ends[candidates[0]].Failed())
      return;
    Rank vacant = 0;
    while (taken.contains(vacant)) ++vacant;
    claims_.push_back({candidates[0], vacant, Claim::kWorked, world});
  }

  bool Overlap(const Claim& earlier, const Claim& later) const {
    const End& end = processes_.ends[earlier.process];
    return !end.IsGone() || end.time > Log(later).start;
  }

  // Without a launcher, a process takes its rank from its first communicator, which may be small.
  bool HasRivals() const {
    std::map<Rank, const Claim*> holders;
    for (const Claim& claim : claims_) {
      if (claim.strength != Claim::kJoined) continue;
      const Claim* earlier = std::exchange(holders[claim.rank], &claim);
      if (earlier != nullptr && Overlap(*earlier, claim)) return true;
    }
    return false;
  }

  void UseLargestCommunicators() {
    for (Claim& claim : claims_) {
      int largest = 0;
      for (const ProcessLog::Membership& membership : claim.memberships) {
        const int size = context_.communicators[membership.communicator].size;
        if (size > largest) claim.rank = Index(membership.member);
        largest = std::max(largest, size);
      }
    }
  }

  // Runs that follow each other are joined into one program. A restart after a failure is left out.
  void Accept() {
    std::map<Rank, Claim::Strength> best;
    int next_free = 0;
    for (const Claim& claim : claims_) {
      best[claim.rank] = std::max(best[claim.rank], claim.strength);
      next_free = std::max(next_free, claim.rank + 1);
    }
    std::map<Rank, Claim> holders;
    uint64_t first_failure = kNever;
    int world = 0;
    for (Claim claim : claims_) {
      if (claim.strength < best[claim.rank]) continue;
      if (const auto holder = holders.find(claim.rank); holder != holders.end()) {
        if (Overlap(holder->second, claim)) {
          if (claim.strength != Claim::kJoined) continue;
          claim.rank = next_free++;
        } else if (first_failure < Log(claim).start) {
          if (restarted_.empty()) history_.restarted_at = first_failure;
          restarted_.insert(claim.process);
          continue;
        }
      }
      const End& end = processes_.ends[claim.process];
      if (end.Failed()) first_failure = std::min(first_failure, end.time);
      world = std::max({world, claim.world, claim.rank + 1});
      holders.insert_or_assign(claim.rank, claim);
      accepted_[claim.process].push_back(claim);
    }
    if (!restarted_.empty()) {
      history_.notices.emplace_back(
          "ranks were started again after a failure; only the first attempt is judged");
    }
    job_.SetRanks(world);
    sources_.assign(world, -1);
  }

  void BuildGroups() {
    std::vector<Group> groups;
    for (const Communicator& communicator : context_.communicators) {
      groups.push_back({communicator.name, {}});
    }
    for (const auto& [process, claims] : accepted_) {
      for (const Claim& claim : claims) {
        for (const ProcessLog::Membership& membership : claim.memberships) {
          std::vector<Rank>& members = groups[membership.communicator].members;
          members.resize(context_.communicators[membership.communicator].size, kNoRank);
          if (std::find(members.begin(), members.end(), claim.rank) == members.end()) {
            members[Index(membership.member)] = claim.rank;
          }
        }
      }
    }
    for (Group& group : groups) {
      bool in_order = group.size() == job_.ranks;
      for (int i = 0; i < group.size(); ++i) {
        in_order = in_order && (group.members[i] == i || group.members[i] == kNoRank);
      }
      if (in_order) group.members = job_.groups[0].members;
    }

    // In an order that does not depend on which process was drained first.
    std::vector<int> order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
      return std::tie(groups[a].members, groups[a].name) <
             std::tie(groups[b].members, groups[b].name);
    });
    group_ids_.assign(groups.size(), -1);
    std::set<std::string> names = {"world"};
    bool has_world = false;
    for (const int id : order) {
      Group& group = groups[id];
      if (group.members.empty()) continue;
      const bool is_world =
          group.members == job_.groups[0].members && (group.name.empty() || group.name == "world");
      if (is_world && !std::exchange(has_world, true)) {
        group_ids_[id] = 0;
        continue;
      }
      const std::string base = group.name.empty() ? "group" : group.name;
      for (int n = 1; group.name.empty() || !names.insert(group.name).second; ++n) {
        group.name = absl::StrCat(base, "-", n);
      }
      group_ids_[id] = static_cast<int>(job_.groups.size());
      job_.groups.push_back(group);
    }
  }

  void Deal(size_t process) {
    if (restarted_.contains(static_cast<int>(process))) return;
    const auto claims = accepted_.find(static_cast<int>(process));
    if (claims == accepted_.end()) return AddHelper(process);
    const ProcessLog& log = processes_.logs[process];
    job_.capacity = std::max(job_.capacity, log.capacity);
    std::map<int, Rank> by_device;
    std::map<Rank, uint32_t> last_caller;
    for (const Claim& claim : claims->second) {
      for (const auto& membership : claim.memberships)
        by_device.try_emplace(membership.device, claim.rank);
      last_caller[claim.rank] = 0;
      job_.programs[claim.rank].end = processes_.ends[process];
      job_.programs[claim.rank].process = log.id;
      sources_[claim.rank] = static_cast<int>(process);
    }

    const Action* batch = nullptr;
    std::set<Rank> in_batch;
    for (const ProcessLog::Entry& entry : log.entries) {
      if (entry.dropped) continue;
      Action action = entry.action;
      const auto device = by_device.find(entry.device);
      const Rank rank = device != by_device.end() ? device->second : last_caller.begin()->first;
      if (action.act == Act::kBatchBegin) {
        batch = &entry.action;
      } else if (action.act == Act::kBatchEnd) {
        for (const Rank member : std::exchange(in_batch, {})) EndBatch(member, action);
        batch = nullptr;
      } else if (action.act == Act::kStep) {
        // A step belongs to the ranks that its thread drives, or else to all of the process's.
        const bool drives_any =
            std::any_of(last_caller.begin(), last_caller.end(),
                        [&](const auto& caller) { return caller.second == action.thread; });
        for (const auto& [member, thread] : last_caller) {
          if (!drives_any || thread == action.thread)
            job_.programs[member].actions.push_back(action);
        }
      } else {
        if (action.act <= Act::kAbort) {
          action.group = group_ids_[action.group];
          if (action.group < 0 || Index(job_.groups[action.group].MemberOf(rank)) < 0) continue;
        }
        if (action.act == Act::kCall) last_caller[rank] = action.thread;
        std::vector<Action>& actions = job_.programs[rank].actions;
        if (action.act == Act::kCall && batch != nullptr && in_batch.insert(rank).second) {
          actions.push_back(*batch);
        }
        actions.push_back(action);
      }
    }
  }

  // A batch of one call is just that call.
  void EndBatch(Rank rank, const Action& end) {
    std::vector<Action>& actions = job_.programs[rank].actions;
    if (actions[actions.size() - 2].act != Act::kBatchBegin) return actions.push_back(end);
    actions.erase(actions.end() - 2);
    actions.back().end = end.end;
  }

  void AddHelper(size_t process) {
    const ProcessLog& log = processes_.logs[process];
    Program helper{.end = processes_.ends[process],
                   .process = log.id,
                   .name = log.program.empty() ? "unnamed" : BaseName(log.program)};
    helper.is_command = static_cast<int>(process) == processes_.command ||
                        (log.declared && (log.declared->flags & kCommand) != 0);
    for (const ProcessLog::Entry& entry : log.entries) {
      const Action& action = entry.action;
      if (action.IsFile() || action.act >= Act::kBadData) helper.actions.push_back(action);
    }
    const bool matters = helper.is_command || helper.end.message != 0;
    if (helper.actions.empty() && !(matters && helper.end.Failed())) return;

    helper.owner = log.declared ? log.declared->peer : log.launcher_rank;
    for (int up = processes_.parents[process]; up >= 0 && !log.declared;
         up = processes_.parents[up]) {
      if (const auto claims = accepted_.find(up); claims != accepted_.end()) {
        helper.owner = claims->second[0].rank;
        break;
      }
    }
    if (helper.owner >= job_.ranks || helper.is_command) helper.owner = kNoRank;
    job_.programs.push_back(std::move(helper));
    sources_.push_back(static_cast<int>(process));
  }

  void ReportMissingRanks() {
    std::vector<Rank> missing;
    for (Rank rank = 0; rank < job_.ranks; ++rank) {
      if (sources_[rank] >= 0) continue;
      missing.push_back(rank);
      job_.programs[rank].end.how = End::How::kCut;
    }
    if (!missing.empty())
      history_.gaps.push_back("the tape holds nothing of rank " + FormatRanks(missing));
  }

  Processes& processes_;
  TapeContext& context_;
  History& history_;
  Job& job_;
  std::vector<Claim> claims_;
  std::vector<int> loners_;
  std::map<int, std::vector<Claim>> accepted_;  // By process.
  std::set<int> restarted_;
  std::vector<int> group_ids_;  // By communicator.
  std::vector<int> sources_;
};

}  // namespace

std::vector<int> AssignRanks(Processes& processes, TapeContext& context, History& history) {
  return Roster(processes, context, history).Run();
}

}  // namespace ranktape
