#include "replayer/explore/pruning.h"

#include <set>
#include <utility>

namespace ranktape {
namespace {

// The blocking model has no use for what a thread only noticed, such as a watchdog's polls.
Actions WithoutObservations(const Actions& actions, const Job& job) {
  Actions deeds(job.table);
  for (size_t i = 0; i < actions.size(); ++i) {
    if (actions.Peek(i).act != Act::kSeen) deeds.push_back(actions.Peek(i));
  }
  return deeds;
}

// Tensors take nothing from the device, and a fault meets only the first of a line's in a row.
void MarkIdleTensors(const Actions& actions, std::vector<bool>& idle) {
  const Action* last = nullptr;
  for (size_t i = 0; i < actions.size(); ++i) {
    const Action& action = actions.Peek(i);
    const bool repeats = last != nullptr && last->MovesTensor() &&
                         std::tie(last->act, last->site, last->thread) ==
                             std::tie(action.act, action.site, action.thread);
    if (action.MovesTensor()) idle[i] = (action.site == 0 ? action.act == Act::kFree : repeats);
    if (!idle[i]) last = &action;
  }
}

// Whether the wait at `index` is for the newest call, which is of its own step.
bool AwaitsNewestCall(const Actions& actions, size_t index) {
  const TextId event = actions.Peek(index).event();
  const Action* record = nullptr;
  while (index-- > 0 && actions.Peek(index).act != Act::kStep) {
    const Action& action = actions.Peek(index);
    if (record == nullptr && action.act == Act::kEventRecord && action.event() == event)
      record = &action;
    if (action.act == Act::kCall)
      return record != nullptr && record->stream == action.stream && !action.IsEmptyCollective();
  }
  return false;
}

// One communicator runs its calls in order, whatever their streams. So a stream's wait matters only
// if a thread looks at that stream before a newer call or wait does the same for it. That one must
// be in the step of the look, so that no skip can separate the two.
void MarkIdleStreamWaits(const Actions& actions, std::vector<bool>& idle) {
  std::set<TextId> wanted;   // Events.
  std::set<TextId> watched;  // Streams.
  std::set<TextId> watched_in_later_step;
  for (size_t i = actions.size(); i-- > 0;) {
    const Action& action = actions.Peek(i);
    if (idle[i]) continue;
    if (action.act == Act::kStep) watched_in_later_step = watched;
    const bool waits = action.act == Act::kEventWait;
    if (waits) idle[i] = !watched.contains(action.stream);
    if ((waits && !idle[i]) || action.Has(kEvent)) wanted.insert(action.event());
    const bool renews = waits ? AwaitsNewestCall(actions, i)
                              : action.act == Act::kCall && !action.IsEmptyCollective();
    if (renews && !watched_in_later_step.contains(action.stream)) watched.erase(action.stream);
    if (action.act == Act::kEventRecord) idle[i] = !wanted.contains(action.event());
    if (action.act == Act::kEventRecord ? !idle[i]
                                        : action.act == Act::kSync && !action.Has(kEvent))
      watched.insert(action.stream);
  }
}

// A thread's wait for what it has just waited for.
void MarkRepeatedSyncs(const Actions& actions, std::vector<bool>& idle) {
  std::set<const Action*> waited;
  for (size_t i = 0; i < actions.size(); ++i) {
    const Action& action = actions.Peek(i);
    if (action.act == Act::kSync) idle[i] = !waited.insert(&action).second;
    if (action.act != Act::kSync && !action.MovesTensor()) waited.clear();
  }
}

}  // namespace

Job Pruned(Job job) {
  for (Program& program : job.programs) {
    const Actions whole =
        WithoutObservations(std::exchange(program.actions, Actions(job.table)), job);
    std::vector<bool> idle(whole.size());
    if (!whole.Any(kActsOfThreads | AnyOf(Act::kStream, Act::kBatchBegin))) {
      MarkRepeatedSyncs(whole, idle);
      if (job.groups.size() == 1 && !job.groups[0].is_gloo) MarkIdleStreamWaits(whole, idle);
    }
    MarkIdleTensors(whole, idle);
    for (size_t i = 0; i < whole.size(); ++i) {
      if (!idle[i] || whole.Peek(i).turn != 0) program.actions.AppendUntimed(whole, i);
    }
  }
  return job;
}

}  // namespace ranktape
