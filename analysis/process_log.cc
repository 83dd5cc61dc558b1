#include "analysis/process_log.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "analysis/sites.h"

namespace ranktape {
namespace {

constexpr uint64_t kLegacyStream = 1;
constexpr uint64_t kPerThreadStream = 2;

}  // namespace

std::string ProcessLogBuilder::Names::Of(uint64_t handle) {
  const auto [entry, is_new] = numbers.try_emplace(handle);
  if (is_new) entry->second = unused.empty() ? ++count : unused.extract(unused.begin()).value();
  return prefix + std::to_string(entry->second);
}

void ProcessLogBuilder::Names::Forget(uint64_t handle) {
  if (const auto entry = numbers.extract(handle)) unused.insert(entry.mapped());
}

void ProcessLogBuilder::Add(const Chunk& chunk) {
  log_.lost = std::max(log_.lost, chunk.lost);
  for (const Definition& definition : chunk.definitions) {
    if (definition.id != 0) definitions_.try_emplace(definition.id, definition);
  }
  for (const Record& record : chunk.records) Add(record);
}

ProcessLogBuilder::Place ProcessLogBuilder::PlaceOf(uint32_t stack) {
  const auto [entry, is_new] = places_.try_emplace(stack);
  if (is_new) {
    std::vector<std::string> frames;
    for (const uint32_t frame : definitions_[stack].stack) frames.push_back(Text(frame));
    const std::string text = absl::StrJoin(frames, "\n");
    entry->second = {Intern(SiteOf(absl::StrSplit(text, '\n'), context_.own_folder)), Intern(text)};
  }
  return entry->second;
}

ProcessLog::Entry ProcessLogBuilder::Make(Act act, const Record& record) {
  const Place place = PlaceOf(record.stack);
  return {.action = {.act = act,
                     .flags = record.flags,
                     .site = place.site,
                     .stack = place.stack,
                     .thread = record.thread,
                     .start = record.time,
                     .end = record.time},
          .device = record.device};
}

void ProcessLogBuilder::PushOpen(ProcessLog::Entry entry, const Record& record) {
  entry.action.end = kNever;
  opened_[record.sequence] = {record.kind, log_.entries.size(), log_.entries.size() + 1,
                              record.object};
  Push(entry);
}

void ProcessLogBuilder::Add(const Record& record) {
  if (log_.start == 0) log_.start = record.time;
  const Kind kind = record.kind;
  if (kind == Kind::kReturned) return Returned(record);
  if (kind <= Kind::kParked) return AddLifecycle(record);
  if (kind <= Kind::kCall) return AddCommunication(record);
  if (kind <= Kind::kQuery) return AddStreamWork(record);
  if (kind <= Kind::kCapacity) return AddMemory(record);
  if (kind == Kind::kOmitted) return AddOmitted(record);
  if ((kind >= Kind::kOpen && kind <= Kind::kRemove) || kind == Kind::kLink) return AddFile(record);
  AddRemark(record);
}

void ProcessLogBuilder::AddRemark(const Record& record) {
  ProcessLog::Entry entry = Make(Act::kStep, record);
  Action& action = entry.action;
  action.name = Intern(Text(record.text).empty() ? "?" : Text(record.text));
  switch (record.kind) {
    case Kind::kStep:
      action.name = 0;
      log_.stepped = true;
      break;
    case Kind::kError:
    case Kind::kBadData:
      // The wait that failed says it all.
      if (action.Has(kOnHost)) return;
      action.act = record.kind == Kind::kError ? Act::kError : Act::kBadData;
      action.error = record.result;
      break;
    case Kind::kException:
      action.act = Act::kThreadDied;
      break;
    case Kind::kState:
      action.act = Act::kState;
      action.target = Intern(Text(record.number).empty() ? "?" : Text(record.number));
      action.amount = record.peer & 1;
      break;
    case Kind::kOther:
      action.act = Act::kOther;
      return PushOpen(entry, record);
    case Kind::kFault:
      action.act = Act::kFault;
      action.amount = record.number;
      context_.fired.insert(record.number);
      if (action.Has(kKills)) log_.killed = action;
      break;
    case Kind::kNotice:
      (action.Has(kGap) ? context_.gaps : context_.notices).insert(Text(record.text));
      return;
    case Kind::kLibrary:
      // A later record has the finer version.
      std::erase_if(log_.libraries,
                    [&](const Library& known) { return known.path == Text(record.text); });
      log_.libraries.push_back({Text(record.text), Text(record.number), record.result == 0});
      return;
    case Kind::kSameGroup:
      context_.same_identities.emplace_back(record.object, record.amount);
      return;
    default:
      return;
  }
  Push(entry);
}

void ProcessLogBuilder::AddLifecycle(const Record& record) {
  switch (record.kind) {
    case Kind::kStart:
      if (log_.parent_pid == 0) log_.parent_pid = static_cast<int>(record.object);
      log_.program = Text(record.text);
      if (record.peer >= 0 && record.peer < kMaxRanks && record.amount <= kMaxRanks) {
        log_.launcher_rank = record.peer;
        log_.restarts = record.number;
        log_.launcher_world = static_cast<int>(record.amount);
      }
      return;
    case Kind::kRank:
      if (record.peer < kNoRank || record.peer >= kMaxRanks || record.amount > kMaxRanks) return;
      log_.declared = record;
      if (record.text != 0) log_.program = Text(record.text);
      return;
    case Kind::kException: {
      if ((record.flags & kThread) != 0) return AddRemark(record);
      const Place place = PlaceOf(record.stack);
      log_.exception = End{.code = 1,
                           .message = Intern(Text(record.text)),
                           .site = place.site,
                           .stack = place.stack,
                           .time = record.time};
      return;
    }
    case Kind::kExit:
      log_.exit = End{.code = record.result & 0xff,
                      .site = PlaceOf(record.stack).site,
                      .stack = PlaceOf(record.stack).stack,
                      .time = record.time};
      return;
    case Kind::kParked:
      log_.parked = End{.how = (record.flags & kWasBusy) != 0 ? End::How::kBusy : End::How::kCut,
                        .site = PlaceOf(record.stack).site,
                        .time = record.time};
      return;
    case Kind::kReaped:
    case Kind::kSignalled:
      log_.about_others.push_back(record);
      return;
    default:
      return;
  }
}

void ProcessLogBuilder::Returned(const Record& record) {
  const auto node = opened_.extract(record.object);
  if (!node) return;
  const Opened& opened = node.mapped();
  if (opened.first < opened.end && log_.entries[opened.first].action.Has(kOnHost)) {
    return ReturnedFromGloo(opened, record);
  }
  const bool is_unproven = opened.kind <= Kind::kCall && record.result == kNcclInProgress;
  const bool failed = record.result != 0 && !is_unproven;
  for (size_t i = opened.first; i < opened.end; ++i) {
    ProcessLog::Entry& entry = log_.entries[i];
    if (entry.action.IsOpen()) entry.action.end = record.time;
    if (is_unproven) entry.action.flags |= kMay;
    // A call that failed did nothing. The `error` record after it stands in its place.
    entry.dropped = failed || entry.action.Has(kKeeps) || opened.kind == Kind::kOther ||
                    (opened.kind == Kind::kSync && entry.action.Has(kMay));
    if (opened.kind == Kind::kSync) KeepAsEvidenceIfOvertaken(i);
    if (opened.kind != Kind::kAlloc) continue;
    if (record.result == kOutOfMemory) {
      entry.dropped = false;
      entry.action.error = kOutOfMemory;
    } else if (!failed) {
      entry.action.name = Intern(block_names_.Of(record.amount));
      allocations_[record.amount * 2] = entry;
    }
  }
}

// Another thread's calls may be what released a wait. In a replay's one thread they would be stuck
// behind it.
void ProcessLogBuilder::KeepAsEvidenceIfOvertaken(size_t wait) {
  ProcessLog::Entry& entry = log_.entries[wait];
  const auto is_call = [&](const ProcessLog::Entry& later) {
    return later.action.act == Act::kCall && later.device == entry.device;
  };
  if (std::any_of(log_.entries.begin() + wait + 1, log_.entries.end(), is_call)) {
    entry.action.act = Act::kSeen;
  }
}

void ProcessLogBuilder::OnStream(ProcessLog::Entry& entry, uint64_t handle) {
  if (handle <= kLegacyStream) return;
  if (handle == kPerThreadStream) {
    handle = uint64_t{entry.action.thread} << 32 | static_cast<uint16_t>(entry.device) << 4 | 3;
    streams_.try_emplace(handle, Stream{entry.device, true});
  }
  Stream& stream = streams_.try_emplace(handle, Stream{entry.device}).first->second;
  entry.device = stream.device;
  entry.action.stream = Intern(stream_names_.Of(handle));
  if (!std::exchange(stream.undeclared, false)) return;
  Push({.action = {.act = Act::kStream,
                   .flags = kBlocking,
                   .stream = entry.action.stream,
                   .thread = entry.action.thread,
                   .start = entry.action.start,
                   .end = entry.action.start},
        .device = stream.device});
}

ProcessLog::Entry ProcessLogBuilder::MakeWait(Act act, const Record& record) {
  ProcessLog::Entry entry = Make(act, record);
  if (entry.action.Has(kEvent)) {
    entry.action.name = Intern(event_names_.Of(record.object));
    entry.device = event_devices_.try_emplace(record.object, record.device).first->second;
  } else if (!entry.action.Has(kDevice)) {
    OnStream(entry, record.stream);
  }
  return entry;
}

void ProcessLogBuilder::AddStreamWork(const Record& record) {
  if ((record.flags & kOnHost) != 0) return AddHostWait(record);
  log_.used_device = true;
  if (record.kind == Kind::kQuery) return AddQuery(record);
  if (record.kind == Kind::kSync) return PushOpen(MakeWait(Act::kSync, record), record);
  if (record.kind == Kind::kStreamCreate) {
    stream_names_.numbers.erase(record.stream);
    streams_[record.stream] = {record.device, (record.flags & kBlocking) != 0};
    return;
  }
  const bool records = record.kind == Kind::kEventRecord;
  ProcessLog::Entry entry = Make(records ? Act::kEventRecord : Act::kEventWait, record);
  entry.action.name = Intern(event_names_.Of(record.object));
  OnStream(entry, record.stream);
  if (records) event_devices_[record.object] = entry.device;
  Push(entry);
}

void ProcessLogBuilder::AddQuery(const Record& record) {
  if (record.result == 0) {
    polls_.erase(record.thread);
    return Push(MakeWait((record.flags & kWaited) != 0 ? Act::kSync : Act::kSeen, record));
  }
  Poll& poll = polls_[record.thread];
  const bool goes_on = poll.record.object == record.object && poll.record.stream == record.stream &&
                       record.time - poll.last_time < kPollPause;
  if (!goes_on) poll = {.record = record, .entries = log_.entries.size()};
  poll.last_time = record.time;
}

// A thread that was still polling at `now`, and had done nothing else since it began, is waiting.
void ProcessLogBuilder::OpenPolls(uint64_t now) {
  for (const auto& [thread, poll] : std::exchange(polls_, {})) {
    const bool moved = std::any_of(
        log_.entries.begin() + poll.entries, log_.entries.end(),
        [id = thread](const ProcessLog::Entry& entry) { return entry.action.thread == id; });
    if (moved || poll.last_time + kPollPause < now) continue;
    ProcessLog::Entry entry = MakeWait(Act::kSync, poll.record);
    entry.action.end = kNever;
    Push(entry);
  }
}

void ProcessLogBuilder::AddMemory(const Record& record) {
  if (log_.device < 0) log_.device = record.device;
  // A tensor may be the host's, and the device's lie in segments.
  log_.used_device = log_.used_device || (record.flags & kTensor) == 0;
  if ((record.flags & kPinned) != 0) {
    // It takes none of the device's memory, but freeing it can wait for the device.
    ProcessLog::Entry wait = Make(Act::kSync, record);
    wait.action.flags = kDevice | kMay;
    if (record.kind == Kind::kFree)
      PushOpen(wait, {.sequence = record.sequence, .kind = Kind::kSync});
    return;
  }
  if (record.kind == Kind::kCapacity) {
    log_.capacity = std::max(log_.capacity, std::min(record.amount, kMaxBytes));
    return;
  }
  ProcessLog::Entry entry = Make(record.kind == Kind::kAlloc ? Act::kAlloc : Act::kFree, record);
  Action& action = entry.action;
  const bool is_tensor = action.Has(kTensor);
  Names& names = is_tensor ? tensor_names_ : block_names_;
  // A segment and its first tensor have the same address.
  const uint64_t key = record.object * 2 + (is_tensor ? 1 : 0);
  if (action.Has(kPooled)) OnStream(entry, record.stream);
  // Releasing virtual memory waits for nothing, just as a pool's free does not.
  if (action.Has(kMay)) action.flags = (action.flags & ~kMay) | kPooled;

  if (record.kind == Kind::kAlloc) {
    action.amount = std::min(record.amount, kMaxBytes);
    action.error = record.result;
    action.name = Intern(is_tensor && action.error == 0 ? names.Of(record.object) : names.prefix);
    if (is_tensor && action.error == 0) allocations_[key] = entry;
  } else if (const auto allocation = allocations_.extract(key)) {
    action.name = allocation.mapped().action.name;
    action.flags = allocation.mapped().action.flags;
    entry.device = allocation.mapped().device;
    names.Forget(record.object);
  } else if (!action.Has(kTensor | kPooled)) {
    action.act = Act::kSync;
    action.flags = kDevice;
  } else {
    return;
  }
  is_tensor ? Push(entry) : PushOpen(entry, record);
}

void ProcessLogBuilder::AddFile(const Record& record) {
  const int offset = static_cast<int>(record.kind) - static_cast<int>(Kind::kOpen);
  ProcessLog::Entry entry =
      Make(record.kind == Kind::kLink ? Act::kLink
                                      : static_cast<Act>(static_cast<int>(Act::kOpen) + offset),
           record);
  entry.device = -1;
  Action& action = entry.action;
  action.error = record.result;
  if (action.act >= Act::kWrite && action.act <= Act::kClose) {
    const auto file = files_.find(record.number);
    if (file == files_.end()) return;
    action.name = file->second.name;
    action.handle = file->second.handle;
    action.amount = std::min(record.amount, kMaxBytes);
    if (action.act == Act::kClose) files_.erase(file);
    return Push(entry);
  }
  action.name = Intern(Text(record.text));
  if (HasSecondText(record)) action.target = Intern(Text(record.number));
  if (action.name == 0 || (HasSecondText(record) && action.target == 0)) return;
  if (action.act == Act::kOpen) {
    action.mode = static_cast<OpenMode>(record.peer & 3);
    action.file = record.object;
    action.start -= std::min(record.amount, record.time);
    action.handle = ++context_.handles;
    if (action.error == 0) files_[record.number] = action;
  }
  Push(entry);
}

ProcessLog ProcessLogBuilder::Finish(uint64_t now) && {
  while (!batches_.empty()) EndBatch({.thread = batches_.begin()->first});
  OpenPolls(log_.exit ? kNever : now);
  // Only a thread that makes calls holds its rank up by waiting.
  for (ProcessLog::Entry& entry : log_.entries) {
    const Action& action = entry.action;
    const bool is_main = static_cast<int>(action.thread) == PidOf(log_.id);
    if (action.IsOpen() && !is_main && !calling_threads_.contains(action.thread)) {
      entry.dropped = true;
    }
  }
  return std::move(log_);
}

}  // namespace ranktape
