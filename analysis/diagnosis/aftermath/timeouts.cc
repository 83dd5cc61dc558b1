#include "analysis/diagnosis/aftermath/timeouts.h"

#include <algorithm>
#include <csignal>
#include <optional>
#include "analysis/diagnosis/aftermath/cutting.h"
#include "model/wait_graph.h"

namespace ranktape {
namespace {

// A wait that was younger than this is no reason to think that a timeout ended it.
constexpr uint64_t kShortestTimeout = 900 * kMillisecond;

// An abort, a timeout or a failed end that a rank did not recover from.
struct Setback {
  uint64_t time;
  Rank rank;
  bool looks_like_timeout;  // An abort, which is what watchdogs do.
  bool is_timeout = false;  // Gloo said so.
};

std::optional<Setback> FirstSetback(const Job& job, Rank rank) {
  const Program& program = job.programs[rank];
  std::optional<Setback> setback;
  for (const Action& action : FromFirstFailure(program)) {
    if (action.act == Act::kAbort && !setback) setback = {action.start, rank, true};
    if (action.failure() == GlooFailure::kTimeout && !setback)
      setback = {action.end, rank, true, true};
    // It went on, with a new communicator or without the call.
    if (action.act == Act::kInit && !action.Failed()) setback.reset();
    if (setback && setback->is_timeout && ShowsRecovery(action)) setback.reset();
  }
  const End& end = program.end;
  if (end.Failed() && (!setback || end.time < setback->time)) {
    setback = {end.time, rank, end.how == End::How::kKilled && end.code == SIGABRT};
  }
  return setback;
}

// Gloo closes its connections on a timeout, so a peer may fail before the rank itself has said so.
uint64_t FirstSignOfTimeout(const Job& job, uint64_t said) {
  uint64_t first = said;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    for (const Action& action : FromFirstFailure(job.programs[rank])) {
      if (action.failure() == GlooFailure::kPeerLost && action.end + kShortestTimeout > said)
        first = std::min(first, action.end);
    }
  }
  return first;
}

// Since when the rank had been waiting, whether or not its thread was seen to block.
uint64_t WaitingSince(const Job& job, const WaitGraph& graph, Rank rank) {
  const std::optional<Devices::Call> oldest = graph.OldestUnfinished(rank);
  const std::optional<Action>& blocked = graph.BlockedIn(rank);
  return std::min(oldest ? job.programs[rank].actions[oldest->action].start : kNever,
                  blocked ? blocked->start : kNever);
}

bool GaveUp(Job& job, const Setback& setback) {
  const WaitGraph graph(job);
  const uint64_t since = WaitingSince(job, graph, setback.rank);
  if (since == kNever || (since + kShortestTimeout > setback.time && !setback.is_timeout))
    return false;
  if (!setback.looks_like_timeout) return graph.IsStuck(setback.rank);
  std::vector<Rank> idle;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (!graph.BlockedIn(rank) && job.programs[rank].process != 0) idle.push_back(rank);
  }
  for (const Rank rank : idle) {
    Program& program = job.programs[rank];
    if (rank == setback.rank) {
      program.actions.push_back(
          {.act = Act::kSync, .flags = kDevice, .start = since, .end = kNever});
    } else if (!program.end.IsGone()) {
      program.end.how = End::How::kBusy;
    }
  }
  return true;
}

}  // namespace

void CutWhereRanksGaveUp(History& history) {
  std::optional<Setback> first;
  std::optional<Setback> first_timeout;
  for (Rank rank = 0; rank < history.job.ranks; ++rank) {
    const std::optional<Setback> setback = FirstSetback(history.job, rank);
    if (!setback) continue;
    if (!first || setback->time < first->time) first = setback;
    if (setback->looks_like_timeout && (!first_timeout || setback->time < first_timeout->time)) {
      first_timeout = setback;
    }
  }
  if (first_timeout && first_timeout->is_timeout)
    first_timeout->time = FirstSignOfTimeout(history.job, first_timeout->time);
  if (first && first_timeout && first_timeout->time <= first->time) first.reset();
  for (const std::optional<Setback>& setback : {first, first_timeout}) {
    if (!setback) continue;
    Job before = history.job;
    for (Program& program : before.programs) CutAt(program, setback->time);
    if (!GaveUp(before, *setback)) continue;
    history.job = std::move(before);
    history.gave_up = true;
    history.timed_out = setback->looks_like_timeout;
    return;
  }
}

}  // namespace ranktape
