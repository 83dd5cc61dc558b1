// A dump holds a rank's newest calls, or only the unfinished ones, and a counter for each group.

#include <algorithm>
#include <set>

#include "analysis/import/dumps/importers.h"
#include "analysis/import/pytorch_names.h"

namespace ranktape {
namespace {

using Fate = Event::Fate;

constexpr size_t kLongestInKey = 512;

enum class Field : uint8_t {
  kRecord,
  kLocalId,
  kGroup,
  kNumber,
  kOldNumber,
  kMessageNumber,
  kName,
  kTime,
  kFrames,
  kInputs,
  kOutputs,
  kDtypes,
  kState,
  kCompleted,
  kRetired,
  kTimeout,
  kOther
};
constexpr std::string_view kFieldNames[] = {"record_id",      "pg_id",
                                            "process_group",  "collective_seq_id",
                                            "seq_id",         "p2p_seq_id",
                                            "profiling_name", "time_created_ns",
                                            "frames",         "input_sizes",
                                            "output_sizes",   "input_dtypes",
                                            "state",          "time_discovered_completed_ns",
                                            "retired",        "timeout_ms"};

// Entries have the same keys in the same order, and a file holds each key once.
class Fields {
 public:
  Field At(size_t place, Value key) {
    auto& [identity, field] = last_[place % last_.size()];
    if (identity != key.Identity()) {
      identity = key.Identity();
      field = static_cast<Field>(std::ranges::find(kFieldNames, key.Text()) - kFieldNames);
    }
    return key.IsNull() ? Field::kOther : field;
  }

 private:
  std::array<std::pair<int64_t, Field>, 32> last_{};
};

struct Entry {
  Entry(Value entry, Fields& fields)
      : name(entry[0]), group(name), frames(name), inputs(name), outputs(name), dtypes(name) {
    size_t place = 0;
    entry.ForEachMember([&](Value key, Value value) { Take(fields.At(place++, key), value); });
  }

  void Take(Field field, Value value) {
    switch (field) {
      case Field::kRecord:
        record = value.Integer(-1);
        break;
      case Field::kLocalId:
        local_id = value.Integer(-1);
        break;
      case Field::kGroup:
        group = value;
        break;
      case Field::kNumber:
      case Field::kOldNumber:
        number = value.Count();
        break;
      case Field::kMessageNumber:
        message_number = value.Count();
        break;
      case Field::kName:
        name = value;
        break;
      case Field::kTime:
        time = value.Count();
        break;
      case Field::kFrames:
        frames = value;
        break;
      case Field::kInputs:
        inputs = value;
        break;
      case Field::kOutputs:
        outputs = value;
        break;
      case Field::kDtypes:
        dtypes = value;
        break;
      case Field::kState:
        is_complete = is_complete || value.Text() == "completed";
        if (is_complete) break;
        if (value.Text() == "scheduled") on_gpu = Event::OnGpu::kScheduled;
        if (value.Text() == "started") on_gpu = Event::OnGpu::kStarted;
        break;
      case Field::kCompleted:
        is_complete = is_complete || value.Count() > 0;
        break;
      case Field::kRetired:
        is_retired = value.Integer() != 0;
        break;
      case Field::kTimeout:
        timeout = std::min<uint64_t>(value.Count(), UINT32_MAX) * kMillisecond;
        break;
      case Field::kOther:
        break;
    }
  }

  // Gloo never marks a call complete, and retires one that has timed out too.
  Fate fate() const {
    return is_complete ? Fate::kFinished : is_retired ? Fate::kUnknown : Fate::kUnfinished;
  }

