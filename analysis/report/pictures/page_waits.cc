// Who waits for whom, as arrows between sets of ranks.

#include <algorithm>
#include <map>
#include <set>

#include "analysis/report/pictures/page_data.h"

namespace ranktape::pictures {
namespace {

// More arrows than these make cannot be followed.
constexpr size_t kMaxNodes = 16;

class Waits {
 public:
  Waits(const Scene& scene, const std::vector<Fold>& folds)
      : scene_(scene), folds_(folds), fold_of_(scene.job().ranks), slots_(folds.size()) {
    for (size_t f = 0; f < folds.size(); ++f) {
      if (!scene.job().IsRank(folds[f].programs[0])) continue;
      for (const size_t program : folds[f].programs) AddRank(static_cast<Rank>(program), f);
    }
  }

  // Lanes may differ in their past, and yet wait alike and be waited for alike.
  std::vector<Fold> MergeAlike() const {
    const std::vector<Slots> awaited_in = AwaitedIn();
    std::map<std::tuple<Slots, Slots, std::string, std::string, bool>, size_t> known;
    std::vector<Fold> merged;
    for (size_t fold = 0; fold < folds_.size(); ++fold) {
      const std::vector<size_t>& programs = folds_[fold].programs;
      if (!scene_.job().IsRank(programs[0])) continue;
      Slots own;
      for (const auto& [slot, call] : slots_[fold]) own.push_back(slot);
      const auto key = std::tuple(own, awaited_in[fold], CallOf(programs[0]),
                                  scene_.StateOf(programs[0]), scene_.IsCulprit(programs[0]));
      const size_t index = known.try_emplace(key, merged.size()).first->second;
      if (index == merged.size()) merged.emplace_back();
      std::ranges::copy(programs, std::back_inserter(merged[index].programs));
    }
    for (Fold& fold : merged) fold.name = NameRanks({fold.programs.begin(), fold.programs.end()});
    return merged;
  }

  Json Data() const {
    const std::vector<size_t> involved = ListInvolved();
    const size_t count = std::min(involved.size(), kMaxNodes);
    std::vector<size_t> shown(involved.begin(), involved.begin() + count);
    std::ranges::sort(shown, {}, [&](size_t fold) { return folds_[fold].programs[0]; });
    Json nodes = Json::array();
    for (const size_t fold : shown) nodes.push_back(Node(fold, shown));
    size_t left_out = 0;
    for (size_t i = count; i < involved.size(); ++i)
      left_out += folds_[involved[i]].programs.size();
    return {{"nodes", nodes}, {"leftOut", left_out}, {"unknown", scene_.history().has_holes}};
  }

 private:
  using Slots = std::vector<WaitGraph::Slot>;

  void AddRank(Rank rank, size_t fold) {
    fold_of_[rank] = fold;
    const std::optional<Devices::Call> call = scene_.PendingCall(rank);
    if (!call) return;
    const WaitGraph::Slot slot{call->channel, call->slot};
    slots_[fold].try_emplace(slot, *call);
    const auto [missing, is_new] = missing_.try_emplace(slot);
    if (is_new) missing->second = scene_.graph().Missing(slot);
  }

  std::string CallOf(size_t rank) const {
    const std::optional<Devices::Call> call = scene_.PendingCall(static_cast<Rank>(rank));
    return call ? DescribeAction(scene_.job(), scene_.graph().devices().ActionOf(*call)) : "";
  }

  // By fold.
  std::vector<Slots> AwaitedIn() const {
    std::vector<Slots> awaited_in(folds_.size());
    for (const auto& [slot, ranks] : missing_) {
      for (const Rank rank : ranks) {
        if (rank == kNoRank) continue;
        Slots& slots = awaited_in[fold_of_[rank]];
        if (slots.empty() || slots.back() < slot) slots.push_back(slot);
      }
    }
    return awaited_in;
  }

  // The folds that wait or are waited for. Those nearest to a culprit come first.
  std::vector<size_t> ListInvolved() const {
    const std::vector<Slots> awaited_in = AwaitedIn();
    std::map<WaitGraph::Slot, std::vector<size_t>> waiters;
    for (size_t fold = 0; fold < folds_.size(); ++fold) {
      for (const auto& [slot, call] : slots_[fold]) waiters[slot].push_back(fold);
    }
    std::vector<size_t> list;
    std::vector<bool> listed(folds_.size());
    const auto add = [&](size_t fold) {
      if (!listed[fold]) list.push_back(fold);
      listed[fold] = true;
    };
    for (size_t root = 0, next = 0; root < folds_.size(); ++root) {
      if (!slots_[root].empty() || !awaited_in[root].empty()) add(root);
      for (; next < list.size(); ++next) {
        for (const WaitGraph::Slot slot : awaited_in[list[next]])
          std::ranges::for_each(std::exchange(waiters[slot], {}), add);
      }
    }
    return list;
  }

  // The members whose calls NCCL cannot pair with this one.
  std::vector<Rank> Clashing(const Devices::Call& own) const {
    const Devices& devices = scene_.graph().devices();
    const Devices::Channel& channel = devices.channels()[own.channel];
    std::vector<Rank> ranks;
    if (own.slot >= channel.slots.size() || !channel.slots[own.slot].clashes) return ranks;
    for (size_t member = 0; member < channel.members.size(); ++member) {
      const auto call = devices.CallAt(channel, member, own.slot);
      if (call && call->rank != own.rank && Clash(devices.ActionOf(own), devices.ActionOf(*call)))
        ranks.push_back(call->rank);
    }
    return ranks;
  }

  // The nodes that hold any of the ranks.
  std::set<size_t> NodesOf(const std::vector<Rank>& ranks, const std::vector<size_t>& shown) const {
    std::set<size_t> nodes;
    for (const Rank rank : ranks) {
      const auto node = rank == kNoRank ? shown.end() : std::ranges::find(shown, fold_of_[rank]);
      if (node != shown.end()) nodes.insert(node - shown.begin());
    }
    return nodes;
  }

  Json Node(size_t fold, const std::vector<size_t>& shown) const {
    const size_t first = folds_[fold].programs[0];
    std::vector<Rank> missing;
    std::vector<Rank> clashing;
    for (const auto& [slot, call] : slots_[fold]) {
      std::ranges::copy(missing_.at(slot), std::back_inserter(missing));
      std::ranges::copy(Clashing(call), std::back_inserter(clashing));
    }
    return {{"program", first},
            {"name", folds_[fold].name},
            {"state", scene_.StateOf(first)},
            {"culprit", scene_.IsCulprit(first)},
            {"call", Shown(CallOf(first)) + (slots_[fold].size() > 1 ? ", or its like" : "")},
            {"missing", missing.empty() ? "" : NameRanks(missing)},
            {"clashing", clashing.empty() ? "" : NameRanks(clashing)},
            {"missingNodes", NodesOf(missing, shown)},
            {"clashingNodes", NodesOf(clashing, shown)}};
  }

  const Scene& scene_;
  const std::vector<Fold>& folds_;
  std::vector<size_t> fold_of_;                                  // By rank.
  std::vector<std::map<WaitGraph::Slot, Devices::Call>> slots_;  // By fold: where it waits.
  std::map<WaitGraph::Slot, std::vector<Rank>> missing_;
};

}  // namespace

Json WaitsData(const Scene& scene, const std::vector<Fold>& folds) {
  const std::vector<Fold> merged = Waits(scene, folds).MergeAlike();
  return Waits(scene, merged).Data();
}

}  // namespace ranktape::pictures
