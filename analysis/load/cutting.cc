#include "analysis/load/cutting.h"

#include <algorithm>
#include <csignal>
#include <optional>

#include "analysis/diagnosis/errors/errors.h"
#include "model/wait_graph.h"

namespace ranktape {
namespace {

// A wait that was younger than this is no reason to think that a timeout ended it.
constexpr uint64_t kPatience = 900 * kMillisecond;
// A job that is stopped by hand is most likely in an ordinary wait. This one was not.
constexpr uint64_t kLongSilence = 3 * kSecond;

struct Trouble {
  uint64_t time;
  Rank rank;
  bool looks_like_timeout;  // An abort, which is what watchdogs do.
  bool is_timeout = false;  // Gloo said so.
};

// Whether it shows that the rank got over an earlier failure of Gloo's.
bool GoesOn(const Action& action) {
  const bool waits = action.act == Act::kInit || (action.act == Act::kSync && action.Has(kGloo));
  return action.act == Act::kStep || (waits && !action.Failed() && !action.IsOpen());
}

// The aborts and failures, and after the first of them also what may show a recovery.
std::vector<Action> FromFirstFailure(const Program& program) {
  const Acts failures = kFailedActs | AnyOf(Act::kAbort);
  std::vector<Action> actions;
  if (!program.actions.Any(failures)) return actions;
  const size_t first = program.actions.Find(failures)[0];
  for (const size_t index :
       program.actions.Find(failures | AnyOf(Act::kInit, Act::kSync, Act::kStep))) {
    if (index >= first) actions.push_back(program.actions[index]);
  }
  return actions;
}

std::optional<Trouble> FirstTrouble(const Job& job, Rank rank) {
  const Program& program = job.programs[rank];
  std::optional<Trouble> trouble;
  for (const Action& action : FromFirstFailure(program)) {
    if (action.act == Act::kAbort && !trouble) trouble = {action.start, rank, true};
    if (action.failure() == GlooFailure::kTimeout && !trouble)
      trouble = {action.end, rank, true, true};
    // It went on, with a new communicator or without the call.
    if (action.act == Act::kInit && !action.Failed()) trouble.reset();
    if (trouble && trouble->is_timeout && GoesOn(action)) trouble.reset();
  }
  const End& end = program.end;
  if (end.Failed() && (!trouble || end.time < trouble->time)) {
    trouble = {end.time, rank, end.how == End::How::kKilled && end.code == SIGABRT};
  }
  return trouble;
}

// Gloo closes its connections on a timeout, so a peer may fail before the rank itself has said so.
uint64_t FirstSignOfTimeout(const Job& job, uint64_t said) {
  uint64_t first = said;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    for (const Action& action : FromFirstFailure(job.programs[rank])) {
      if (action.failure() == GlooFailure::kPeerLost && action.end + kPatience > said)
        first = std::min(first, action.end);
    }
  }
  return first;
}

// Since when the rank had been waiting, whether or not its host was seen to.
uint64_t WaitingSince(const Job& job, const WaitGraph& graph, Rank rank) {
  const std::optional<Devices::Call> oldest = graph.OldestUnfinished(rank);
  const std::optional<Action>& blocked = graph.BlockedIn(rank);
  return std::min(oldest ? job.programs[rank].actions[oldest->action].start : kNever,
                  blocked ? blocked->start : kNever);
}

bool GaveUp(Job& job, const Trouble& trouble) {
  const WaitGraph graph(job, job.rendezvous);
  const uint64_t since = WaitingSince(job, graph, trouble.rank);
  if (since == kNever || (since + kPatience > trouble.time && !trouble.is_timeout)) return false;
  if (!trouble.looks_like_timeout) return graph.IsStuck(trouble.rank);
  std::vector<Rank> idle;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (!graph.BlockedIn(rank) && job.programs[rank].process != 0) idle.push_back(rank);
  }
  for (const Rank rank : idle) {
    Program& program = job.programs[rank];
    if (rank == trouble.rank) {
      program.actions.push_back(
          {.act = Act::kSync, .flags = kDevice, .start = since, .end = kNever});
    } else if (!program.end.IsGone()) {
      program.end.how = End::How::kBusy;
    }
  }
  return true;
}

}  // namespace

void CutAt(Program& program, uint64_t time) {
  program.actions.Filter(program.actions.SettledBefore(time), [&](Action& action) {
    if (action.end < time) return true;
    action.end = kNever;
    if (action.failure() != GlooFailure::kNone) action.set_failure(GlooFailure::kNone);
    return action.start < time;
  });
  const bool had_ended = program.end.how != End::How::kRunning && program.end.time < time;
  if (!had_ended) program.end = {.how = End::How::kCut, .time = time};
}

void CutWhereRanksGaveUp(History& history) {
  std::optional<Trouble> first;
  std::optional<Trouble> first_timeout;
  for (Rank rank = 0; rank < history.job.ranks; ++rank) {
    const std::optional<Trouble> trouble = FirstTrouble(history.job, rank);
    if (!trouble) continue;
    if (!first || trouble->time < first->time) first = trouble;
    if (trouble->looks_like_timeout && (!first_timeout || trouble->time < first_timeout->time)) {
      first_timeout = trouble;
    }
  }
  if (first_timeout && first_timeout->is_timeout)
    first_timeout->time = FirstSignOfTimeout(history.job, first_timeout->time);
  if (first && first_timeout && first_timeout->time <= first->time) first.reset();
  for (const std::optional<Trouble>& trouble : {first, first_timeout}) {
    if (!trouble) continue;
    Job before = history.job;
    for (Program& program : before.programs) CutAt(program, trouble->time);
    if (!GaveUp(before, *trouble)) continue;
    history.job = std::move(before);
    history.gave_up = true;
    return;
  }
}

