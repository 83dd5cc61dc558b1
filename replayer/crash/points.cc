#include "replayer/crash/points.h"

#include <algorithm>
#include <cstdio>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/words.h"

namespace ranktape {
namespace {

bool IsInFile(FileMoment moment) {
  return moment == FileMoment::kOpened || moment == FileMoment::kInFirstWrite;
}

// A step after the first checkpoint, at which the job does not save anyway.
uint64_t QuietStep(const JobRun& run) {
  std::set<uint64_t> saves;
  for (const CrashPoint& point : run.points) {
    if (point.stop && point.stop->step > 0 && point.stop->moment != FileMoment::kBeforeOpen)
      saves.insert(point.stop->step);
  }
  uint64_t step = saves.empty() ? 1 : *saves.begin() + 1;
  while (saves.contains(step)) ++step;
  return step + 1 < run.steps ? step : run.steps / 2;
}

void AddSignals(const JobRun& run, std::vector<Disturbance>& list) {
  const int last = run.verdict.ranks - 1;
  if (last < 0 || (run.steps < 2 && run.calls < 2)) return;
  const uint64_t step = QuietStep(run);
  const std::string now =
      run.steps >= 2 ? absl::StrCat(" step=", step) : absl::StrCat(" call=", run.calls / 2);
  const std::string later = run.steps >= 2 ? absl::StrCat(" step=", step + 1)
                                           : absl::StrCat(" call=", run.calls * 3 / 4 + 1);
  const auto kill = [](int from, int to, const std::string& rest) {
    return absl::StrCat("kill rank=", from, from == to ? "" : absl::StrCat("-", to), rest);
  };
  const std::string term = " signal=TERM";
  list.push_back({{kill(0, 0, now + term + " to=launcher")}, "SIGTERM to the launcher", step});
  if (last == 0) return;
  list.push_back({{kill(last, last, now + term), kill(0, last - 1, later + term)},
                  absl::StrCat("SIGTERM to rank ", last, ", and later to the others"),
                  step});
  list.push_back({{kill(0, 0, now + term), kill(1, last, later + term)},
                  "SIGTERM to rank 0, and later to the others",
                  step});
  list.push_back({{kill(0, last, now + term)}, "SIGTERM to all ranks", step});
  if (run.calls > 0)
    list.push_back({{kill(last, last, now + " when=inside")},
                    absl::StrCat("SIGKILL to rank ", last, " inside a step"),
                    step});
}

}  // namespace

PointNames::PointNames(const JobRun& run, const JobRun& other) : points_(run.points) {
  for (const CrashPoint& point : other.points) {
    if (!point.stop) continue;
    for (const auto name : absl::StrSplit(point.stop->path, '/')) lasting_names_.emplace(name);
  }
}

std::string PointNames::FileKeys(size_t index) const {
  const auto stop_at = [&](size_t i) { return points_[i].stop.value_or(FileStop{}); };
  const FileStop stop = stop_at(index);
  const FileMoment moment = IsInFile(stop.moment) ? FileMoment::kBeforeOpen : stop.moment;
  Fault fault;
  std::string glob = "*";
  for (const auto name : absl::StrSplit(stop.path, '/'))
    glob += "/" + (lasting_names_.contains(std::string(name)) ? GlobFor(std::string(name)) : "*");
  std::snprintf(fault.path, sizeof fault.path, "%s", glob.c_str());
  // Other files may be opened between this one's open and its first write.
  while (index > 0 && (stop_at(index).moment != moment || stop_at(index).path != stop.path))
    --index;
  const auto nth =
      std::count_if(points_.begin(), points_.begin() + index, [&](const CrashPoint& point) {
        return point.stop && point.stop->moment == moment &&
               fault.Matches(("/" + point.stop->path).c_str());
      });
  return absl::StrCat(" path=", Quote(glob), nth == 0 ? "" : absl::StrCat(" nth=", nth));
}

std::string PointNames::KillAt(size_t index) const {
  // In the order of FileMoment.
  constexpr const char* kKeys[] = {"",        " before=rename", " before=link", " before=remove",
                                   " byte=0", " when=inside"};
  const std::optional<FileStop>& stop = points_[index].stop;
  return stop ? "kill-host" + FileKeys(index) + kKeys[static_cast<int>(stop->moment)] : "";
}

std::vector<size_t> UrgencyOf(const std::vector<CrashPoint>& points) {
  std::map<std::pair<FileMoment, std::vector<std::string>>, std::set<uint64_t>> steps;
  std::vector<size_t> urgency;
  for (const CrashPoint& point : points) {
    if (!point.stop) {
      urgency.push_back(0);
      continue;
    }
    std::set<uint64_t>& saves = steps[{point.stop->moment, point.stop->stack}];
    saves.insert(point.stop->step);
    urgency.push_back(saves.size() == 1 ? 2 : saves.size() == 2 ? 1 : saves.size());
  }
  return urgency;
}

std::vector<Disturbance> ListDisturbances(const JobRun& undisturbed, const PointNames& names) {
  std::vector<Disturbance> list;
  AddSignals(undisturbed, list);
  // For each line that writes: its second use in another step, or else its first.
  std::map<std::vector<std::string>, std::pair<size_t, bool>> writes;
  for (size_t i = 0; i < undisturbed.points.size(); ++i) {
    const std::optional<FileStop>& stop = undisturbed.points[i].stop;
    if (!stop || stop->moment != FileMoment::kInFirstWrite) continue;
    auto& [index, is_second] = writes.try_emplace(stop->stack, i, false).first->second;
    if (!is_second && undisturbed.points[index].stop.value_or(*stop).step != stop->step)
      std::tie(index, is_second) = std::pair(i, true);
  }
  std::set<size_t> chosen;
  for (const auto& [stack, write] : writes) chosen.insert(write.first);
  for (const size_t index : chosen) {
    const FileStop stop = undisturbed.points[index].stop.value_or(FileStop{});
    const std::string file = names.FileKeys(index);
    list.push_back(
        {{"disk-full" + file}, "a full disk while writing " + stop.path, stop.step, stop});
    // The survivors may save too, when their launcher ends them.
    if (index == *chosen.rbegin() && undisturbed.verdict.ranks > 1)
      list.push_back({{"kill" + file + " when=inside"},
                      "SIGKILL to the writer of " + stop.path,
                      stop.step,
                      stop});
  }
  return list;
}

}  // namespace ranktape