  Value name, group, frames, inputs, outputs, dtypes;
  int64_t record = -1;
  int64_t local_id = -1;
  uint64_t number = 0;
  uint64_t message_number = 0;
  uint64_t time = 0;
  uint64_t timeout = 0;
  Event::OnGpu on_gpu = Event::OnGpu::kUnknown;
  bool is_complete = false;
  bool is_retired = false;
};

class DumpReader {
 public:
  DumpReader(Value root, Rank rank, Evidence& evidence)
      : root_(root), evidence_(evidence), shown_(evidence.ranks[rank]) {
    root.Member("pg_config").ForEachMember([&](Value name, Value config) {
      std::vector<Rank> members = ReadRankList(config.Member("ranks"));
      if (members.empty()) return;
      // Gloo has one nameless entry, for whichever group came last.
      if (name.Text() == "0" || config.Member("desc").Text() == "default_pg")
        evidence.world = std::max(evidence.world, std::ranges::max(members) + 1);
      if (!name.Text().empty())
        members_[name.Text()] = std::move(members);
      else
        evidence.world_at_least = std::max(evidence.world_at_least, std::ranges::max(members) + 1);
    });
  }

  [[gnu::flatten]] void Run() {
    const Value entries = root_.Member("entries");
    shown_.events.reserve(entries.size());
    shown_.is_current = true;
    shown_.is_whole = entries.size() > 0;
    int64_t next = 0;
    Fields fields;
    entries.ForEachItem([&](Value item) {
      const Entry entry(item, fields);
      shown_.is_whole = shown_.is_whole && entry.record == next++;
      Add(entry);
    });
    ReadCounters();
    for (Event& event : shown_.events) {
      if (event.fate != Fate::kUnknown) continue;
      const auto counter = shown_.counters.find(evidence_.kinds[event.kind].group);
      if (counter != shown_.counters.end() && event.number > counter->second.finished)
        event.fate = Fate::kUnfinished;
    }
  }

 private:
  struct Known {
    uint32_t kind = 0;
    int group = -1;
    NamedCall call;
  };

  int GroupOf(const Entry& entry, bool is_gloo) {
    const std::string_view name = entry.group[0].Text();
    const auto [known, is_new] = groups_.try_emplace({name, entry.local_id, is_gloo});
    if (!is_new) return known->second;
    SeenGroup group{.name = name.empty() ? std::to_string(entry.local_id) : std::string(name),
                    .is_gloo = is_gloo,
                    .local_id = entry.local_id};
    group.is_default = group.name == "0" || entry.group[1].Text() == "default_pg";
    if (const auto members = members_.find(name);
        members != members_.end() && root_.Spend(members->second.size()))
      group.members = members->second;
    return known->second = evidence_.AddGroup(group);
  }

  // A rank makes the same few calls over and over, so each is worked out once.
  const Known& Recognise(const Entry& entry) {
    key_.clear();
    for (const Value text : {entry.name, entry.group[0], entry.dtypes[0]}) AddToKey(text.Text());
    key_.push_back(entry.local_id);
    for (const Value shapes : {entry.inputs, entry.outputs}) {
      key_.push_back(shapes.size());
      if (shapes.size() > 1) key_.push_back(shapes.Identity());
      AddToKey(shapes[0],
               [](Value size) { return size.IsList() ? ~size.Identity() : size.Integer(); });
    }
    AddToKey(entry.frames, [](Value frame) { return frame.Identity(); });
    const auto [known, is_new] = known_.try_emplace(absl::string_view(
        reinterpret_cast<const char*>(key_.data()), key_.size() * sizeof key_[0]));
    if (is_new) known->second = WorkOut(entry);
    return known->second;
  }

  void AddToKey(std::string_view text) {
    const size_t size = std::min(text.size(), kLongestInKey);
    key_.push_back(size);
    for (size_t at = 0; at < size; at += sizeof(int64_t)) {
      uint64_t word = 0;
      for (size_t i = at; i < std::min(size, at + sizeof word); ++i)
        word = word << 8 | static_cast<uint8_t>(text[i]);
      key_.push_back(static_cast<int64_t>(word));
    }
  }

  template <typename Number>
  void AddToKey(Value list, Number number) {
    key_.push_back(list.size());
    if (list.size() > kLongestInKey) return key_.push_back(list.Identity());
    list.ForEachItem([&](Value item) { key_.push_back(number(item)); });
  }

