#include "recorder/collector.h"

#include <sys/mman.h>

#include <climits>
#include <cstdio>

#include "recorder/proc_stat.h"

namespace ranktape {
namespace {

// Larger chunks compress better. Until one is written, its records stay safe in the ring.
constexpr uint64_t kChunkSlots = Ring::kSlots / 16;
constexpr uint64_t kChunkAge = kSecond;

}  // namespace

void Collector::Poll(bool flush) {
  for (const std::string& name : ListFolder(header_.ring_folder)) {
    if (!name.ends_with(kRingSuffix) || sources_.contains(name)) continue;
    auto ring = RingReader::Open(header_.ring_folder + "/" + name, header_.session, Access::kWrite);
    if (ring.ok()) sources_.emplace(name, Source{.ring = *std::move(ring), .flushed = Now()});
  }
  for (auto entry = sources_.begin(); entry != sources_.end();) {
    Source& source = entry->second;
    const ProcessId process = source.ring.process();
    const ProcStat stat = ReadProcStat(PidOf(process));
    const bool is_gone = stat.is_dead || MakeProcessId(stat.start_ticks, PidOf(process)) != process;
    const uint64_t now = Now();
    Drain(source, is_gone);
    if (flush || is_gone || source.ring.held() >= kChunkSlots || now > source.flushed + kChunkAge)
      Flush(source);
    if (!is_gone) {
      ++entry;
      continue;
    }
    Note({.time = now, .object = process, .kind = Kind::kGone});
    if (activities_.extract(process).mapped().is_worker) moved_ = now;
    unlink((header_.ring_folder + "/" + entry->first).c_str());
    entry = sources_.erase(entry);
  }
}

void Collector::Drain(Source& source, bool is_gone) {
  Chunk& chunk = source.pending;
  const size_t records = chunk.records.size();
  const size_t definitions = chunk.definitions.size();
  source.ring.Read(is_gone, chunk);
  for (size_t i = definitions; i < chunk.definitions.size(); ++i) {
    Definition& definition = chunk.definitions[i];
    definition.text = symbols_.Resolve(definition.text);
    // These could be the name of a shared-memory object.
    if (definition.text.size() <= NAME_MAX && definition.text.find('/', 1) == std::string::npos) {
      source.short_texts[definition.id] = definition.text;
    }
  }
  Activity& activity = activities_[chunk.process];
  const uint64_t before = std::exchange(activity.moved, 0);
  for (size_t i = records; i < chunk.records.size(); ++i) {
    const Record& record = chunk.records[i];
    if (record.kind == Kind::kSharedMemory) shared_memory_.insert(source.short_texts[record.text]);
    Observe(record, activity);
  }
  activity.moved = activity.moved != 0 ? Now() : before;
  if (activity.is_worker) moved_ = std::max(moved_, activity.moved);
}

void Collector::Observe(const Record& record, Activity& activity) {
  if (record.kind == Kind::kQuery && record.result != 0) {
    activity.polls = true;
    return;
  }
  // A job that hangs may well go on writing logs and heartbeats, and starting tools.
  const bool is_background = (record.kind >= Kind::kOpen && record.kind <= Kind::kSharedMemory) ||
                             record.kind == Kind::kReaped;
  if (is_background && !header_.replay) return;
  activity.moved = record.time;
  activity.polls = false;
  declared_ += record.kind == Kind::kRank ? 1 : 0;
  activity.uses_tensors = activity.uses_tensors || (record.flags & kTensor) != 0;
  if (record.kind == Kind::kCapacity || record.kind == Kind::kStreamCreate)
    activity.device_threads.insert(record.thread);
  activity.open_calls += Opens(record) ? 1 : record.kind == Kind::kReturned ? -1 : 0;
  activity.is_worker = activity.is_worker || record.kind == Kind::kRank ||
                       (record.kind >= Kind::kInit && record.kind <= Kind::kStep);
}

void Collector::Flush(Source& source) {
  const bool has_lost_more = std::exchange(source.lost, source.pending.lost) != source.pending.lost;
  if (!source.pending.empty() || has_lost_more) Append(source.pending);
  records_ += source.pending.records.size();
  source.pending.records.clear();
  source.pending.definitions.clear();
  source.ring.Release();
  source.flushed = Now();
}

void Collector::Note(Record record, const std::string& text) {
  record.sequence = ++sequence_;
  if (record.time == 0) record.time = Now();
  Chunk chunk;
  if (!text.empty()) {
    record.text = static_cast<uint32_t>(record.sequence);
    chunk.definitions.push_back({record.text, text});
  }
  chunk.records.push_back(record);
  Append(chunk);
}

void Collector::Append(const Chunk& chunk) {
  const absl::Status status = writer_.Append(chunk);
  if (status.ok() || std::exchange(has_warned_, true)) return;
  std::fprintf(stderr, "ranktape: %s. The tape stops here, and the job goes on.\n",
               MessageOf(status).c_str());
}

void Collector::RemoveSharedMemory() const {
  for (const std::string& name : shared_memory_) shm_unlink(name.c_str());
}

}  // namespace ranktape
