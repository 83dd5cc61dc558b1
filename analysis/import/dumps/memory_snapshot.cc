// A snapshot holds the allocator's blocks as they stood, and the newest events that led there.
// What was live before those events is worked out backwards.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "analysis/import/dumps/importers.h"
#include "analysis/import/pytorch_names.h"

namespace ranktape {
namespace {

uint64_t Bytes(Value value) { return std::min(value.Count(), kMaxBytes); }

class SnapshotReader {
 public:
  SnapshotReader(Value root, Evidence& evidence, RankEvidence& shown)
      : root_(root), evidence_(evidence), shown_(shown), trace_(root[0]) {
    // A rank may have touched other devices. Its own is the one that it used most.
    std::map<int64_t, std::pair<size_t, uint64_t>> uses;
    const Value traces = root.Member("device_traces");
    for (size_t i = 0; i < traces.size(); ++i) uses[i].first = traces[i].size();
    root.Member("segments").ForEachItem([&](Value segment) {
      uses[segment.Member("device").Integer()].second += Bytes(segment.Member("total_size"));
    });
    for (const auto& [device, use] : uses) device_ = use > uses[device_] ? device : device_;
    for (const auto& [device, use] : uses) {
      if (device != device_ && use.first > 0)
        evidence.Skip(Skipped::kAllocatorEventsOfOtherDevices, use.first);
    }
    trace_ = traces[device_];
  }

  void Run() {
    root_.Member("segments").ForEachItem([&](Value segment) { TakeSegment(segment); });
    for (size_t i = trace_.size(); i-- > 0;) Undo(trace_[i]);
    for (const Flags kind : {kSegment, kTensor}) {
      for (const auto& [key, block] : live_) {
        if (key.first == kind) Allocate(key, block.bytes, block.stack);
      }
    }
    Map(0);
    trace_.ForEachItem([&](Value event) { Do(event); });
    if (!has_just_failed_) return;
    shown_.end = End{.code = 1,
                     .message = evidence_.texts.Add("CUDA out of memory"),
                     .time = shown_.memory.back().start};
  }

 private:
  using Key = std::pair<Flags, int64_t>;  // With the address.
  struct Block {
    uint64_t bytes;
    TextId stack;
  };

  TextId StackOf(Value holder) {
    const Value frames = holder.Member("frames");
    const auto [known, is_new] = stacks_.try_emplace(frames.Identity());
    if (is_new) known->second = evidence_.texts.Add(ReadStack(frames));
    return known->second;
  }

  void TakeSegment(Value segment) {
    if (segment.Member("device").Integer() != device_) return;
    uint64_t address = segment.Member("address").Integer();
    if (segment.Member("is_expandable").Integer() != 0) {
      mapped_ += Bytes(segment.Member("total_size"));
    } else {
      live_[{kSegment, address}] = {Bytes(segment.Member("total_size")), 0};
    }
    segment.Member("blocks").ForEachItem([&](Value block) {
      if (block.Member("state").Text().starts_with("active"))
        live_[{kTensor, address}] = {Bytes(block.Member("size")), StackOf(block)};
      address += Bytes(block.Member("size"));
    });
  }

  static bool Frees(std::string_view action) {
    return action == "free_completed" || action == "free" || action == "segment_free";
  }
  static Key KeyOf(Value event) {
    return {event.Member("action").Text().starts_with("segment") ? kSegment : kTensor,
            event.Member("addr").Integer()};
  }

  void Undo(Value event) {
    const std::string_view action = event.Member("action").Text();
    const uint64_t bytes = Bytes(event.Member("size"));
    if (action == "alloc" || action == "segment_alloc") live_.erase(KeyOf(event));
    if (Frees(action)) live_[KeyOf(event)] = {bytes, StackOf(event)};
    if (action == "segment_map") mapped_ -= std::min(mapped_, bytes);
    if (action == "segment_unmap") mapped_ += bytes;
  }

  void Do(Value event) {
    const std::string_view action = event.Member("action").Text();
    const uint64_t bytes = Bytes(event.Member("size"));
    time_ = event.Member("time_us").Count() * 1000;
    if (action == "alloc" || action == "segment_alloc") {
      Allocate(KeyOf(event), bytes, StackOf(event));
      has_just_failed_ = false;
    } else if (Frees(action)) {
      Free(KeyOf(event));
    } else if (action == "segment_map" || action == "segment_unmap") {
      Map(action == "segment_map" ? static_cast<int64_t>(bytes) : -static_cast<int64_t>(bytes));
    } else if (action == "oom") {
      shown_.memory.push_back(
          Action{.act = Act::kAlloc, .flags = kTensor, .stack = StackOf(event), .start = time_}
              .set_allocation(evidence_.texts.Add("refused"))
              .set_result(kOutOfMemory)
              .set_bytes(bytes));
      // What the allocator could have had, without the context and other programs.
      evidence_.capacity = std::max(
          evidence_.capacity, std::min(reserved_ + Bytes(event.Member("device_free")), kMaxBytes));
      has_just_failed_ = true;
    } else if (action != "free_requested" && action != "snapshot" && action != "annotate") {
      evidence_.Skip(Skipped::kAllocatorEventsOfUnknownKinds);
    }
  }

  void Allocate(Key key, uint64_t bytes, TextId stack) {
    Free(key);
    held_[key] = bytes;
    reserved_ += key.first == kSegment ? bytes : 0;
    Push(Action{.act = Act::kAlloc, .stack = stack}.set_bytes(bytes), key);
  }

  void Free(Key key) {
    const auto held = held_.extract(key);
    if (!held) return;
    reserved_ -= key.first == kSegment ? held.mapped() : 0;
    Push({.act = Act::kFree}, key);
  }

  // Expandable segments grow and shrink by parts, so they are one segment of changing size.
  void Map(int64_t change) {
    mapped_ = std::clamp<int64_t>(mapped_ + change, 0, kMaxBytes);
    mapped_ > 0 ? Allocate({kSegment, 0}, mapped_, 0) : Free({kSegment, 0});
  }

  void Push(Action action, Key key) {
    action.flags = key.first;
    action.set_allocation(evidence_.texts.Add(
        absl::StrCat(key.first == kSegment ? "s" : "t", absl::Hex(key.second))));
    action.start = time_;
    shown_.memory.push_back(action);
  }

  Value root_;
  Evidence& evidence_;
  RankEvidence& shown_;
  int64_t device_ = 0;
  Value trace_;
  std::map<Key, Block> live_;
  std::map<Key, uint64_t> held_;
  std::map<int64_t, TextId> stacks_;
  uint64_t mapped_ = 0;
  uint64_t reserved_ = 0;
  uint64_t time_ = 0;
  bool has_just_failed_ = false;
};

}  // namespace

bool IsMemorySnapshot(Value root) { return root.Member("segments").IsList(); }

void ReadMemorySnapshot(Value root, Rank rank, Evidence& evidence) {
  RankEvidence& shown = evidence.ranks[rank];
  shown.memory.clear();
  SnapshotReader(root, evidence, shown).Run();
  if (root.Member("device_traces").size() == 0 || shown.memory.empty() ||
      shown.memory.back().start == 0) {
    evidence.Note({Caveat::Kind::kSnapshotLacksHistory});
  }
}

}  // namespace ranktape
