#include "analysis/load/recorded.h"

#include <sys/wait.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "analysis/load/alignment.h"
#include "analysis/load/cutting.h"
#include "analysis/load/hosts/clocks.h"
#include "analysis/load/hosts/lost_hosts.h"
#include "analysis/load/hosts/one_run.h"
#include "analysis/load/hosts/shared_files.h"
#include "analysis/load/process_order.h"
#include "analysis/load/roster.h"
#include "analysis/load/tape_gaps.h"
#include "analysis/load/turns.h"
#include "base/files.h"
#include "tape/format/parts.h"
#include "tape/format/reader.h"
#include "tape/format/window.h"
#include "tape/job/sites.h"

namespace ranktape {
namespace {

// A launcher that ends a job signals all its ranks at once.
constexpr uint64_t kKillSpree = kSecond;
// Hosts end their ranks one after another, and their clocks are matched only so well. A job that is
// ended for standing still has done so for longer than this.
constexpr uint64_t kClockMargin = 250 * kMillisecond;

class Loader {
 public:
  // `is_live`: all parts have just been asked for their newest records.
  Loader(size_t parts, bool is_live) : has_parts_(parts > 1), is_live_(is_live) {}

  absl::Status Read(const std::string& folder, uint32_t number, const Reading& reading) {
    const auto start = [&](const Header& header) { StartPart(header, number); };
    const auto add = [&](const Chunk& chunk) { Add(chunk); };
    ASSIGN_OR_RETURN(const TapeInfo info, ReadTape(folder, start, add, reading));
    parts_.back().info = info;
    parts_.back().folder = folder;
    EndPart();
    return absl::OkStatus();
  }

  void StartPart(const Header& header, uint32_t number) {
    parts_.push_back({.number = number, .info = {.header = header}});
    context_.own_folder = header.own_folder;
    context_.is_replay = header.replay;
    gloo_runs_ = {};
  }

  void AddRestated(const Chunk& chunk) {
    Add(chunk);
    parts_.back().info.omitted += std::ranges::count(chunk.records, Kind::kOmitted, &Record::kind);
  }

  void EndPart() {
    PartLog& part = parts_.back();
    const Header& header = part.info.header;
    std::map<ProcessId, uint64_t> gone;
    // The folder of the rings is there only while the job runs, and on its host.
    uint64_t now = part.info.finished             ? kNever
                   : header.part.count > 0        ? part.newest
                   : IsFolder(header.ring_folder) ? began_
                                                  : kNever;
    for (const Record& record : part.supervisor) {
      if (record.kind == Kind::kGone) gone[record.object] = record.time;
      if (record.kind == Kind::kEnding) now = std::min(now, record.time);
    }
    for (auto& [id, builder] : builders_) {
      const uint64_t last = std::min(now, gone.contains(id) ? gone[id] : kNever);
      part.logs.push_back(std::move(builder).Finish(last == kNever ? 0 : last));
    }
    builders_.clear();
    omitted_ += part.info.omitted;
    finished_ = finished_ && part.info.finished;
  }

  absl::Status CheckParts() const {
    return has_parts_ ? CheckOneRun(parts_, context_, is_live_) : absl::OkStatus();
  }

  const std::vector<PartLog>& parts() const { return parts_; }
  void AddGap(Lack lack, std::string why) { gaps_.push_back({lack, std::move(why)}); }

  // Without an attempt, it takes the newest.
  absl::StatusOr<History> Finish(std::optional<size_t> attempt) {
    if (has_parts_) {
      AlignClocks(parts_);
      MatchFiles(parts_, context_.job.texts);
    }
    ListProcesses();
    MergeCommunicators();
    for (size_t i = 0; i < processes_.logs.size(); ++i)
      processes_.ends.push_back(EndOf(processes_.logs[i], parts_[processes_.parts[i]].info));
    const std::vector<Attempt> attempts = FindAttempts(processes_, context_);
    history_.attempts = attempts.size();
    history_.attempt = attempt.value_or(attempts.size() - 1);
    if (history_.attempt >= attempts.size()) {
      return BadInput(absl::StrCat("there is no attempt ", history_.attempt, ": the tape has ",
                                   attempts.size(), ", counted from 0"));
    }
    sources_ = AssignRanks(processes_, attempts[history_.attempt], context_, history_);
    history_.job.rendezvous = header().rendezvous;
    Describe();
    if (omitted_ > 0 && !AlignRanks(history_)) {
      history_.has_holes = true;
      AddGap(Lack::kUnrecorded,
             "the ranks are further apart than the history that is kept, so their calls cannot be "
             "paired");
    }
    EnterGaps(std::move(gaps_), history_);
    Cut();
    DropAbandonedMessages(history_.job);
    MarkReportedStalls(history_, Stalls());
    AssignTurns(history_.job);
    if (!history_.reenacted) OrderProcesses(processes_, history_.job);
    return std::move(history_);
  }

