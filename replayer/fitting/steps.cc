// Cuts a job to a window of its steps.

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "replayer/fitting/fitting.h"

namespace ranktape {
namespace {

// The index after the action that brings the program to so many steps.
size_t AfterSteps(const Actions& actions, uint64_t steps) {
  uint64_t done = 0;
  if (steps == 0) return 0;
  for (const size_t index : actions.Find(AnyOf(Act::kStep, Act::kOmittedSteps))) {
    const Action& action = actions.Peek(index);
    done += action.act == Act::kStep ? 1 : action.omitted();
    if (done >= steps) return index + 1;
  }
  return SIZE_MAX;
}

// Of the actions before `end`, those whose effect lasts.
std::set<size_t> Lasting(const Actions& actions, size_t end) {
  std::set<size_t> lasting;
  std::map<TextId, std::vector<size_t>> allocations;
  std::map<uint32_t, size_t> files;
  for (size_t i = 0; i < end; ++i) {
    const Action& action = actions.Peek(i);
    if (action.Is(trait::kChangesGroups) || action.act == Act::kStream || action.act == Act::kState)
      lasting.insert(i);
    if (action.act == Act::kAlloc && !action.Failed())
      allocations[action.allocation()].push_back(i);
    if (action.act == Act::kFree && !allocations[action.allocation()].empty())
      allocations[action.allocation()].pop_back();
    if (action.act == Act::kOpen && !action.Failed()) files[action.handle()] = i;
    if (action.act == Act::kClose) files.erase(action.handle());
  }
  for (const auto& [name, live] : allocations) lasting.insert(live.begin(), live.end());
  for (const auto& [handle, index] : files) lasting.insert(index);
  return lasting;
}

void KeepSpan(Program& program, size_t first, size_t end) {
  const Actions whole = std::exchange(program.actions, program.actions.Empty());
  if (end < SIZE_MAX) program.end = {};
  first = std::min(first, whole.size());
  // What comes before takes no time, so that a paced replay begins at the window.
  const uint64_t time = first == 0 ? 0 : whole[first - 1].start;
  const auto add = [&](Action action) {
    action.start = action.end = time;
    action.turn = 0;
    program.actions.push_back(action);
  };
  for (const size_t index : Lasting(whole, first)) add(whole.Peek(index));
  const Counts before = whole.CountsBefore(first);
  if (before.steps > 0) add(Action{.act = Act::kOmittedSteps}.set_omitted(before.steps));
  if (before.calls > 0) add(Action{.act = Act::kOmittedCalls}.set_omitted(before.calls));
  for (size_t i = first; i < std::min(end, whole.size()); ++i) program.actions.Append(whole, i);
}

size_t FirstAfter(const Actions& actions, uint64_t time) {
  for (size_t i = 0; i < actions.size(); ++i) {
    if (actions[i].start > time) return i;
  }
  return SIZE_MAX;
}

}  // namespace

absl::Status KeepSteps(Job& job, uint64_t first, uint64_t last) {
  uint64_t most = 0;
  bool has_calls = false;
  uint64_t from = kNever;
  uint64_t until = 0;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    Program& program = job.programs[rank];
    const Actions& actions = program.actions;
    most = std::max(most, actions.CountsBefore(SIZE_MAX).steps);
    const size_t begin = AfterSteps(actions, first);
    const size_t end = AfterSteps(actions, last + 1);
    if (begin < SIZE_MAX) from = std::min(from, begin == 0 ? 0 : actions[begin - 1].start);
    until = std::max(until, end == SIZE_MAX ? kNever : actions[end - 1].start);
    if (end < SIZE_MAX && actions.Peek(end - 1).act == Act::kOmittedSteps)
      return BadInput("--steps: the tape no longer holds those steps; `ranktape show` says which");
    has_calls = has_calls || actions.CountsBefore(begin).calls < actions.CountsBefore(end).calls;
    KeepSpan(program, begin, end);
  }
  if (most == 0 || (most <= first && !has_calls)) {
    return BadInput(absl::StrCat("--steps: the tape has ", most, " steps, counted from 0"));
  }
  // A helper has no steps, so it goes by the clock, if the tape has one.
  for (size_t p = job.ranks; p < job.programs.size() && until != 0; ++p) {
    Program& helper = job.programs[p];
    if (helper.is_earlier || helper.actions.empty() || helper.actions.back().start == 0) continue;
    const size_t begin = FirstAfter(helper.actions, from);
    const size_t end = FirstAfter(helper.actions, until);
    if (helper.end.time > until || helper.end.time < from) helper.end = {};
    KeepSpan(helper, begin, end);
  }
  return absl::OkStatus();
}

}  // namespace ranktape
