#include "analysis/load/hosts/clocks.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "model/wait_graph.h"

namespace ranktape {
namespace {

// Clocks drift, and the end of a run is what matters. So only a process's newest meetings count.
constexpr size_t kNewestMeetings = 4096;
// A tape may come from anywhere. Sums of a few such times still fit.
constexpr int64_t kFarthest = INT64_MAX / 4;

// A meeting is an init or a collective that no member can finish before all have started it. Its id
// is a communicator, and the number of a collective on it from 1, or 0 for its init.
using MeetingId = std::pair<int, uint64_t>;
struct Meeting {
  int64_t last_start = -kFarthest;
  std::optional<int64_t> first_end;

  void Add(const Meeting& other, int64_t offset) {
    last_start = std::max(last_start, other.last_start + offset);
    if (other.first_end)
      first_end = std::min(first_end.value_or(INT64_MAX), *other.first_end + offset);
  }
};
using Meetings = std::map<MeetingId, Meeting>;

int64_t Signed(uint64_t time) { return static_cast<int64_t>(std::min<uint64_t>(time, kFarthest)); }

// Follows the collectives of one process through its streams and events to the waits of its CPU.
class MeetingFinder {
 public:
  void Run(const ProcessLog& log, Meetings& meetings) && {
    for (const Action& action : log.entries) {
      // After these, calls end without their peers.
      if (action.act == Act::kAbort || action.act == Act::kError || action.Has(kKills) ||
          action.failure() != GlooFailure::kNone)
        break;
      if (action.act == Act::kInit) {
        Meeting init{Signed(action.start)};
        if (ProvesCompletion(action)) init.first_end = Signed(action.end);
        meetings[{action.group, 0}].Add(init, 0);
      } else if (log.lost == 0) {
        Follow(action);
      }
    }
    for (const auto& [id, meeting] : newest_) meetings[id].Add(meeting, 0);
  }

 private:
  void Follow(const Action& action) {
    // Gloo's calls have streams too, but no device waits for them.
    const std::pair stream(action.Has(kGloo) ? -1 : action.device, action.stream);
    if (action.act == Act::kOmittedSlots && action.operation == Operation::kNone) {
      slots_[{action.group, action.device}] += action.omitted();
    } else if (action.act == Act::kCall && !IsPointToPoint(action.operation) &&
               action.count() > 0) {
      const uint64_t slot = ++slots_[{action.group, action.device}];
      if (!Info(action.operation).needs_all_members) return;
      newest_.push_back({{action.group, slot}, {Signed(action.start)}});
      if (newest_.size() > kNewestMeetings) newest_.pop_front();
      streams_[stream] = ++count_;
    } else if (action.act == Act::kEventRecord) {
      events_[action.event()] = streams_[stream];
    } else if (action.act == Act::kEventWait) {
      const uint64_t awaited = events_[action.event()];
      uint64_t& own = streams_[stream];
      own = std::max(own, awaited);
    } else if ((action.act == Act::kSync || action.act == Act::kSeen) && ProvesCompletion(action)) {
      if (!action.Has(kDevice))
        return Finish(action.Has(kEvent) ? events_[action.event()] : streams_[stream], action.end);
      for (const auto& [key, meeting] : streams_) {
        if (key.first == action.device && action.device >= 0) Finish(meeting, action.end);
      }
    }
  }

  void Finish(uint64_t meeting, uint64_t time) {
    const uint64_t age = count_ - meeting;
    if (meeting == 0 || age >= newest_.size()) return;
    newest_[newest_.size() - 1 - age].second.Add({.first_end = Signed(time)}, 0);
  }

