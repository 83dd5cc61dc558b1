#include "replayer/scripting.h"

#include <algorithm>
#include <optional>

#include "recorder/shared/annotate.h"

namespace ranktape {
namespace {

// A paced replay would otherwise pass for one that has stalled.
constexpr uint64_t kLongestGap = 60 * kSecond;
// Each call of a graph needs buffers of its own, so a long one is launched in pieces.
constexpr uint64_t kMostGraphBytes = 256 << 20;
constexpr size_t kMostGraphActions = 4096;

// What a history only observed is not for a worker to do.
bool IsActed(const Action& action) {
  constexpr Acts kObserved =
      AnyOf(Act::kOmittedSlots, Act::kSeen, Act::kOther, Act::kBadData, Act::kFault, Act::kNothing);
  return (AnyOf(action.act) & kObserved) == 0 &&
         (action.failure() == GlooFailure::kNone || action.act == Act::kInit);
}

// An action, or a whole batch.
struct Unit {
  size_t slot;
  size_t first;
  size_t end;
};

}  // namespace

bool HasGraphCalls(const Program& program) {
  for (size_t i = 0; i < program.actions.size(); ++i) {
    if (program.actions.Peek(i).Has(kInGraph)) return true;
  }
  return false;
}

class Scripts::Writer {
 public:
  Writer(const Scripts& scripts, const std::vector<size_t>& programs, bool is_paced,
         std::function<void(const Instruction&)> sink)
      : scripts_(scripts), is_timed_(is_paced || programs.size() > 1), sink_(std::move(sink)) {
    for (const size_t p : programs) {
      const Program& program = scripts.job_.programs[p];
      sources_.push_back({p, &program.actions, NumberCalls(program)});
      has_threads_ = has_threads_ || program.actions.Any(kActsOfThreads);
    }
    // With several ranks, a wait for one's calls could keep the others' from being made.
    const auto death = scripts.deaths_.find(programs[0]);
    if (programs.size() == 1 && death != scripts.deaths_.end()) death_ = death->second;
  }

  void Run() {
    while (const std::optional<size_t> slot = Earliest()) {
      const Unit unit = Take(*slot);
      MarkDeath(unit.end, Head(unit).thread);
      if (sources_.size() > 1 && CanBeBatched(Head(unit))) {
        PutWithSiblings(unit);
      } else {
        Put(unit);
      }
    }
    MarkDeath(SIZE_MAX, 0);
    LaunchGraph();
  }

 private:
  struct Source {
    size_t program;
    const Actions* actions;
    std::vector<uint32_t> numbers;
    size_t next = 0;
    size_t made_by_split = SIZE_MAX;

    bool IsOver() const { return next == actions->size(); }
    uint64_t Time() const { return (*actions)[next].start; }
  };

  static bool CanBeBatched(const Action& action) {
    return action.act == Act::kCall || action.act == Act::kBatchBegin || action.act == Act::kInit;
  }
  const Action& At(const Unit& unit, size_t index) const {
    return sources_[unit.slot].actions->Peek(index);
  }
  const Action& Head(const Unit& unit) const { return At(unit, unit.first); }
  uint64_t EndTime(const Unit& unit) const {
    return (*sources_[unit.slot].actions)[unit.end - 1].end;
  }

  std::optional<size_t> Earliest() const {
    std::optional<size_t> found;
    for (size_t slot = 0; slot < sources_.size(); ++slot) {
      if (!sources_[slot].IsOver() && (!found || sources_[slot].Time() < sources_[*found].Time()))
        found = slot;
    }
    return found;
  }

  Unit Take(size_t slot) {
    Source& source = sources_[slot];
    const size_t first = source.next++;
    if (source.actions->Peek(first).act == Act::kBatchBegin) {
      while (!source.IsOver() && source.actions->Peek(source.next++).act != Act::kBatchEnd) {
      }
    }
    return {slot, first, source.next};
  }

