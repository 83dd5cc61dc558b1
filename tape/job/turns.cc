#include "tape/job/turns.h"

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
    for (const size_t index : programs[p].actions.Find(kFileActs)) {
      const Action& action = programs[p].actions.Peek(index);
      for (const TextId path : {action.path(), action.new_path()}) {
        if (path != 0 && users.try_emplace(path, p).first->second != p) users[path] = kShared;
        if (action.Is(trait::kChangesPaths) || action.mode != OpenMode::kRead) changed.insert(path);
      }
    }
  }
  const auto is_contested = [&](TextId path) {
    return users[path] == kShared && changed.contains(path);
  };
  std::vector<std::tuple<uint64_t, size_t, size_t>> contested;  // Time, program and action.
  for (size_t p = 0; p < programs.size(); ++p) {
    uint64_t time = 0;
    for (const size_t index : programs[p].actions.Find(kFileActs)) {
      const Action action = programs[p].actions[index];
      if (!is_contested(action.path()) && !is_contested(action.new_path())) continue;
      time = std::max(time, action.IsOpen() ? action.start : action.end);
      contested.emplace_back(time, p, index);
    }
  }
  std::sort(contested.begin(), contested.end());
  std::vector<std::map<size_t, uint32_t>> turns(programs.size());
  uint32_t turn = 0;
  for (const auto& [time, p, index] : contested) turns[p][index] = ++turn;
  for (size_t p = 0; p < programs.size(); ++p) SetTurns(programs[p].actions, turns[p]);
}

void SetTurns(Actions& actions, const std::map<size_t, uint32_t>& turns) {
  if (turns.empty() && !actions.Any(kActsWithTurns)) return;
  size_t index = 0;
  actions.Filter(0, [&](Action& action) {
    const auto turn = turns.find(index++);
    action.turn = turn != turns.end() ? turn->second : 0;
    return true;
  });
}

}  // namespace ranktape
