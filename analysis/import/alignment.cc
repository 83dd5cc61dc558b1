#include "analysis/import/alignment.h"

#include <algorithm>

#include <array>
#include "model/devices.h"

namespace ranktape {
namespace {

using Fate = Event::Fate;
using Moment = Evidence::Moment;

constexpr size_t kMaxNotes = 4;
// Marks an event for removal.
constexpr uint32_t kLeftOut = UINT32_MAX;

// One rank's part in a channel.
struct ChannelEnd {
  Rank rank;
  std::vector<Event*> events;
  uint64_t before = 0;  // The calls that it made before those, or without any.
  uint64_t finished = 0;

  uint64_t Issued() const { return events.empty() ? before : events.back()->number; }
};

class CallAligner {
 public:
  explicit CallAligner(Evidence& evidence)
      : evidence_(evidence), collectives_(evidence.groups.size()) {
    for (auto& [rank, shown] : evidence.ranks) {
      for (Event& event : shown.events) Sort(rank, event);
    }
  }

  Alignment Run() && {
    for (size_t group = 0; group < collectives_.size(); ++group) AlignCollectives(group);
    for (auto& [channel, ends] : messages_) AlignMessages(channel, ends);
    for (auto& [rank, shown] : evidence_.ranks) {
      const bool has_stopped = alignment_.stopped.contains(rank);
      alignment_.left_out[rank] = std::erase_if(shown.events, [&](const Event& event) {
        return event.kind == kLeftOut || (has_stopped && event.fate == Fate::kUnfinished);
      });
    }
    NoteWaits();
    return std::move(alignment_);
  }

 private:
  using MessageChannel = std::tuple<int, Rank, Rank>;  // The group, the sender and the receiver.

  const Action& KindOf(const Event* event) const { return evidence_.kinds[event->kind]; }
  const RankEvidence* Current(Rank rank) const {
    const auto found = evidence_.ranks.find(rank);
    return found != evidence_.ranks.end() && found->second.is_current ? &found->second : nullptr;
  }

  void Sort(Rank rank, Event& event) {
    const Action& call = KindOf(&event);
    if (call.act != Act::kCall) return;
    if (evidence_.is_damaged) {
      event.kind = kLeftOut;
    } else if (IsPointToPoint(call.operation)) {
      const Rank peer = evidence_.groups[call.group].members[Index(call.peer)];
      const bool sends = call.operation == Operation::kSend;
      messages_[{call.group, sends ? rank : peer, sends ? peer : rank}][sends ? 0 : 1].push_back(
          &event);
    } else {
      std::vector<ChannelEnd>& sides = collectives_[call.group];
      if (sides.empty() || sides.back().rank != rank) sides.push_back({rank});
      // A group that was destroyed leaves its name to the next, which counts anew.
      std::vector<Event*>& events = sides.back().events;
      if (!events.empty() && events.back()->number >= event.number) LeaveOut(events, 0, SIZE_MAX);
      events.push_back(&event);
    }
  }

  static void LeaveOut(std::vector<Event*>& events, size_t first, size_t end) {
    end = std::min(end, events.size());
    for (size_t i = first; i < end; ++i) events[i]->kind = kLeftOut;
    events.erase(events.begin() + std::min(first, end), events.begin() + end);
  }

  void AlignCollectives(size_t group) {
    std::vector<ChannelEnd>& sides = collectives_[group];
    if (sides.empty()) return;
    for (ChannelEnd& side : sides) {
      side.before = side.events[0]->number - 1;
      const auto& counters = evidence_.ranks[side.rank].counters;
      if (const auto own = counters.find(group); own != counters.end())
        side.finished = std::min(own->second.finished, side.Issued());
      for (const Event* event : side.events)
        side.finished =
            event->fate == Fate::kFinished ? std::max(side.finished, event->number) : side.finished;
    }
    AddSilentMembers(group, sides);
    if (evidence_.moment == Moment::kRanWell) return KeepWhatAgrees(sides);
    DropLateCalls(group, sides);
    const uint64_t start = std::ranges::max_element(sides, {}, &ChannelEnd::before)->before + 1;
    std::vector<uint64_t> finished;
    finished.reserve(sides.size());
    for (const ChannelEnd& side : sides) finished.push_back(side.finished);
    std::ranges::sort(finished);
    uint64_t fewest = kNever;
    uint64_t most = 0;
    for (ChannelEnd& side : sides) {
      CheckDevice(group, side, finished, start);
      fewest = std::min(fewest, side.Issued());
      most = std::max(most, side.Issued());
    }
    alignment_.is_even = alignment_.is_even && fewest == most;
    for (ChannelEnd& side : sides) {
      LeaveOut(
          side.events, 0,
          std::ranges::lower_bound(side.events, start, {}, &Event::number) - side.events.begin());
      for (Event* event : side.events) MarkIfUnmatched(event, event->number > fewest);
    }
    DropCallsThatAPeerOmits(sides, start);
  }