 private:
  const Header& header() const { return parts_[0].info.header; }

  void Add(const Chunk& chunk) {
    PartLog& part = parts_.back();
    if (!chunk.records.empty()) part.newest = std::max(part.newest, chunk.records.back().time);
    if (chunk.process != kSupervisor) {
      const std::optional<Chunk> renamed = has_parts_ ? gloo_runs_.Rename(chunk) : std::nullopt;
      builders_.try_emplace(chunk.process, ProcessInPart(part.number, chunk.process), context_)
          .first->second.Add(renamed ? *renamed : chunk);
      return;
    }
    for (const Definition& note : chunk.definitions) part.notes[note.id] = note.text;
    std::ranges::copy_if(chunk.records, std::back_inserter(part.supervisor),
                         [](const Record& record) { return record.kind != Kind::kNone; });
  }

  // A communicator that grew has one identity among its old members and another among the new.
  void MergeCommunicators() {
    for (const auto& [one, other] : context_.same_identities) {
      const auto kept = context_.communicator_ids.find(one);
      const auto merged = context_.communicator_ids.find(other);
      if (kept == context_.communicator_ids.end() || merged == context_.communicator_ids.end())
        continue;
      const int from = merged->second;
      const int to = kept->second;
      if (from == to || context_.communicators[from].size != context_.communicators[to].size)
        continue;
      for (auto& [identity, index] : context_.communicator_ids) index = index == from ? to : index;
      for (ProcessLog& log : processes_.logs) {
        for (ProcessLog::Membership& membership : log.memberships) {
          if (membership.communicator == from) membership.communicator = to;
        }
        log.entries.Filter(0, [&](Action& action) {
          if (action.HasGroup() && action.group == from) action.group = to;
          return true;
        });
      }
      context_.communicators[to].joined.merge(context_.communicators[from].joined);
    }
  }

  std::map<ProcessId, End> Stalls() {
    std::map<ProcessId, End> stalls;
    Texts& texts = history_.job.texts;
    for (PartLog& part : parts_) {
      for (const Record& record : part.supervisor) {
        if (record.kind != Kind::kStalled) continue;
        const std::string& frames = part.notes[record.text];
        stalls[ProcessInPart(part.number, record.object)] = {
            .how = End::How::kBusy,
            .site = texts.Add(SiteOf(absl::StrSplit(frames, '\n', absl::SkipEmpty()),
                                     part.info.header.own_folder)),
            .stack = texts.Add(frames),
            .time = record.time};
      }
    }
    return stalls;
  }

  // The process that had this pid at that time.
  int Find(int part, uint64_t pid, uint64_t time) const {
    int found = -1;
    const auto [first, last] = by_pid_.equal_range({part, static_cast<int>(pid)});
    for (auto it = first; it != last; ++it) {
      if (processes_.logs[it->second].start <= time) found = it->second;
    }
    return found;
  }

  void ListProcesses() {
    std::vector<std::pair<ProcessLog*, int>> order;
    for (int part = 0; part < std::ssize(parts_); ++part) {
      for (ProcessLog& log : parts_[part].logs) order.emplace_back(&log, part);
    }
    std::stable_sort(order.begin(), order.end(),
                     [](const auto& a, const auto& b) { return a.first->start < b.first->start; });
    std::map<std::string, int> hosts;
    for (const auto& [log, part] : order) {
      processes_.parents.push_back(Find(part, log->parent_pid, log->start));
      processes_.parts.push_back(part);
      processes_.hosts.push_back(
          hosts.try_emplace(parts_[part].info.header.host, hosts.size()).first->second);
      by_pid_.emplace(std::pair(part, PidOf(log->id)), processes_.logs.size());
      processes_.logs.push_back(std::move(*log));
    }
    for (size_t i = 0; i < processes_.logs.size(); ++i) {
      for (const Record& record : processes_.logs[i].about_others)
        NoteEnd(processes_.parts[i], record);
    }
    endings_.assign(parts_.size(), kNever);
    for (int part = 0; part < std::ssize(parts_); ++part) {
      parts_[part].logs.clear();
      for (const Record& record : parts_[part].supervisor) TakeNote(part, record);
    }
  }

