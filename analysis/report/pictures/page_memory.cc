// The page's charts of memory: one for a rank on a device.

#include <algorithm>
#include <map>
#include <span>

#include "analysis/report/pictures/memory_levels.h"
#include "analysis/report/pictures/page_data.h"

namespace ranktape::pictures {
namespace {

constexpr size_t kMaxCharts = 6;
// Of a long series, so many levels on each side of the focus are exact. The rest is cut into
// stretches, of which each keeps its highest level, its lowest and its last.
constexpr size_t kExactLevels = 300;
constexpr size_t kStretches = 500;

struct Chart {
  Rank rank = 0;
  Rank device = 0;
  uint64_t peak = 0;
  bool was_refused = false;
  const Fold* fold = nullptr;  // Of which it has the highest peak.
};

std::pair<bool, uint64_t> Weight(const Chart& chart) { return {chart.was_refused, chart.peak}; }

std::vector<Chart> ListCharts(const Scene& scene, const std::vector<Fold>& folds) {
  const std::optional<Memory>& full = scene.verdict().memory;
  std::vector<Chart> charts;
  for (const Fold& fold : folds) {
    if (!scene.job().IsRank(fold.programs[0])) continue;
    std::optional<Chart> highest;
    for (const size_t program : fold.programs) {
      const auto rank = static_cast<Rank>(program);
      std::map<Rank, Chart> devices;
      ForEachMemoryLevel(scene.job(), rank, [&](const MemoryLevel& level) {
        Chart& chart = devices.try_emplace(level.device, Chart{rank, level.device}).first->second;
        chart.peak = std::max(chart.peak, level.reserved);
        chart.was_refused = chart.was_refused || level.refused != 0;
      });
      for (const auto& [device, chart] : devices) {
        if (device != rank || (full && full->device == device)) {
          charts.push_back(chart);
        } else if (!highest || Weight(chart) > Weight(*highest)) {
          highest = chart;
        }
      }
    }
    if (!highest) continue;
    if (fold.programs.size() > 1) highest->fold = &fold;
    charts.push_back(*highest);
  }
  std::ranges::stable_sort(charts, std::greater(), [&](const Chart& chart) {
    return std::pair(full && full->device == chart.device, Weight(chart));
  });
  return charts;
}

std::vector<MemoryLevel> Thin(const std::vector<MemoryLevel>& levels, size_t focus_action) {
  const size_t focus =
      std::ranges::lower_bound(levels, focus_action, {}, &MemoryLevel::index) - levels.begin();
  const size_t stride = levels.size() / kStretches + 1;
  std::vector<bool> keep(levels.size());
  for (size_t first = 0; first < levels.size(); first += stride) {
    const auto stretch = std::span(levels).subspan(first, std::min(stride, levels.size() - first));
    const auto mark = [&](auto level) { keep[first + (level - stretch.begin())] = true; };
    mark(std::ranges::max_element(stretch, {}, [](const MemoryLevel& level) {
      return std::tie(level.reserved, level.live);
    }));
    mark(std::ranges::min_element(stretch, {}, &MemoryLevel::live));
    mark(std::ranges::max_element(stretch, {}, &MemoryLevel::refused));
    mark(stretch.end() - 1);
  }
  std::vector<MemoryLevel> kept;
  for (size_t i = 0; i < levels.size(); ++i) {
    if (keep[i] || (i + kExactLevels >= focus && i <= focus + kExactLevels))
      kept.push_back(levels[i]);
  }
  return kept;
}

Json ChartData(const Scene& scene, const Chart& chart) {
  std::vector<MemoryLevel> levels;
  ForEachMemoryLevel(scene.job(), chart.rank, [&](const MemoryLevel& level) {
    if (level.device == chart.device) levels.push_back(level);
  });
  const CallOrder order = scene.axes().OrderOf(chart.rank);
  const Actions& actions = scene.job().programs[chart.rank].actions;
  Json points = Json::array();
  for (const MemoryLevel& level :
       Thin(levels, order.IndexAt(scene.focus_tick().value_or(kNever)))) {
    points.push_back({level.live, level.reserved, level.refused, order.At(level.index).start,
                      OrNull(scene.axes().Time(actions[level.index].start))});
  }
  return {{"name", NameRanks({chart.rank})},
          {"about", chart.device != chart.rank ? "on the GPU of " + NameRanks({chart.device})
                    : chart.fold != nullptr    ? "highest of " + chart.fold->name
                                               : ""},
          {"peak", chart.peak},
          {"levelsLeftOut", levels.size() - points.size()},
          {"points", std::move(points)}};
}

}  // namespace

Json MemoryData(const Scene& scene, const std::vector<Fold>& folds) {
  const std::vector<Chart> all = ListCharts(scene, folds);
  Json charts = Json::array();
  for (size_t i = 0; i < std::min(all.size(), kMaxCharts); ++i)
    charts.push_back(ChartData(scene, all[i]));
  return {{"capacity", scene.Capacity()},
          {"leftOut", all.size() - charts.size()},
          {"charts", std::move(charts)}};
}

}  // namespace ranktape::pictures