  // Gloo shows a call that timed out as done, and one that came after the timeout too.
  void DropLateCalls(size_t group, std::vector<ChannelEnd>& sides) {
    const uint64_t timeout = evidence_.groups[group].timeout;
    const auto is_open = [](const ChannelEnd& side) {
      return !side.events.empty() && side.events.back()->fate != Fate::kFinished &&
             side.events.back()->time != 0;
    };
    if (!evidence_.groups[group].is_gloo || timeout == 0 || !std::ranges::all_of(sides, is_open))
      return;
    // Hosts' clocks differ, so each rank's pause before its last call is compared.
    const auto pause = [](const ChannelEnd& side) {
      const size_t size = side.events.size();
      return size < 2 ? 0
                      : side.events[size - 1]->time -
                            std::min(side.events[size - 1]->time, side.events[size - 2]->time);
    };
    const auto is_level = [&](const ChannelEnd& side) {
      return side.Issued() == sides[0].Issued() && side.events.size() > 1;
    };
    if (!std::ranges::all_of(sides, is_level)) return;
    const uint64_t shortest = pause(*std::ranges::min_element(sides, {}, pause));
    for (ChannelEnd& side : sides) {
      if (pause(side) < shortest + timeout) continue;
      evidence_.Note({.kind = Caveat::Kind::kCalledAfterTimeout, .ranks = {side.rank}});
      LeaveOut(side.events, side.events.size() - 1, SIZE_MAX);
    }
  }

  // A call that a member never made cannot have finished.
  void MarkIfUnmatched(Event* event, bool is_unmatched) const {
    if (is_unmatched && event->fate == Fate::kUnknown && evidence_.moment == Moment::kStoodStill)
      event->fate = Fate::kUnfinished;
  }

  // A member that lists no call of the group has finished them, or never made them.
  void AddSilentMembers(size_t group, std::vector<ChannelEnd>& sides) {
    std::set<Rank> listed;
    uint64_t first_open = kNever;
    uint64_t settled = 0;
    uint64_t most = 0;
    for (const ChannelEnd& side : sides) {
      listed.insert(side.rank);
      most = std::max(most, side.Issued());
      for (const Event* event : side.events) {
        if (event->fate == Fate::kUnfinished)
          first_open = std::min(first_open, event->number);
        else
          settled = std::max(settled, event->number);
      }
    }
    for (const Rank rank : evidence_.groups[group].members) {
      const RankEvidence* shown = listed.contains(rank) ? nullptr : Current(rank);
      if (shown == nullptr) continue;
      std::optional<Counter> counter =
          shown->is_whole ? Counter{} : CounterOf(*shown, group, first_open, most);
      if (!counter && first_open != kNever) alignment_.doubtful.insert(rank);
      if (!counter) counter = {.issued = std::min(settled, first_open - 1)};
      if (counter->issued >= first_open && counter->finished < counter->issued) {
        // It has calls outstanding, and does not say which.
        alignment_.doubtful.insert(rank);
        counter = {.issued = first_open - 1};
      }
      sides.push_back({.rank = rank, .before = counter->issued, .finished = counter->finished});
    }
  }

  // Only an entry ties one of Flight Recorder's counters to its group, and their ids differ from
  // rank to rank. So a counter is known by its value, which cannot be above the peers'.
  std::optional<Counter> CounterOf(const RankEvidence& shown, size_t group, uint64_t first_open,
                                   uint64_t most) const {
    if (const auto own = shown.counters.find(group); own != shown.counters.end())
      return own->second;
    if (first_open == kNever || shown.loose_counters.empty()) return std::nullopt;
    const auto same_id = shown.loose_counters.find(evidence_.groups[group].local_id);
    if (same_id != shown.loose_counters.end() && same_id->second.issued + 1 >= first_open &&
        same_id->second.issued <= most)
      return same_id->second;
    const bool may_have_issued = std::ranges::any_of(shown.loose_counters, [&](const auto& one) {
      return one.second.issued >= first_open && one.second.issued <= most;
    });
    return may_have_issued ? std::nullopt : std::optional<Counter>({.issued = first_open - 1});
  }

  // No rank finishes a call without a root before all have run it. One that lags behind a few
  // others in a single call may only have lost its connection, as they all may have.
  void CheckDevice(size_t group, const ChannelEnd& side, const std::vector<uint64_t>& finished,
                   uint64_t start) {
    for (const Event* event : side.events) {
      if (event->fate != Fate::kUnfinished) continue;
      if (event->number < start) alignment_.doubtful.insert(side.rank);
      const size_t ahead = finished.end() - std::ranges::lower_bound(finished, event->number);
      if (ahead == 0) return;
      if (Info(KindOf(event).operation).peer == Peer::kRoot) continue;
      if (2 * ahead <= finished.size() && finished.back() == event->number) return;
      if (alignment_.stopped.insert(side.rank).second && alignment_.stopped.size() <= kMaxNotes) {
        evidence_.Note({.kind = Caveat::Kind::kDeviceStopped,
                        .ranks = {side.rank},
                        .group = evidence_.groups[group].name,
                        .call_number = event->number});
      }
      return;
    }
  }