  void NoteEnd(int part, const Record& record) {
    const int process = Find(part, PidOf(record.object), record.time);
    if (process < 0) return;
    ProcessLog& log = processes_.logs[process];
    if (record.kind == Kind::kReaped && !log.reaped) log.reaped = record;
    if (record.kind == Kind::kGone) log.gone = record.time;
  }

  void TakeNote(int part, const Record& record) {
    NoteEnd(part, record);
    const std::string& text = parts_[part].notes[record.text];
    if (record.kind == Kind::kEnding) NoteEnding(part, record);
    if (record.kind == Kind::kFault) context_.fired.insert(record.number);
    if (record.kind == Kind::kUnsupported && std::ranges::count(history_.unsupported, text) == 0)
      history_.unsupported.push_back(text);
    if (record.kind == Kind::kNotice)
      ((record.flags & kGap) != 0 ? context_.gaps : context_.notices).insert(text);
    if (record.kind != Kind::kLaunched) return;
    const std::pair pid(part, static_cast<int>(record.object));
    if (by_pid_.contains(pid)) {
      processes_.commands.insert(by_pid_.lower_bound(pid)->second);
    } else if (parts_[part].info.omitted == 0 && !std::exchange(lacks_command_, true)) {
      AddGap(Lack::kUnrecorded,
             "the command could not be recorded: it is linked statically, or is set-user-ID");
    }
  }

  void NoteEnding(int part, Record ending) {
    endings_[part] = std::min(endings_[part], ending.time);
    // One part's leftovers say nothing of the others.
    if (has_parts_ && ending.result == static_cast<int>(Ending::kLeftovers)) return;
    if (has_parts_ && ending.result != static_cast<int>(Ending::kInterrupted))
      ending.time -= std::min(ending.time, kClockMargin);
    if (!ending_ || ending.time < ending_->time) ending_ = ending;
  }

  End EndOf(const ProcessLog& log, const TapeInfo& info) const {
    if (log.parked) return *log.parked;
    const bool is_gone = log.reaped || log.gone != 0;
    if (!is_gone && !info.finished && !ending_) return {.how = End::How::kRunning};
    End end{.how = End::How::kKilled,
            .time = std::min({log.exit ? log.exit->time : kNever, log.gone != 0 ? log.gone : kNever,
                              log.reaped ? log.reaped->time : kNever})};
    if (log.reaped && WIFSIGNALED(log.reaped->result)) {
      end.code = WTERMSIG(log.reaped->result);
    } else if (log.reaped || log.exit) {
      end.how = End::How::kExited;
      end.code = log.reaped ? WEXITSTATUS(log.reaped->result) : log.exit->code;
      if (log.exit) std::tie(end.site, end.stack) = std::tie(log.exit->site, log.exit->stack);
    } else if (!is_gone) {
      end.how = End::How::kCut;
    }
    // An injected kill is where the process stopped, whatever its other threads recorded later.
    if (log.killed && (end.how == End::How::kKilled || log.killed->IsFault(FaultKind::kExit))) {
      end.site = log.killed->site;
      end.stack = log.killed->stack;
    }
    if (!log.exception || (end.how == End::How::kExited && end.code == 0)) return end;
    // The exception is what ended it, whatever then became of its teardown. A replay names the
    // site of a death in the same way, with no message.
    End failure = *log.exception;
    if (end.how == End::How::kExited || (end.how == End::How::kKilled && info.header.replay)) {
      failure.how = end.how;
      failure.code = end.code;
    }
    return failure;
  }

  void Describe() {
    const Header& header = parts_[0].info.header;
    bool used_device = header.replay;
    uint64_t lost = 0;
    for (const ProcessLog& log : processes_.logs) {
      used_device = used_device || log.used_device;
      lost += log.lost;
    }
    history_.engine = !used_device ? "cpu" : header.simulated ? "sim" : "gpu";
    history_.reenacted = header.replay;
    history_.is_running = !finished_ && !ending_;
    for (size_t i = 0; i < header.faults.size(); ++i) {
      history_.faults.push_back({header.faults[i], context_.fired.contains(i)});
    }
    history_.notices.insert(history_.notices.end(), context_.notices.begin(),
                            context_.notices.end());
    if (history_.job.ranks == 0 && !is_live_ && !header.replay)
      history_.notices.emplace_back("no rank was seen, so only files and exits were judged");
    history_.has_holes = lost > 0;
    ListGaps(lost);
  }

