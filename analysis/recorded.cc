#include "analysis/recorded.h"

#include <sys/wait.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "analysis/cutting.h"
#include "analysis/roster.h"
#include "tape/reader.h"

namespace ranktape {
namespace {

// A launcher that ends a job signals all its ranks at once.
constexpr uint64_t kKillSpree = kSecond;

class Loader {
 public:
  absl::StatusOr<History> Load(const std::string& folder, uint64_t since) {
    const auto start = [&](const Header& header) { context_.own_folder = header.own_folder; };
    ASSIGN_OR_RETURN(info_, ReadTape(folder, start, [&](const Chunk& chunk) { Add(chunk); }));
    ListProcesses(since);
    for (const ProcessLog& log : processes_.logs) processes_.ends.push_back(EndOf(log));
    sources_ = AssignRanks(processes_, context_, history_);
    history_.job.rendezvous = info_.header.rendezvous;
    Describe();
    Cut();
    AssignTurns();
    return std::move(history_);
  }

 private:
  void Add(const Chunk& chunk) {
    if (chunk.process != kSupervisor) {
      builders_.try_emplace(chunk.process, chunk.process, context_).first->second.Add(chunk);
      return;
    }
    // The supervisor defines a text only for these.
    for (const Definition& call : chunk.definitions) history_.unsupported.push_back(call.text);
    supervisor_.insert(supervisor_.end(), chunk.records.begin(), chunk.records.end());
  }

  // The process that had this pid at that time.
  int Find(uint64_t pid, uint64_t time) const {
    int found = -1;
    const auto [first, last] = by_pid_.equal_range(static_cast<int>(pid));
    for (auto it = first; it != last; ++it) {
      if (processes_.logs[it->second].start <= time) found = it->second;
    }
    return found;
  }

  void ListProcesses(uint64_t since) {
    std::vector<ProcessLog>& logs = processes_.logs;
    for (auto& [id, builder] : builders_) logs.push_back(std::move(builder).Finish());
    builders_.clear();
    std::erase_if(logs, [&](const ProcessLog& log) { return log.start < since; });
    std::stable_sort(logs.begin(), logs.end(),
                     [](const auto& a, const auto& b) { return a.start < b.start; });
    for (size_t i = 0; i < logs.size(); ++i) {
      processes_.parents.push_back(Find(logs[i].parent_pid, logs[i].start));
      by_pid_.emplace(PidOf(logs[i].id), i);
    }
    const auto note_end = [&](const Record& record) {
      const int process = Find(PidOf(record.object), record.time);
      if (process < 0) return;
      if (record.kind == Kind::kReaped && !logs[process].reaped) logs[process].reaped = record;
      if (record.kind == Kind::kGone) logs[process].gone = record.time;
    };
    for (const ProcessLog& log : logs) {
      std::for_each(log.about_others.begin(), log.about_others.end(), note_end);
    }
    for (const Record& record : supervisor_) {
      note_end(record);
      if (record.kind == Kind::kEnding && !ending_) ending_ = record;
      if (record.kind == Kind::kFault) context_.fired.insert(record.number);
      if (record.kind != Kind::kLaunched) continue;
      const auto command = by_pid_.find(static_cast<int>(record.object));
      if (command != by_pid_.end()) processes_.command = command->second;
      if (command == by_pid_.end()) {
        history_.gaps.emplace_back(
            "the command could not be recorded: it is linked statically, or is set-user-ID");
      }
    }
  }

  End EndOf(const ProcessLog& log) const {
    if (log.parked) return *log.parked;
    const bool is_gone = log.reaped || log.gone != 0;
    if (!is_gone && !info_.finished && !ending_) return {.how = End::How::kRunning};
    End end{.how = End::How::kKilled,
            .time = std::min({log.exit ? log.exit->time : kNever, log.gone != 0 ? log.gone : kNever,
                              log.reaped ? log.reaped->time : kNever})};
    if (log.reaped && WIFSIGNALED(log.reaped->result)) {
      end.code = WTERMSIG(log.reaped->result);
    } else if (log.reaped || log.exit) {
      end.how = End::How::kExited;
      end.code = log.reaped ? WEXITSTATUS(log.reaped->result) : log.exit->result & 0xff;
    } else if (!is_gone) {
      end.how = End::How::kCut;
    }
    // An injected kill is where the process stopped, whatever its other threads recorded later.
    if (end.how == End::How::kKilled && log.killed) {
      end.site = log.killed->site;
      end.stack = log.killed->stack;
    }
    if (!log.exception || (end.how == End::How::kExited && end.code == 0)) return end;
    // The exception is what ended it, whatever then became of its teardown. A replay names the
    // site of a death in the same way, with no message.
    End failure = *log.exception;
    if (end.how == End::How::kExited || (end.how == End::How::kKilled && info_.header.replay)) {
      failure.how = end.how;
      failure.code = end.code;
    }
    return failure;
  }

  void Describe() {
    const Header& header = info_.header;
    bool used_device = header.replay;
    uint64_t lost = 0;
    for (const ProcessLog& log : processes_.logs) {
      used_device = used_device || log.used_device;
      lost += log.lost;
    }
    history_.engine = !used_device ? "cpu" : header.simulated ? "sim" : "gpu";
    history_.reenacted = header.replay;
    for (size_t i = 0; i < header.faults.size(); ++i) {
      history_.faults.push_back({header.faults[i], context_.fired.contains(i)});
    }
    history_.notices.insert(history_.notices.end(), context_.notices.begin(),
                            context_.notices.end());
    history_.gaps.insert(history_.gaps.end(), context_.gaps.begin(), context_.gaps.end());
    history_.has_holes = lost > 0;
    if (lost > 0)
      history_.gaps.push_back(absl::StrCat(lost, " records were dropped while recording"));
    if (!info_.finished)
      history_.gaps.emplace_back("the tape was cut off, or its job is still running");
  }