  // One thread's calls that were under way at the same time were one batch.
  void PutWithSiblings(const Unit& unit) {
    const TextId thread = Head(unit).thread;
    const uint64_t until = EndTime(unit);
    std::vector<Unit> batch = {unit};
    for (size_t slot = 0; slot < sources_.size(); ++slot) {
      for (const Source& source = sources_[slot]; !source.IsOver() && source.Time() < until;) {
        const Action& next = source.actions->Peek(source.next);
        if (next.thread != thread && IsActed(next)) break;
        CanBeBatched(next) ? batch.push_back(Take(slot)) : Put(Take(slot));
      }
    }
    if (batch.size() == 1) return Put(unit);
    LaunchGraph();
    const auto slot = static_cast<uint8_t>(unit.slot);
    Emit({{.action = {.act = Act::kBatchBegin, .thread = thread}, .slot = slot}});
    for (const Unit& member : batch) {
      for (size_t i = member.first; i < member.end; ++i) {
        if (At(member, i).HasGroup()) PutAction(member.slot, i);
      }
    }
    Emit({{.action = {.act = Act::kBatchEnd, .thread = thread}, .slot = slot}});
  }

  // Its last call, if the unit is to go into a graph.
  std::optional<InstructionBody> GraphCall(const Unit& unit) const {
    const Action& last = At(unit, unit.end - 1);
    if (scripts_.graphs_ == GraphUse::kNone ||
        (last.act != Act::kCall && last.act != Act::kBatchEnd))
      return std::nullopt;
    const bool may_connect = scripts_.graphs_ == GraphUse::kAll && !has_threads_;
    std::optional<InstructionBody> body;
    for (size_t i = unit.first; i < unit.end; ++i) {
      const Action& call = At(unit, i);
      if (call.act != Act::kCall) continue;
      if (!call.Has(kInGraph) || call.turn != 0 || (body && body->action.stream != call.stream) ||
          (!may_connect && sources_[unit.slot].numbers[i] == 0))
        return std::nullopt;
      body = {.action = call,
              .role = Instruction::kGraphLaunch,
              .slot = static_cast<uint8_t>(unit.slot)};
    }
    return last.act == Act::kCall && unit.end - unit.first > 1 ? std::nullopt : body;
  }

  void Put(const Unit& unit) {
    if (unit.end - unit.first == 1 && !IsActed(Head(unit))) return;
    const std::optional<InstructionBody> call = GraphCall(unit);
    const auto place = [](const InstructionBody& body) {
      return std::tuple(body.slot, body.action.stream, body.action.thread);
    };
    if (graph_ && (!call || place(*call) != place(*graph_) || graph_bytes_ > kMostGraphBytes ||
                   graph_actions_ >= kMostGraphActions))
      LaunchGraph();
    if (call && !graph_) {
      Emit({{.action = {.act = Act::kNothing, .thread = call->action.thread},
             .role = Instruction::kGraphBegin,
             .slot = call->slot}});
    }
    graph_ = call;
    for (size_t i = unit.first; i < unit.end; ++i) {
      PutAction(unit.slot, i);
      if (!call) continue;
      ++graph_actions_;
      graph_bytes_ += At(unit, i).CallBytes();
    }
  }

  void LaunchGraph() {
    if (graph_) Emit({*std::exchange(graph_, std::nullopt)});
    graph_bytes_ = graph_actions_ = 0;
  }

  void MarkDeath(size_t end, TextId thread) {
    if (!death_ || death_->unwaited_from >= end) return;
    LaunchGraph();
    Emit({{.action = Action{.act = Act::kNothing, .thread = thread}.set_finished_calls(
               death_->finished_calls),
           .role = Instruction::kAboutToFail}});
    death_.reset();
  }

  // What a process does for all its ranks is in each one's program.
  bool IsEcho(const Action& action, uint64_t time) {
    if (sources_.size() == 1 || (action.act != Act::kStep && !action.OnlyOrders())) return false;
    const std::tuple now(action.act, action.thread, time);
    return std::exchange(last_shared_, now) == now;
  }