  std::deque<std::pair<MeetingId, Meeting>> newest_;
  uint64_t count_ = 0;
  absl::flat_hash_map<std::pair<int, int>, uint64_t> slots_;  // By communicator and device.
  // The count at the last meeting that each comes after.
  absl::flat_hash_map<std::pair<int, TextId>, uint64_t> streams_;
  absl::flat_hash_map<TextId, uint64_t> events_;
};

// What to add to a part's times, as far as one kind of meeting says.
std::optional<int64_t> OffsetFrom(const Meetings& own, const Meetings& placed, bool from_inits,
                                  int64_t guess) {
  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
  std::vector<int64_t> of_ends;
  for (const auto& [id, here] : own) {
    const auto there = placed.find(id);
    if (there == placed.end() || (id.second == 0) != from_inits) continue;
    const std::optional<int64_t>& end = there->second.first_end;
    if (here.first_end) least = std::max(least, there->second.last_start - *here.first_end);
    if (end) most = std::min(most, *end - here.last_start);
    if (here.first_end && end) of_ends.push_back(*end - *here.first_end);
  }
  if (of_ends.empty() && !from_inits) return std::nullopt;
  if (least <= guess && guess <= most) return guess;
  if (!of_ends.empty()) {
    const auto middle = of_ends.begin() + std::ssize(of_ends) / 2;
    std::nth_element(of_ends.begin(), middle, of_ends.end());
    guess = *middle;
  }
  return least <= most ? std::clamp(guess, least, most) : guess;
}

void ShiftPart(PartLog& part, uint64_t offset) {
  const auto shift = [offset](uint64_t& time) {
    if (time != 0 && time != kNever) time += offset;
  };
  const auto shift_action = [&](Action& action) {
    shift(action.start);
    shift(action.end);
    return true;
  };
  shift(part.newest);
  for (Record& record : part.supervisor) shift(record.time);
  for (ProcessLog& log : part.logs) {
    shift(log.start);
    log.entries.Filter(0, shift_action);
    if (log.killed) shift_action(*log.killed);
    for (std::optional<End>* end : {&log.exception, &log.exit, &log.parked}) {
      if (*end) shift((*end)->time);
    }
    for (Record& record : log.about_others) shift(record.time);
    for (auto& [device, progress] : log.gpu_progress) {
      shift(progress.in_call_since);
      for (GpuProgress::Call& call : progress.calls) shift(call.issued);
    }
  }
}

}  // namespace

void AlignClocks(std::vector<PartLog>& parts) {
  std::vector<Meetings> meetings(parts.size());
  std::map<int, std::vector<size_t>> users;  // By communicator.
  for (size_t p = 0; p < parts.size(); ++p) {
    for (const ProcessLog& log : parts[p].logs) {
      MeetingFinder().Run(log, meetings[p]);
      for (const auto& membership : log.memberships) users[membership.communicator].push_back(p);
    }
  }

  // Each part is placed against all before it, so one that shares a communicator with those is
  // next.
  std::vector<int64_t> offsets(parts.size());
  std::vector<bool> is_reached(parts.size());
  Meetings placed;
  const auto wall = [&](size_t p) {
    return std::clamp(parts[p].info.header.wall_clock, -kFarthest, kFarthest);
  };
  for (size_t first = 0; first < parts.size(); ++first) {
    if (is_reached[first]) continue;
    is_reached[first] = true;
    for (std::deque<size_t> next = {first}; !next.empty(); next.pop_front()) {
      const size_t p = next.front();
      const int64_t guess = std::clamp(wall(p) - wall(0), -kFarthest, kFarthest);
      std::optional<int64_t> offset = OffsetFrom(meetings[p], placed, false, guess);
      if (!offset) offset = OffsetFrom(meetings[p], placed, true, guess);
      offsets[p] = std::clamp(offset.value_or(guess), -kFarthest, kFarthest);
      for (const auto& [id, meeting] : meetings[p]) {
        placed[id].Add(meeting, offsets[p]);
        for (const size_t user : std::exchange(users[id.first], {})) {
          if (!is_reached[user]) next.push_back(user);
          is_reached[user] = true;
        }
      }
    }
  }
  const int64_t least = *std::min_element(offsets.begin(), offsets.end());
  for (size_t p = 0; p < parts.size(); ++p) {
    if (offsets[p] != least) ShiftPart(parts[p], offsets[p] - least);
  }
}

}  // namespace ranktape
