#include "analysis/model.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "analysis/devices.h"

namespace ranktape {
namespace {

// A job's declarations, with programs that have done nothing yet.
Job Unstarted(const Job& job) {
  Job run{.ranks = job.ranks,
          .groups = job.groups,
          .capacity = job.capacity,
          .rendezvous = job.rendezvous,
          .texts = job.texts};
  for (const Program& program : job.programs) {
    run.programs.push_back({.end = {.how = End::How::kCut},
                            .name = program.name,
                            .owner = program.owner,
                            .is_command = program.is_command});
  }
  return run;
}

class Model {
 public:
  Model(const Job& job, const Plan& plan)
      : job_(job),
        plan_(plan),
        run_{.history = {.job = Unstarted(job), .engine = "model", .reenacted = true},
             .firings = std::vector<ModelRun::Firing>(plan.size())},
        devices_(out_, job.rendezvous),
        hosts_(job.programs.size()),
        job_tallies_(plan.size()) {
    for (const PlannedFault& fault : plan) run_.history.faults.push_back({fault.text});
    for (const Program& program : job.programs) {
      for (const Action& action : program.actions) {
        if (action.turn != 0) turns_.insert(action.turn);
      }
    }
  }

  ModelRun Run() && {
    for (bool moved = true; moved;) {
      moved = false;
      devices_.Settle();
      for (size_t p = 0; p < hosts_.size(); ++p) {
        while (Advance(p)) moved = true;
      }
      moved = moved || JumpTurn();
    }
    for (size_t p = 0; p < hosts_.size(); ++p) {
      if (hosts_[p].wait) out_.programs[p].actions.back().end = kNever;
    }
    CheckPairing();
    return std::move(run_);
  }

 private:
  struct OpenFile {
    uint64_t file = 0;
    std::optional<size_t> holding_fault;
  };
  struct Host {
    size_t next = 0;
    std::optional<Frontier> wait;
    std::vector<size_t> sources;  // For each action of the history, its index in the program.
    uint64_t steps = 0;
    uint64_t calls = 0;
    uint64_t live_bytes = 0;
    std::map<TextId, std::vector<uint64_t>> allocations;
    std::map<uint32_t, OpenFile> files;
    bool skipping = false;
    bool jumps_turn = false;
    bool drained = false;
    bool ended = false;
  };

  // Takes one step in a program. Returns false if it cannot.
  bool Advance(size_t p) {
    Host& host = hosts_[p];
    if (host.ended) return false;
    if (host.wait) {
      if (!devices_.IsDone(*host.wait)) return false;
      host.wait.reset();
      out_.programs[p].actions.back().end = ++clock_;
    }
    const Program& program = job_.programs[p];
    if (host.next == program.actions.size()) {
      RunToEnd(p);
      return true;
    }
    const Action& action = program.actions[host.next];
    const bool skipped = host.skipping && !SurvivesSkip(action);
    if (action.turn != 0) {
      if (!skipped && action.turn > *turns_.begin() && !std::exchange(host.jumps_turn, false)) {
        return false;
      }
      turns_.erase(turns_.find(action.turn));
    }
    ++host.next;
    if (!skipped) Perform(p, action);
    if (skipped && action.act == Act::kStep) host.skipping = false;
    return true;
  }

  // Under a fault, a recorded order of file actions may be impossible. The earliest waiter goes.
  bool JumpTurn() {
    Host* first = nullptr;
    uint32_t lowest = UINT32_MAX;
    for (size_t p = 0; p < hosts_.size(); ++p) {
      Host& host = hosts_[p];
      if (host.ended || host.wait) continue;
      if (const uint32_t turn = job_.programs[p].actions[host.next].turn; turn < lowest) {
        lowest = turn;
        first = &host;
      }
    }
    if (first != nullptr) first->jumps_turn = true;
    return first != nullptr;
  }

  void RunToEnd(size_t p) {
    const End& end = job_.programs[p].end;
    const bool is_clean = end.how == End::How::kExited && end.code == 0;
    if (is_clean && job_.IsRank(p) && !std::exchange(hosts_[p].drained, true)) {
      Emit(p, {.act = Act::kSync, .flags = kDevice | kOnHost});
    } else {
      Stop(p, end);
    }
  }

  void Stop(size_t p, End end) {
    Host& host = hosts_[p];
    end.time = ++clock_;
    out_.programs[p].end = end;
    host.ended = true;
    if (job_.IsRank(p) && end.IsGone()) devices_.Lose(static_cast<Rank>(p));
    const std::vector<Action>& actions = job_.programs[p].actions;
    for (; host.next < actions.size(); ++host.next) {
      if (actions[host.next].turn != 0) turns_.erase(turns_.find(actions[host.next].turn));
    }
  }

