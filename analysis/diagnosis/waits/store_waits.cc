#include "analysis/diagnosis/waits/store_waits.h"

#include <map>
#include <utility>
#include <vector>

#include "analysis/diagnosis/waits/idle_ranks.h"

namespace ranktape {
namespace {

constexpr size_t kMaxStoreWaitsShown = 3;

}  // namespace

bool WaitsInStore(const WaitGraph& graph, Rank rank) {
  return graph.BlockedIn(rank) && graph.BlockedIn(rank)->act == Act::kStoreWait;
}

std::optional<Finding> ExplainStoreWaits(const History& history, const WaitGraph& graph) {
  const Job& job = history.job;
  if (!history.gave_up && !history.stalled && !history.peers_failed && !history.reenacted)
    return std::nullopt;
  std::vector<Rank> in_store;
  std::vector<Rank> in_calls;
  std::vector<Rank> idle;
  std::vector<Rank> exited;
  bool any_unknown = false;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const End& end = job.programs[rank].end;
    if (graph.BlockedIn(rank)) {
      (WaitsInStore(graph, rank) ? in_store : in_calls).push_back(rank);
    } else if (end.how == End::How::kBusy || end.IsGone()) {
      (end.IsGone() ? exited : idle).push_back(rank);
    } else {
      any_unknown = true;
    }
  }
  if (!idle.empty()) return ExplainIdleRanks(history, graph, idle);
  if (!exited.empty()) {
    Finding finding = FindingAtEnd(job, exited[0], Cause::kEarlyExit, Basis::kInferred);
    finding.culprits = exited;
    finding.chain = {fact::LeftGroupEarly{exited, true}};
    return finding;
  }
  if (any_unknown) return std::nullopt;
  // Every rank waits, so nobody is left to set the key.
  Finding finding = FindingAtEnd(job, in_store[0], Cause::kDeadlock, Basis::kInferred);
  finding.culprits.clear();
  in_calls.insert(in_calls.end(), in_store.begin(), in_store.end());
  finding.chain = {fact::WaitCycle{in_calls}};
  return finding;
}

void AddStoreWaits(const Job& job, const WaitGraph& graph, Finding& finding) {
  std::map<std::pair<TextId, TextId>, std::vector<Rank>> waits;  // By key and site.
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (!WaitsInStore(graph, rank)) continue;
    const std::pair key(graph.BlockedIn(rank)->label(), graph.BlockedIn(rank)->site);
    if (waits.size() < kMaxStoreWaitsShown || waits.contains(key)) waits[key].push_back(rank);
  }
  for (auto& [key, ranks] : waits)
    finding.chain.emplace_back(fact::WaitInStore{std::move(ranks), key.first, key.second});
}

}  // namespace ranktape