void CutRanksThatLostAPeer(History& history, bool any_left) {
  Job& job = history.job;
  std::map<Rank, uint64_t> victims;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Program& program = job.programs[rank];
    uint64_t lost = 0;
    const bool has_left = program.end.IsGone() || program.actions.Any(AnyOf(Act::kDestroy));
    for (const Action& action : FromFirstFailure(program)) {
      if (action.failure() == GlooFailure::kPeerLost && lost == 0) lost = action.end;
      if (GoesOn(action)) lost = 0;
    }
    if (lost != 0 && (program.end.Failed() || program.end.how == End::How::kCut))
      victims[rank] = lost;
    any_left = any_left || (has_left && !victims.contains(rank));
  }
  // If no peer is seen to leave, the ranks' own errors are all that there is to report.
  if (!any_left) return;
  for (const auto& [rank, time] : victims) CutAt(job.programs[rank], time);
  history.peers_failed = !victims.empty();
}

void DropAbandonedMessages(Job& job) {
  for (Program& program : job.programs) {
    std::set<TextId> abandoned;  // Streams.
    if (!program.actions.Any(kFailedActs)) continue;
    for (size_t i = program.actions.size(); i-- > 0;) {
      const Action action = program.actions[i];
      if (action.act == Act::kSync && action.Failed()) abandoned.insert(action.stream);
      if (action.act != Act::kCall || abandoned.erase(action.stream) == 0) continue;
      if (!IsPointToPoint(action.operation)) continue;
      program.actions.Set(i, Action{.act = Act::kOmittedCalls,
                                    .thread = action.thread,
                                    .start = action.start,
                                    .end = action.end}
                                 .set_omitted(1));
    }
  }
}

void MarkReportedStalls(History& history, const std::map<ProcessId, End>& stalls) {
  if (stalls.empty()) return;
  Job& job = history.job;
  const WaitGraph graph(job, job.rendezvous);
  std::vector<Rank> went_on;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    Program& program = job.programs[rank];
    const auto stall = stalls.find(program.process);
    if (stall == stalls.end()) continue;
    const auto is_later = [&](const Action& action) {
      const uint64_t time = stall->second.time;
      if (action.start > time) return action.act == Act::kStep || action.HasGroup();
      return action.end > time && !action.IsOpen();
    };
    if (program.end.IsGone() ||
        std::any_of(program.actions.begin(), program.actions.end(), is_later)) {
      went_on.push_back(rank);
      continue;
    }
    history.stalled = true;
    // A host whose own calls cannot finish may be blocked in a launch, which is not recorded.
    if (!graph.BlockedIn(rank) && !graph.OldestUnfinished(rank)) program.end = stall->second;
  }
  if (!went_on.empty())
    history.notices.push_back(NameRanks(went_on) + " had been reported as stalled earlier");
}

void CutSiblingsOfFailedRanks(History& history) {
  Job& job = history.job;
  std::set<ProcessId> explained;
  std::vector<Rank> unmarked;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Program& program = job.programs[rank];
    if (!program.end.Failed()) continue;
    const std::vector<size_t> faults = program.actions.Find(AnyOf(Act::kFault));
    const bool was_killed = std::any_of(faults.begin(), faults.end(), [&](size_t index) {
      return program.actions.Peek(index).Has(kKills);
    });
    if (was_killed || UnrecoveredError(job, rank)) {
      explained.insert(program.process);
    } else {
      unmarked.push_back(rank);
    }
  }
  for (const Rank rank : unmarked) {
    if (!explained.contains(job.programs[rank].process)) continue;
    job.programs[rank].end = {.how = End::How::kCut, .time = job.programs[rank].end.time};
    history.ended_by_launcher = true;
  }
}

void MarkRanksOfStuckThreads(Job& job) {
  const WaitGraph graph(job, job.rendezvous);
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    Program& program = job.programs[rank];
    if (graph.IsStuck(rank) && program.actions.SettledBefore(kNever) == program.actions.size() &&
        !graph.OldestUnfinished(rank)) {
      program.end.how = End::How::kBusy;
    }
  }
}

void MarkStalls(History& history, uint64_t time) {
  Job& job = history.job;
  const WaitGraph graph(job, job.rendezvous);
  std::vector<Rank> silent;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Program& program = job.programs[rank];
    if (program.end.how != End::How::kCut || program.process == 0) continue;
    const std::optional<Action>& blocked = graph.BlockedIn(rank);
    // Files may be what it is busy with.
    size_t count = program.actions.size();
    while (count > 0 && program.actions.Peek(count - 1).IsFile()) --count;
    const uint64_t last = count == 0 ? 0 : program.actions[count - 1].start;
    if (!blocked && last + kLongSilence < time) silent.push_back(rank);
    if (blocked && graph.IsWaiting(rank) && blocked->start + kLongSilence < time)
      history.gave_up = true;
  }
  if (!history.gave_up) return;
  for (const Rank rank : silent) job.programs[rank].end.how = End::How::kBusy;
}

}  // namespace ranktape
