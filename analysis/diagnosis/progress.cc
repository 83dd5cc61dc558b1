#include "analysis/diagnosis/progress.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "model/wait_graph.h"

namespace ranktape {
namespace {

std::string StateOf(const End& end, bool is_blocked) {
  if (end.how == End::How::kKilled) return "killed";
  if (end.how == End::How::kExited) return end.code == 0 ? "finished" : "failed";
  if (is_blocked) return "waiting";
  return end.how == End::How::kBusy ? "busy" : end.how == End::How::kCut ? "cut" : "running";
}

}  // namespace

std::vector<Progress> ListProgress(const Job& job, const WaitGraph& graph) {
  std::vector<Progress> list;
  std::map<std::tuple<uint64_t, uint64_t, std::string, std::string, std::string>, size_t> rows;
  const Devices& devices = graph.devices();
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const End& end = job.programs[rank].end;
    const Counts counts = job.programs[rank].actions.CountsBefore(SIZE_MAX);
    Progress progress{.calls = counts.calls,
                      .steps = counts.steps,
                      .completed = counts.calls - devices.CountUnconfirmed(rank),
                      .state = StateOf(end, graph.BlockedIn(rank).has_value())};
    if (const auto call = graph.OldestUnfinished(rank); call && !end.IsGone()) {
      const Action& action = graph.devices().ActionOf(*call);
      progress.op = action.act == Act::kCall      ? Info(action.Shown()).name
                    : action.act == Act::kInit    ? "init"
                    : action.act == Act::kDestroy ? "destroy"
                                                  : "split";
      progress.site = job.texts[action.site];
    }
    const auto [row, is_new] = rows.try_emplace(
        {progress.calls, progress.steps, progress.state, progress.op, progress.site}, list.size());
    if (is_new) list.push_back(progress);
    Progress& alike = list[row->second];
    alike.ranks.push_back(rank);
    alike.completed = std::min(alike.completed, progress.completed);
  }
  return list;
}

}  // namespace ranktape
