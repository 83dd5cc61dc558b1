#include "analysis/turns.h"

#include <algorithm>
#include <map>
#include <set>

namespace ranktape {

void AssignTurns(Job& job) {
  constexpr size_t kShared = SIZE_MAX;
  std::map<TextId, size_t> users;
  std::set<TextId> changed;
  std::vector<Program>& programs = job.programs;
  for (size_t p = 0; p < programs.size(); ++p) {
    for (const Action& action : programs[p].actions) {
      if (!action.IsFile()) continue;
      for (const TextId path : {action.name, action.target}) {
        if (path != 0 && users.try_emplace(path, p).first->second != p) users[path] = kShared;
        if (action.act >= Act::kRename || action.mode != OpenMode::kRead) changed.insert(path);
      }
    }
  }
  const auto is_contested = [&](TextId path) {
    return users[path] == kShared && changed.contains(path);
  };
  std::vector<std::pair<uint64_t, Action*>> contested;
  for (Program& program : programs) {
    uint64_t time = 0;
    for (Action& action : program.actions) {
      if (!action.IsFile() || !(is_contested(action.name) || is_contested(action.target))) continue;
      time = std::max(time, action.IsOpen() ? action.start : action.end);
      contested.emplace_back(time, &action);
    }
  }
  std::stable_sort(contested.begin(), contested.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  for (size_t i = 0; i < contested.size(); ++i) contested[i].second->turn = i + 1;
}

}  // namespace ranktape