  // Whether kill(target) by `sender` reaches the process. Process groups are taken to be trees.
  bool Reaches(int target, int process, bool is_supervisor) const {
    if (target == 0 || target == -1) return true;
    for (int up = process; up >= 0; up = processes_.parents[up]) {
      if (PidOf(processes_.logs[up].id) == std::abs(target)) return true;
      if (target > 0 && !is_supervisor) break;
    }
    return false;
  }

  // For each rank, when another process first signalled it, if it did not end well after that.
  std::vector<uint64_t> SignalTimes() const {
    const Job& job = history_.job;
    std::vector<uint64_t> times(job.ranks, kNever);
    const auto note = [&](const Record& record, int sender) {
      if (record.kind != Kind::kSignalled) return;
      for (Rank rank = 0; rank < job.ranks; ++rank) {
        const int process = sources_[rank];
        const End& end = job.programs[rank].end;
        if (process < 0 || process == sender || end.how == End::How::kRunning) continue;
        if (end.time < record.time || processes_.logs[process].start > record.time) continue;
        if (Reaches(record.peer, process, sender < 0))
          times[rank] = std::min(times[rank], record.time);
      }
    };
    for (size_t i = 0; i < processes_.logs.size(); ++i) {
      for (const Record& record : processes_.logs[i].about_others)
        note(record, static_cast<int>(i));
    }
    for (const Record& record : supervisor_) note(record, -1);
    return times;
  }

  // Ranks that were killed because another had failed, or all together, did not fail themselves.
  // Returns when that began.
  uint64_t CutKilledRanks() {
    Job& job = history_.job;
    const std::vector<uint64_t> times = SignalTimes();
    uint64_t first = kNever;
    for (Rank rank = 0; rank < job.ranks; ++rank) {
      if (job.programs[rank].end.Failed()) first = std::min(first, times[rank]);
    }
    if (first == kNever) return kNever;
    uint64_t first_failure = kNever;
    bool all_at_once = true;
    for (Rank rank = 0; rank < job.ranks; ++rank) {
      const End& end = job.programs[rank].end;
      if (end.Failed()) first_failure = std::min(first_failure, end.time);
      if (sources_[rank] >= 0 && end.time >= first && times[rank] > first + kKillSpree)
        all_at_once = false;
    }
    // A rank that is killed alone, out of the blue, has died. Later kills follow from that.
    const bool follows_failure = first_failure < first;
    uint64_t began = kNever;
    for (Rank rank = 0; rank < job.ranks; ++rank) {
      if (times[rank] == kNever || !(all_at_once || first_failure < times[rank])) continue;
      CutAt(job.programs[rank], times[rank]);
      began = std::min(began, times[rank]);
    }
    history_.ended_by_launcher = began != kNever && (follows_failure || !all_at_once);
    return began;
  }

  void Cut() {
    Job& job = history_.job;
    if (ending_) {
      for (Program& program : job.programs) CutAt(program, ending_->time);
    }
    if (history_.has_holes) return;
    for (Program& program : job.programs) {
      // What a process does while it unwinds is no part of its program.
      if (program.end.message == 0) continue;
      std::erase_if(program.actions,
                    [&](const Action& action) { return action.start > program.end.time; });
    }
    if (ending_ && ending_->result == static_cast<int>(Ending::kHang)) MarkRanksOfStuckThreads(job);
    CutWhereRanksGaveUp(history_);
    if (history_.gave_up) return;
    const uint64_t killed = CutKilledRanks();
    CutSiblingsOfFailedRanks(history_);
    const uint64_t stopped = std::min(killed, ending_ ? ending_->time : kNever);
    if (stopped != kNever && !history_.ended_by_launcher && !history_.reenacted) {
      MarkStalls(history_, stopped);
    }
  }

  // Keeps the order in which programs used a file that they share, for a replay to follow.
  void AssignTurns() {
    constexpr size_t kShared = SIZE_MAX;
    std::map<TextId, size_t> users;
    std::set<TextId> changed;
    std::vector<Program>& programs = history_.job.programs;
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
        if (!action.IsFile() || !(is_contested(action.name) || is_contested(action.target)))
          continue;
        time = std::max(time, action.IsOpen() ? action.start : action.end);
        contested.emplace_back(time, &action);
      }
    }
    std::stable_sort(contested.begin(), contested.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    for (size_t i = 0; i < contested.size(); ++i) contested[i].second->turn = i + 1;
  }

  TapeInfo info_;
  TapeContext context_;
  std::map<ProcessId, ProcessLogBuilder> builders_;
  std::vector<Record> supervisor_;
  std::optional<Record> ending_;
  Processes processes_;
  std::multimap<int, int> by_pid_;
  std::vector<int> sources_;
  History history_;
};

}  // namespace

absl::StatusOr<History> LoadRecorded(const std::string& folder, uint64_t since) {
  return Loader().Load(folder, since);
}

}  // namespace ranktape