  void PutAction(size_t slot, size_t index) {
    Source& source = sources_[slot];
    const Actions& actions = *source.actions;
    Instruction instruction{{.action = actions.Peek(index), .slot = static_cast<uint8_t>(slot)},
                            source.numbers[index]};
    Action& action = instruction.action;
    const uint64_t time = is_timed_ ? actions[index].start : 0;
    if (!IsActed(action) || index == source.made_by_split || IsEcho(action, time)) return;
    // A write with no open of its own is three actions that share a turn.
    instruction.ends_turn = action.turn != 0 && (index + 1 == actions.size() ||
                                                 actions.Peek(index + 1).turn != action.turn);
    if (action.act == Act::kSplit) {
      const auto split = scripts_.splits_.find({source.program, index});
      if (split != scripts_.splits_.end()) {
        const Action& init = actions.Peek(source.made_by_split = split->second);
        instruction.child = init.group;
        action.flags = init.flags;
      }
    }
    if (time_ != 0 && time > time_) instruction.gap = std::min(time - time_, kLongestGap);
    time_ = std::max(time_, time);
    Emit(instruction);
  }

  void Emit(const Instruction& instruction) { sink_(instruction); }

  const Scripts& scripts_;
  bool is_timed_;
  std::function<void(const Instruction&)> sink_;
  std::vector<Source> sources_;  // By slot.
  bool has_threads_ = false;
  std::optional<ModelRun::Death> death_;
  std::optional<InstructionBody> graph_;  // The launch of the one that is open.
  uint64_t graph_bytes_ = 0;
  size_t graph_actions_ = 0;
  std::tuple<Act, TextId, uint64_t> last_shared_{Act::kNothing, 0, 0};
  uint64_t time_ = 0;
};

// A group was made by a split if all its members join it right after the same one.
Scripts::Scripts(const Job& job, const ModelRun& model, GraphUse graphs)
    : job_(job), graphs_(graphs) {
  for (const ModelRun::Death& death : model.deaths) {
    if (job.programs[death.rank].actions.Any(AnyOf(Act::kCall))) deaths_[death.rank] = death;
  }
  // By the child, the parent and which of its splits.
  std::map<std::tuple<int, int, size_t>, decltype(splits_)> candidates;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const Actions& actions = job.programs[rank].actions;
    std::map<int, size_t> counts;
    for (const size_t index : actions.Find(AnyOf(Act::kSplit))) {
      const Action& split = actions.Peek(index);
      const size_t nth = counts[split.group]++;
      size_t next = index + 1;
      while (next < actions.size() && !IsActed(actions.Peek(next))) ++next;
      if (next == actions.size()) continue;
      const Action& init = actions.Peek(next);
      if (init.act == Act::kInit && init.thread == split.thread && init.turn == 0 &&
          (init.site == split.site || init.site == 0))
        candidates[{init.group, split.group, nth}][{rank, index}] = next;
    }
  }
  for (auto& [origin, members] : candidates) {
    if (std::ssize(members) == job.groups[std::get<0>(origin)].size()) splits_.merge(members);
  }
}

absl::Status Scripts::Write(const std::string& path, WorkerSetup setup,
                            const std::vector<size_t>& programs) const {
  const Program& first = job_.programs[programs[0]];
  for (const size_t p : programs) setup.ranks.push_back(job_.RankOf(p));
  for (const Group& group : job_.groups) {
    WorkerSetup::Membership& membership =
        setup.memberships.emplace_back(WorkerSetup::Membership{group.name, group.size()});
    for (const Rank rank : setup.ranks) membership.members.push_back(Index(group.MemberOf(rank)));
  }
  if (!job_.IsRank(programs[0])) {
    setup.helper = first.name.empty() ? "unnamed" : first.name;
    setup.role = first.is_command   ? RANKTAPE_COMMAND
                 : first.is_earlier ? RANKTAPE_EARLIER_RUN
                                    : RANKTAPE_HELPER;
  }
  setup.end = first.end;
  const bool is_paced = setup.settings.is_paced;

  std::map<TextId, size_t> instructions_left;  // By thread.
  const auto has_threads = [&](size_t p) { return job_.programs[p].actions.Any(kActsOfThreads); };
  if (std::ranges::any_of(programs, has_threads))
    Writer(*this, programs, false, [&](const Instruction& instruction) {
      ++instructions_left[instruction.action.thread];
    }).Run();
  ASSIGN_OR_RETURN(ScriptWriter script, ScriptWriter::Create(path, std::move(setup), job_.texts));
  Writer(*this, programs, is_paced, [&](Instruction instruction) {
    instruction.ends_thread =
        instruction.action.thread != 0 && --instructions_left[instruction.action.thread] == 0;
    script.Add(instruction);
  }).Run();
  return script.Finish();
}

}  // namespace ranktape
