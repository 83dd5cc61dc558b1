#include "model/schedule.h"

#include <algorithm>
#include <utility>

namespace ranktape {

Schedule::Schedule(const Job& job) {
  for (const Program& program : job.programs) {
    std::map<TextId, size_t> posts;
    for (const size_t index : program.actions.Find(kActsWithTurns | AnyOf(Act::kPost))) {
      const Action& action = program.actions.Peek(index);
      if (action.turn != 0) turns_.insert(action.turn);
      if (action.act != Act::kPost || action.label() == 0) continue;
      std::vector<int>& unposted = names_[action.label()].unposted;
      const size_t nth = posts[action.label()]++;
      if (nth == unposted.size()) unposted.push_back(0);
      ++unposted[nth];
    }
  }
}

bool Schedule::Admits(size_t program, const Action& action) {
  if (action.turn == 0 && action.act != Act::kAwait) return true;
  if (jumper_ == program) {
    jumper_.reset();
    return true;
  }
  if (action.turn != 0 && action.turn > *turns_.begin()) {
    turn_waiters_.emplace(action.turn, program);
    return false;
  }
  const auto name = action.act == Act::kAwait ? names_.find(action.label()) : names_.end();
  if (name == names_.end()) return true;
  const std::vector<int>& unposted = name->second.unposted;
  if (unposted[std::min(passed_[{program, action.act, action.label()}], unposted.size() - 1)] == 0)
    return true;
  name->second.waiters.push_back(program);
  return false;
}

void Schedule::Pass(size_t program, const Action& action) {
  if (action.turn != 0) {
    turns_.erase(turns_.find(action.turn));
    turn_waiters_.erase({action.turn, program});
  }
  if ((action.act != Act::kPost && action.act != Act::kAwait) || action.label() == 0) return;
  const size_t nth = passed_[{program, action.act, action.label()}]++;
  if (action.act == Act::kAwait) return;
  Name& name = names_[action.label()];
  if (--name.unposted[nth] > 0) return;
  released_.insert(released_.end(), name.waiters.begin(), name.waiters.end());
  name.waiters.clear();
}

std::vector<size_t> Schedule::TakeReleased() {
  while (!turn_waiters_.empty() && turn_waiters_.begin()->first <= *turns_.begin())
    released_.push_back(turn_waiters_.extract(turn_waiters_.begin()).value().second);
  return std::exchange(released_, {});
}

std::optional<size_t> Schedule::Jump() {
  if (!turn_waiters_.empty())
    return jumper_ = turn_waiters_.extract(turn_waiters_.begin()).value().second;
  for (auto& [id, name] : names_) {
    if (name.waiters.empty()) continue;
    jumper_ = name.waiters.back();
    name.waiters.pop_back();
    return jumper_;
  }
  return std::nullopt;
}

}  // namespace ranktape