  // A number that one member's list passes over is left out of all.
  void DropCallsThatAPeerOmits(std::vector<ChannelEnd>& sides, uint64_t start) {
    const auto is_dense = [&](const ChannelEnd& side) {
      return side.events.empty() || side.Issued() - start + 1 == side.events.size();
    };
    if (std::ranges::all_of(sides, is_dense)) return;
    std::map<uint64_t, size_t> listers;
    std::vector<uint64_t> ends;
    for (const ChannelEnd& side : sides) {
      for (const Event* event : side.events) ++listers[event->number];
      if (!side.events.empty()) ends.push_back(side.Issued());
    }
    std::ranges::sort(ends);
    for (ChannelEnd& side : sides) {
      std::erase_if(side.events, [&](Event* event) {
        const size_t reached = ends.end() - std::ranges::lower_bound(ends, event->number);
        if (listers[event->number] == reached) return false;
        if (event->fate == Fate::kUnfinished) alignment_.doubtful.insert(side.rank);
        evidence_.Skip(Skipped::kCallsThatAPeerOmits);
        event->kind = kLeftOut;
        return true;
      });
    }
  }

  // The job ran, so calls that differ only show that the windows do.
  void KeepWhatAgrees(std::vector<ChannelEnd>& sides) {
    const auto agrees = [&](size_t i) {
      return std::ranges::all_of(sides, [&](const ChannelEnd& side) {
        return i < side.events.size() && Agree(KindOf(sides[0].events[i]), KindOf(side.events[i]));
      });
    };
    size_t count = 0;
    while (agrees(count)) ++count;
    for (ChannelEnd& side : sides) {
      if (side.events.size() > count)
        evidence_.Skip(Skipped::kCallsOutsideCommonWindow, side.events.size() - count);
      alignment_.is_even = alignment_.is_even && side.events.size() == count;
      LeaveOut(side.events, count, SIZE_MAX);
    }
  }

  // Messages have no numbers that both ends share. They pair from the start, or from the end.
  void AlignMessages(const MessageChannel& channel, std::array<std::vector<Event*>, 2>& ends) {
    const RankEvidence* sender = Current(std::get<1>(channel));
    const RankEvidence* receiver = Current(std::get<2>(channel));
    if (sender == nullptr || receiver == nullptr) return;
    if (evidence_.moment == Moment::kRanWell) {
      std::vector<ChannelEnd> sides = {{.events = ends[0]}, {.events = ends[1]}};
      return KeepWhatAgrees(sides);
    }
    if (!sender->is_whole || !receiver->is_whole) {
      for (std::vector<Event*>& events : ends) {
        const auto open = std::ranges::find(events, Fate::kUnfinished, &Event::fate);
        LeaveOut(events, 0, open - events.begin());
      }
    }
    alignment_.is_even = alignment_.is_even && ends[0].size() == ends[1].size();
    for (size_t i = ends[0].size(); i < ends[1].size(); ++i) MarkIfUnmatched(ends[1][i], true);
    for (size_t i = ends[1].size(); i < ends[0].size(); ++i) MarkIfUnmatched(ends[0][i], true);
  }

  // Users know a call by PyTorch's number for it.
  void NoteWaits() {
    std::map<std::tuple<int, uint64_t, Operation>, std::vector<Rank>> waits;
    for (const auto& [rank, shown] : evidence_.ranks) {
      const auto open = std::ranges::find(shown.events, Fate::kUnfinished, &Event::fate);
      if (open == shown.events.end() || open->number == 0) continue;
      const Action& call = KindOf(&*open);
      // The ring may have wrapped past the oldest.
      const auto counter = shown.counters.find(call.group);
      if (counter == shown.counters.end() || counter->second.finished + 1 >= open->number)
        waits[{call.group, open->number, call.Shown()}].push_back(rank);
    }
    size_t count = 0;
    for (const auto& [call, ranks] : waits) {
      if (count++ == kMaxNotes) return;
      const auto [group, number, operation] = call;
      evidence_.Note({.kind = Caveat::Kind::kOldestUnfinishedCall,
                      .ranks = ranks,
                      .group = evidence_.groups[group].name,
                      .call_number = number,
                      .operation = operation});
    }
  }

  Evidence& evidence_;
  std::vector<std::vector<ChannelEnd>> collectives_;  // By group.
  std::map<MessageChannel, std::array<std::vector<Event*>, 2>> messages_;
  Alignment alignment_;
};

}  // namespace

Alignment AlignCalls(Evidence& evidence) { return CallAligner(evidence).Run(); }

}  // namespace ranktape