  [[gnu::noinline]] Known WorkOut(const Entry& entry) {
    Known known{.call = ReadCallName(entry.name.Text())};
    known.group = GroupOf(entry, known.call.is_gloo);
    const Operation operation = known.call.operation;
    if (operation == Operation::kNone) return known;
    const int members = static_cast<int>(evidence_.groups[known.group].members.size());
    Action call = MakeCall(operation, ReadTensors(entry.inputs), ReadTensors(entry.outputs),
                           entry.dtypes[0].Text(), members, evidence_.texts);
    call.group = known.group;
    call.peer = static_cast<Member>(IsPointToPoint(operation) ? known.call.peer : 0);
    call.stack = evidence_.texts.Add(ReadStack(entry.frames));
    known.kind = evidence_.AddKind(call);
    return known;
  }

  void Add(const Entry& entry) {
    const Known& known = Recognise(entry);
    std::vector<Event>& events = shown_.events;
    const std::tuple numbers(known.group, entry.number, entry.message_number);
    if (numbers != last_numbers_) batch_ = events.size();
    last_numbers_ = numbers;
    const bool is_message = IsPointToPoint(known.call.operation);
    if (entry.local_id != last_link_.first || known.group != last_link_.second)
      links_.insert(last_link_ = {entry.local_id, known.group});
    evidence_.groups[known.group].timeout = entry.timeout;
    if (is_message) with_messages_.insert(known.group);

    if (known.call.ends_batch) {
      // Only this entry has the batch's state.
      for (size_t i = batch_; i < events.size(); ++i) {
        events[i].fate = entry.fate();
        events[i].on_gpu = entry.on_gpu;
        events[i].joins_previous = i > batch_;
        evidence_.batched_groups.insert(known.group);
      }
    } else if (known.call.operation == Operation::kNone || (!is_message && entry.number == 0)) {
      evidence_.Skip(Skipped::kEntriesOfUnknownOperations);
    } else if (is_message || batch_ == events.size()) {
      // The first part of a batch of collectives stands for the rest, which share its number.
      events.push_back({.kind = known.kind,
                        .fate = entry.fate(),
                        .on_gpu = known.call.is_gloo ? Event::OnGpu::kUnknown : entry.on_gpu,
                        .number = is_message ? 0 : entry.number,
                        .time = entry.time});
    }
  }

  // A message moves its group's counter to its own number, and Gloo's counts timeouts as finished.
  [[gnu::noinline]] void ReadCounters() {
    root_.Member("pg_status").ForEachMember([&](Value id, Value status) {
      const Counter counter{status.Member("last_enqueued_collective").Count(),
                            status.Member("last_completed_collective").Count()};
      const auto link = links_.lower_bound({id.Integer(-1), 0});
      if (link == links_.end() || link->first != id.Integer(-1)) {
        shown_.loose_counters[id.Integer(-1)] = counter;
      } else if (!with_messages_.contains(link->second) &&
                 !evidence_.groups[link->second].is_gloo) {
        shown_.counters[link->second] = counter;
      }
    });
  }

  Value root_;
  Evidence& evidence_;
  RankEvidence& shown_;
  std::map<std::string_view, std::vector<Rank>> members_;  // By the group's name.
  std::map<std::tuple<std::string_view, int64_t, bool>, int> groups_;
  absl::flat_hash_map<std::string, Known> known_;
  std::vector<int64_t> key_;
  std::set<std::pair<int64_t, int>> links_;  // Local ids, and their groups.
  std::pair<int64_t, int> last_link_{-1, -1};
  std::set<int> with_messages_;
  std::tuple<int, uint64_t, uint64_t> last_numbers_{-1, 0, 0};
  size_t batch_ = 0;  // The first event that has those numbers.
};

}  // namespace

bool IsFlightRecorderDump(Value root) {
  return !root.Member("version").IsNull() &&
         (root.Member("entries").IsList() || root.Member("pg_config").IsDict());
}

int WorldOfDump(Value root) {
  return static_cast<int>(
      ReadRankList(root.Member("pg_config").Member("0").Member("ranks")).size());
}

void ReadFlightRecorderDump(Value root, Rank rank, Evidence& evidence) {
  evidence.moment = Evidence::Moment::kStoodStill;
  evidence.Note({Caveat::Kind::kDumpLacksRoots});
  DumpReader(root, rank, evidence).Run();
}

}  // namespace ranktape