  void Emit(size_t p, Action action) {
    action.start = action.end = ++clock_;
    action.thread = 0;
    std::vector<Action>& actions = out_.programs[p].actions;
    actions.push_back(action);
    if (p < hosts_.size()) hosts_[p].sources.push_back(hosts_[p].next - 1);
    if (!job_.IsRank(p)) return;
    Frontier wait = devices_.Issue(static_cast<Rank>(p), actions.size() - 1);
    if (!devices_.IsDone(wait)) hosts_[p].wait = std::move(wait);
  }

  void Perform(size_t p, const Action& action) {
    Host& host = hosts_[p];
    if (action.IsFile()) return UseFile(p, action);
    switch (action.act) {
      case Act::kAlloc:
        return Allocate(p, action);
      case Act::kFree: {
        std::vector<uint64_t>& sizes = host.allocations[action.name];
        if (sizes.empty()) return;
        host.live_bytes -= sizes.back();
        sizes.pop_back();
        return Emit(p, action);
      }
      case Act::kCall:
        if (action.CountsAsCall()) {
          Offer(p, {.type = Chance::kCall}, action);
          ++host.calls;
        }
        if (!host.ended) Emit(p, action);
        return;
      case Act::kStep:
        Emit(p, action);
        ++host.steps;
        Offer(p, {.type = Chance::kStep}, action);
        return;
      case Act::kOmittedSteps:
      case Act::kOmittedCalls:
        (action.act == Act::kOmittedSteps ? host.steps : host.calls) += action.amount;
        return Emit(p, action);
      case Act::kSync:
        if (action.error == 0) Emit(p, action);
        return;
      case Act::kSeen:
      case Act::kOther:
      case Act::kFault:
      case Act::kBadData:
        return;
      default:
        return Emit(p, action);
    }
  }

  // Returns the fault that fires here, having carried it out if it is a kill.
  std::optional<size_t> Offer(size_t p, Chance chance, const Action& at) {
    chance.rank = job_.RankOf(p);
    chance.steps = hosts_[p].steps;
    chance.calls = hosts_[p].calls;
    for (size_t i = 0; i < plan_.size(); ++i) {
      const Fault& fault = plan_[i].fault;
      if (!Fires(fault, chance, job_tallies_[i], own_tallies_[{p, i}])) continue;
      if (!run_.history.faults[i].fired) run_.firings[i].rank = chance.rank;
      // A hold has fired only once a reader has come.
      if (fault.kind == FaultKind::kReadDuringWrite) return i;
      run_.history.faults[i].fired = true;
      Emit(p, {.act = Act::kFault,
               .flags = FlagsOf(fault, true),
               .site = at.site,
               .stack = at.stack,
               .amount = i});
      if (fault.kind == FaultKind::kKill)
        Stop(p,
             {.how = End::How::kKilled, .code = fault.signal, .site = at.site, .stack = at.stack});
      return i;
    }
    return std::nullopt;
  }

  void Allocate(size_t p, Action action) {
    Host& host = hosts_[p];
    if (action.error != 0) return Emit(p, action);
    std::optional<size_t> fault;
    if (!action.Has(kSegment)) {
      fault = Offer(p, {.type = Chance::kAllocation, .bytes = action.amount}, action);
    }
    const uint64_t bytes = action.Has(kTensor) ? 0 : action.amount;
    if (!fault && (job_.capacity == 0 || host.live_bytes + bytes <= job_.capacity)) {
      host.live_bytes += bytes;
      host.allocations[action.name].push_back(bytes);
      return Emit(p, action);
    }
    action.error = kOutOfMemory;
    action.flags &= ~kSegment;
    Emit(p, action);
    host.skipping = fault && plan_[*fault].fault.then == Reaction::kSkipStep;
    if (!host.skipping) Stop(p, {.code = 1});
  }

  uint64_t FileAt(TextId path) {
    uint64_t& file = names_[path];
    if (file == 0) file = ++files_;
    return file;
  }

