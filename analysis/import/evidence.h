// What other tools' files show of a job, rank by rank, before the ranks are lined up. Each importer
// says only what its source says.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tape/job/job.h"

namespace ranktape {

// Of a deeper stack, the innermost are kept.
constexpr size_t kMaxFrames = 256;

// A call or a step.
struct Event {
  enum class Fate : uint8_t { kFinished, kUnknown, kUnfinished };

  uint32_t kind = 0;  // In Evidence::kinds.
  Fate fate = Fate::kUnknown;
  bool joins_previous = false;  // They were, or may have been, launched together.
  uint64_t number = 0;          // Of a collective, in its group and from 1.
  uint64_t time = 0;            // 0 if unknown.
};

// How far a rank got in a group, whatever it lists.
struct Counter {
  uint64_t issued = 0;
  uint64_t finished = 0;
};

struct Witness {
  std::vector<Event> events;
  // They go up to its last call. If so, what it does not show after them was never issued.
  bool is_current = false;
  bool is_whole = false;            // They begin with its first call, and none is left out.
  std::map<int, Counter> counters;  // By group.
  // Flight Recorder's counters that no entry ties to a group, by their local id.
  std::map<int64_t, Counter> loose_counters;
  bool has_timed_out = false;
  std::vector<Action> memory;  // In order, with their times if those are known.
  std::optional<End> end;
};

struct SeenGroup {
  std::string name;
  std::vector<Rank> members;  // Empty if the source does not say.
  bool is_gloo = false;
  bool is_default = false;  // It holds all ranks, in order.
  int64_t local_id = -1;    // That of some member's counter.
  uint64_t timeout = 0;     // Of its last call, in nanoseconds. 0 if unknown.
};

class Evidence {
 public:
  // What can be said of the job when the files were written.
  enum class Moment : uint8_t {
    kAny,         // Ranks may be at any point, so a call that one lacks proves nothing.
    kStoodStill,  // A timeout or a user had given up on it.
    kRanWell,     // Each rank's window ended in the ordinary way.
  };

  uint32_t AddKind(const Action& action);
  int AddGroup(const SeenGroup& group);
  // Of all groups together.
  uint64_t CountMembers() const;
  // Says so once, however often it comes.
  void Note(const std::string& text);
  void Skip(const std::string& what, uint64_t count = 1) { skipped[what] += count; }

  Texts texts;
  std::vector<Action> kinds;  // Their `group` is an index into `groups`.
  std::vector<SeenGroup> groups;
  std::map<Rank, Witness> ranks;
  std::optional<Witness> nameless;  // A process that failed, and whose rank is not known.
  int world = 0;                    // 0 if unknown.
  int world_at_least = 0;
  std::set<int> batched_groups;   // Their messages use the group's own communicator.
  uint64_t unlisted_members = 0;  // Of groups that were too large to add.
  uint64_t capacity = 0;
  Moment moment = Moment::kAny;
  bool is_damaged = false;  // Calls were lost at unknown places, so none can be paired.
  bool has_several_runs = false;
  std::string trouble;  // A sign that the job failed, which names no cause.
  std::vector<std::string> notes;
  std::vector<std::string> gaps;            // Why it may not show the whole job.
  std::map<std::string, uint64_t> skipped;  // How many records, by what they are.

 private:
  absl::flat_hash_map<std::string, uint32_t> kind_ids_;
  std::map<std::tuple<std::string, bool, std::vector<Rank>>, int> group_ids_;
};

}  // namespace ranktape