  void ListGaps(uint64_t lost_records) {
    const std::vector<int> of_ranks(sources_.begin(), sources_.begin() + history_.job.ranks);
    std::ranges::move(GapsInRanks(parts_, processes_, of_ranks), std::back_inserter(gaps_));
    for (const std::string& why : context_.gaps) AddGap(Lack::kUnrecorded, why);
    if (lost_records > 0)
      AddGap(Lack::kUnrecorded,
             absl::StrCat(lost_records, " records were dropped while recording"));
    if (!is_live_) {
      std::ranges::move(GapsInFiles(parts_, PartsOfRanks()), std::back_inserter(gaps_));
    } else if (!finished_) {
      AddGap(Lack::kEnd, kUnfinishedTape);
    }
  }

  // -1 for a rank that is not on the tape.
  std::vector<int> PartsOfRanks() const {
    std::vector<int> parts(history_.job.ranks, -1);
    for (Rank rank = 0; rank < history_.job.ranks; ++rank) {
      if (sources_[rank] >= 0) parts[rank] = processes_.parts[sources_[rank]];
    }
    return parts;
  }

  // For each rank, when another process first signalled it, if it did not end well after that.
  std::vector<uint64_t> SignalTimes() const {
    const Job& job = history_.job;
    // The ranks that kill() reaches, by part and argument. Process groups are taken to be trees.
    std::multimap<std::pair<int, int>, Rank> reached;
    for (Rank rank = 0; rank < job.ranks; ++rank) {
      if (sources_[rank] < 0) continue;
      const int part = processes_.parts[sources_[rank]];
      reached.emplace(std::pair(part, 0), rank);
      reached.emplace(std::pair(part, PidOf(processes_.logs[sources_[rank]].id)), rank);
      for (int up = sources_[rank]; up >= 0; up = processes_.parents[up])
        reached.emplace(std::pair(part, -std::max(PidOf(processes_.logs[up].id), 0)), rank);
    }
    std::vector<uint64_t> times(job.ranks, kNever);
    const auto note = [&](const Record& record, int part, int sender) {
      if (record.kind != Kind::kSignalled) return;
      // The supervisor signals whole trees.
      const int target = record.peer == -1               ? 0
                         : sender < 0 && record.peer > 0 ? -record.peer
                                                         : record.peer;
      for (auto [it, last] = reached.equal_range({part, target}); it != last; ++it) {
        const int process = sources_[it->second];
        const End& end = job.programs[it->second].end;
        if (process == sender || end.how == End::How::kRunning) continue;
        if (end.time < record.time || processes_.logs[process].start > record.time) continue;
        times[it->second] = std::min(times[it->second], record.time);
      }
    };
    for (size_t i = 0; i < processes_.logs.size(); ++i) {
      for (const Record& record : processes_.logs[i].about_others)
        note(record, processes_.parts[i], static_cast<int>(i));
    }
    for (int part = 0; part < std::ssize(parts_); ++part) {
      for (const Record& record : parts_[part].supervisor) note(record, part, -1);
    }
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
    for (size_t p = 0; p < job.programs.size(); ++p) {
      const uint64_t time =
          std::min(ending_ ? ending_->time : kNever,
                   sources_[p] < 0 ? kNever : endings_[processes_.parts[sources_[p]]]);
      if (time != kNever) CutAt(job.programs[p], time);
    }
    const uint64_t lost = has_parts_ && !is_live_ ? FirstLoss(parts_) : kNever;
    CutWhatFollowsLoss(history_, lost);
    if (history_.has_holes) return;
    for (Program& program : job.programs) {
      // What a process does while it unwinds is no part of its program.
      if (program.end.message == 0) continue;
      const uint64_t time = program.end.time;
      program.actions.Filter(program.actions.SettledBefore(time),
                             [&](const Action& action) { return action.start <= time; });
    }
    if (ending_ && ending_->result == static_cast<int>(Ending::kHang)) MarkRanksOfStuckThreads(job);
    CutWhereRanksGaveUp(history_);
    if (history_.gave_up) return;
    const uint64_t killed = CutKilledRanks();
    const bool lacks_part = parts_.size() < header().part.count;
    if (lacks_part) CutRemoteErrors(history_);
    CutRanksThatLostAPeer(history_, lacks_part);
    CutSiblingsOfFailedRanks(history_);
    const uint64_t stopped = std::min(killed, ending_ ? ending_->time : kNever);
    if (stopped != kNever && !history_.ended_by_launcher && !history_.peers_failed &&
        !history_.reenacted && lost >= stopped) {
      MarkStalls(history_, stopped);
    }
  }