  void UseFile(size_t p, Action action) {
    Host& host = hosts_[p];
    const bool needs_handle = action.act >= Act::kWrite && action.act <= Act::kClose;
    if (needs_handle && !host.files.contains(action.handle)) return;
    run_.file_order.emplace_back(p, host.next - 1);
    if (action.error != 0) return Emit(p, action);
    if (action.act == Act::kOpen) return Open(p, action);
    if (action.act == Act::kRename || action.act == Act::kLink)
      names_[action.target] = FileAt(action.name);
    if (action.act == Act::kRemove ||
        (action.act == Act::kRename && action.name != action.target)) {
      names_.erase(action.name);
    }
    if (action.act == Act::kWrite && action.amount > 0) {
      OpenFile& file = host.files[action.handle];
      if (const auto fault = std::exchange(file.holding_fault, std::nullopt)) {
        Action half = action;
        half.amount /= 2;
        action.amount -= half.amount;
        Emit(p, half);
        ActReader(p, *fault, action, file.file);
      }
    }
    if (action.act == Act::kClose) host.files.erase(action.handle);
    Emit(p, action);
  }

  void Open(size_t p, Action action) {
    action.file = FileAt(action.name);
    OpenFile& file = hosts_[p].files[action.handle] = {action.file};
    if (action.mode != OpenMode::kRead) {
      const char* path = job_.texts[action.name].c_str();
      file.holding_fault = Offer(p, {.type = Chance::kOpenForWriting, .path = path}, action);
    }
    if (!hosts_[p].ended) Emit(p, action);
  }

  // What another process on the tape reads, or else where the file being written ends up.
  TextId ReaderPath(size_t writer, const Fault& fault, TextId written) const {
    TextId final_path = written;
    TextId found = 0;
    const std::vector<Action>& own = job_.programs[writer].actions;
    for (size_t i = hosts_[writer].next; i < own.size(); ++i) {
      if (own[i].name != final_path) continue;
      if (own[i].act == Act::kOpen && own[i].mode != OpenMode::kRead) break;
      if (own[i].target == 0 || !own[i].IsFile() || own[i].error != 0) continue;
      final_path = own[i].target;
      break;
    }
    for (size_t p = 0; p < job_.programs.size(); ++p) {
      for (const Action& action : job_.programs[p].actions) {
        if (p == writer || action.act != Act::kOpen || action.mode != OpenMode::kRead) continue;
        if (!fault.Matches(job_.texts[action.name].c_str())) continue;
        if (action.name == written) return written;
        if (found == 0 || action.name == final_path) found = action.name;
      }
    }
    return found != 0 ? found : final_path;
  }

  void ActReader(size_t writer, size_t fault, const Action& write, uint64_t written) {
    const TextId path = ReaderPath(writer, plan_[fault].fault, write.name);
    run_.history.faults[fault].fired = true;
    Emit(writer, {.act = Act::kFault, .amount = fault});
    run_.firings[fault].reader_path = job_.texts[path];
    const size_t p = out_.programs.size();
    out_.programs.push_back({.name = "reader"});
    const uint64_t file = FileAt(path);
    for (const Act act : {Act::kOpen, Act::kRead, Act::kClose}) {
      Emit(p, {.act = act, .name = path, .handle = 1, .file = file});
    }
    out_.programs[p].end = {.code = file == written ? 1 : 0, .time = ++clock_};
  }

  // A worker finds mispaired calls by their data. Here they are found by their numbers.
  void CheckPairing() {
    std::vector<std::vector<uint32_t>> numbers(job_.ranks);
    for (Rank rank = 0; rank < job_.ranks; ++rank) numbers[rank] = NumberCalls(job_.programs[rank]);
    std::map<std::pair<int, size_t>, uint32_t> expected;
    for (const Devices::Call& call : devices_.calls()) {
      const Devices::Purpose purpose = devices_.channels()[call.channel].purpose;
      if (!call.done || purpose > Devices::Purpose::kMessages) continue;
      const uint32_t number = numbers[call.rank][hosts_[call.rank].sources[call.action]];
      if (expected.try_emplace({call.channel, call.slot}, number).first->second == number) continue;
      const Action& action = devices_.ActionOf(call);
      const Action report{.act = Act::kBadData,
                          .name = out_.texts.Add(Info(action.operation).name),
                          .site = action.site,
                          .start = action.start,
                          .end = action.start};
      out_.programs[call.rank].actions.push_back(report);
      return;
    }
  }

  const Job& job_;
  const Plan& plan_;
  ModelRun run_;
  Job& out_ = run_.history.job;
  Devices devices_;
  std::vector<Host> hosts_;
  std::deque<Tally> job_tallies_;
  std::map<std::pair<size_t, size_t>, Tally> own_tallies_;
  std::multiset<uint32_t> turns_;  // Of the actions still to come.
  std::map<TextId, uint64_t> names_;
  uint64_t files_ = 0;
  uint64_t clock_ = 0;
};

}  // namespace

ModelRun RunModel(const Job& job, const Plan& plan) { return Model(job, plan).Run(); }

}  // namespace ranktape