  const bool has_parts_;
  const bool is_live_;
  uint64_t began_ = Now();
  TapeContext context_;
  std::vector<PartLog> parts_;
  std::map<ProcessId, ProcessLogBuilder> builders_;  // Of the part that is being read.
  GlooRuns gloo_runs_;
  uint64_t omitted_ = 0;
  std::vector<Gap> gaps_;
  bool finished_ = true;
  bool lacks_command_ = false;
  std::optional<Record> ending_;   // Of the whole job.
  std::vector<uint64_t> endings_;  // By part.
  Processes processes_;
  std::multimap<std::pair<int, int>, int> by_pid_;  // By part too.
  std::vector<int> sources_;
  History history_;
};

// `readings` has one for each part.
absl::StatusOr<History> LoadParts(const TapeParts& parts, const std::vector<Reading>& readings,
                                  const Selection& selection) {
  Loader loader(parts.found.size(), /*is_live=*/false);
  for (uint32_t i = 0; i < readings.size(); ++i)
    RETURN_IF_ERROR(loader.Read(parts.found[i].folder, i, readings[i]));
  // A tape of one file has nothing to go on with after its damage.
  if (const TapeInfo& only = loader.parts()[0].info;
      readings.size() == 1 && only.ends_in_damage && only.last_file == 1 &&
      readings[0].last_file == UINT64_MAX && only.flaws.size() == 1)
    return BadInput(only.flaws[0]);
  RETURN_IF_ERROR(loader.CheckParts());
  for (const std::string& why : parts.unreadable)
    loader.AddGap(Lack::kBrokenFile, "a part cannot be read: " + why);
  ASSIGN_OR_RETURN(History history, loader.Finish(selection.attempt.value_or(0)));
  if (history.attempts > 1) {
    history.notices.push_back(absl::StrCat("the ranks were started ", history.attempts,
                                           " times; this is attempt ", history.attempt,
                                           ", and --attempt selects another"));
  }
  return history;
}

std::vector<Reading> ReadingsOf(const TapeParts& parts, const Selection& selection,
                                bool expects_damage) {
  const size_t count = parts.found.size();
  return {count,
          Reading{.max_records = selection.max_records / count, .expects_damage = expects_damage}};
}

}  // namespace

absl::StatusOr<History> LoadRecorded(const std::string& folder, const Selection& selection) {
  const absl::StatusOr<TapeParts> parts = FindParts(folder);
  if (absl::IsDataLoss(parts.status())) {
    History nothing{.engine = "cpu"};
    nothing.job.SetRanks(0);
    EnterGaps({{Lack::kBrokenFile, "the tape was cut off: " + MessageOf(parts.status())}}, nothing);
    return nothing;
  }
  RETURN_IF_ERROR(parts.status());
  // Damage is rare, and looking for it first takes another pass.
  absl::StatusOr<History> history =
      LoadParts(*parts, ReadingsOf(*parts, selection, false), selection);
  if (history.ok()) return history;
  return LoadParts(*parts, ReadingsOf(*parts, selection, true), selection);
}

absl::StatusOr<History> LoadBeforeBreak(const std::string& folder, const Selection& selection) {
  ASSIGN_OR_RETURN(const TapeParts parts, FindParts(folder));
  std::vector<Reading> readings = ReadingsOf(parts, selection, true);
  bool is_broken = false;
  for (size_t i = 0; i < readings.size(); ++i) {
    ASSIGN_OR_RETURN(const TapeInfo info, SurveyTape(parts.found[i].folder, readings[i]));
    if (info.start != TapeInfo::Start::kBroken) continue;
    readings[i].last_file = info.first_file - 1;
    is_broken = true;
  }
  if (!is_broken) return CannotRun(folder + " has no file before a break");
  return LoadParts(parts, readings, selection);
}

History LoadWindow(const Header& header, const Window& window) {
  Loader loader(1, /*is_live=*/true);
  loader.StartPart(header, 0);
  window.Restate([&](const Chunk& chunk) { loader.AddRestated(chunk); });
  loader.EndPart();
  return *loader.Finish(std::nullopt);
}

absl::StatusOr<History> LoadWindows(std::vector<PartSoFar> parts) {
  if (parts.empty()) return CannotRun("there is no part");
  Loader loader(parts.size(), /*is_live=*/true);
  for (PartSoFar& part : parts) {
    if (!part.folder.empty()) {
      RETURN_IF_ERROR(loader.Read(part.folder, part.header.part.index, {.max_records = 0}));
      continue;
    }
    loader.StartPart(part.header, part.header.part.index);
    for (const Chunk& chunk : std::exchange(part.window, {})) loader.AddRestated(chunk);
    loader.EndPart();
  }
  RETURN_IF_ERROR(loader.CheckParts());
  return loader.Finish(std::nullopt);
}

}  // namespace ranktape
