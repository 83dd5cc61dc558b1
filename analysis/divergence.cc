#include "analysis/divergence.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/errors.h"

namespace ranktape {
namespace {

using Purpose = Devices::Purpose;

// How many calls may be left out or added, and how many earlier places are tried for that.
constexpr size_t kMaxShift = 64;
constexpr size_t kMaxTries = 256;
// The most calls that a loop is taken to have.
constexpr size_t kMaxPeriod = 4096;

// What two calls must share in order to compute what was meant.
auto Terms(const Action& call) {
  const OperationInfo& info = Info(call.operation);
  const bool is_message = IsPointToPoint(call.operation);
  return std::tuple(is_message ? Operation::kSend : call.operation,
                    call.outer == Operation::kBarrier, call.dtype, call.amount,
                    is_message ? Member{} : call.peer,
                    info.reduces ? call.reduction : Reduction::kSum);
}

bool IsSameCall(const Action& a, const Action& b) {
  return Terms(a) == Terms(b) && a.site == b.site;
}

// The members of a slot that made equal calls, or that are gone without one.
struct Side {
  std::vector<size_t> members;
  std::vector<Rank> ranks;
  const Devices::Call* call = nullptr;  // The first member's. Null for those that are gone.
};

class ChannelCheck {
 public:
  ChannelCheck(const Job& job, const WaitGraph& graph, int channel)
      : job_(job), devices_(graph.devices()), channel_(devices_.channels()[channel]) {}

  // `awaited` is the first slot that stuck ranks wait in, if any.
  std::optional<Finding> Run(std::optional<size_t> awaited) {
    for (slot_ = 0; slot_ < channel_.started.size(); ++slot_) {
      if (!SplitIntoSides()) continue;
      const bool has_absent = sides_.back().call == nullptr;
      // A rank that left cleanly matters if somebody waits for it, or everybody has left.
      if (has_absent && sides_.size() == 2 && !awaited && !AllAreGone()) return std::nullopt;
      Finding finding = Explain();
      const bool completed = std::all_of(sides_.begin(), sides_.end(), [](const Side& side) {
        return side.call == nullptr || side.call->done;
      });
      const bool hangs = awaited || (!completed && devices_.SlotClashes(channel_, slot_));
      finding.outcome = hangs && !AllAreGone() ? Outcome::kHang : Outcome::kCorruption;
      // Gloo fails on a message that is longer than it expects.
      if (hangs && AllAreGone() && job_.groups[channel_.group].on_host)
        finding.outcome = Outcome::kCrash;
      return finding;
    }
    return std::nullopt;
  }

  std::optional<Finding> RunOnCycle(size_t slot) {
    slot_ = slot;
    in_cycle_ = true;
    std::optional<Finding> finding = SplitIntoSides() ? FindHandledError(false) : std::nullopt;
    // The waits themselves say who is where.
    if (finding) finding->chain.pop_back();
    return finding;
  }

 private:
  const Action& CallOf(size_t member, size_t slot) const {
    return devices_.ActionOf(*devices_.CallAt(channel_, member, slot));
  }
  size_t Length(size_t member) const { return channel_.calls[member].size(); }
  Position Where(size_t member, size_t slot) const {
    const size_t rank = channel_.members[member];
    const Devices::Call* call = devices_.CallAt(channel_, member, slot);
    return {rank, call != nullptr ? call->action : job_.programs[rank].actions.size()};
  }
  bool LeftCleanly(Rank rank) const {
    const End& end = job_.programs[rank].end;
    return !end.Failed() && (end.IsGone() || devices_.HasLeft(rank, channel_.group));
  }
  bool AllAreGone() const {
    return std::all_of(channel_.members.begin(), channel_.members.end(), [&](Rank rank) {
      return rank != kNoRank && job_.programs[rank].end.IsGone();
    });
  }

  // Returns whether there is more than one side.
  bool SplitIntoSides() {
    sides_.clear();
    Side gone;
    for (size_t member = 0; member < channel_.members.size(); ++member) {
      const Rank rank = channel_.members[member];
      const Devices::Call* call = devices_.CallAt(channel_, member, slot_);
      Side* side = &gone;
      if (call != nullptr) {
        const auto same = std::find_if(sides_.begin(), sides_.end(), [&](const Side& other) {
          return channel_.purpose > Purpose::kMessages ||
                 Terms(devices_.ActionOf(*other.call)) == Terms(devices_.ActionOf(*call));
        });
        side = same != sides_.end() ? &*same : &sides_.emplace_back(Side{.call = call});
      } else if (rank == kNoRank || !(in_cycle_ || LeftCleanly(rank))) {
        continue;
      }
      side->members.push_back(member);
      side->ranks.push_back(rank);
    }
    if (!gone.members.empty()) sides_.push_back(gone);
    return sides_.size() > 1;
  }

  std::string Describe() const {
    std::vector<std::string> parts;
    for (size_t i = 0; i < std::min<size_t>(sides_.size(), 4); ++i) {
      const Side& side = sides_[i];
      parts.push_back(NameRanks(side.ranks) +
                      (side.call == nullptr
                           ? " had already left"
                           : " reached " + DescribeAction(job_, devices_.ActionOf(*side.call))));
    }
    return absl::StrJoin(parts, ", but ") + (sides_.size() > 4 ? ", and so on" : "");
  }

  Finding Explain() const {
    const auto by_size = [](const Side& a, const Side& b) {
      return a.ranks.size() < b.ranks.size();
    };
    const Side& most = *std::max_element(sides_.begin(), sides_.end(), by_size);
    std::vector<Rank> minority;
    const Side* odd = nullptr;
    for (const Side& side : sides_) {
      if (&side == &most) continue;
      minority.insert(minority.end(), side.ranks.begin(), side.ranks.end());
      if (odd == nullptr) odd = &side;
    }
    const bool has_majority = most.ranks.size() > minority.size();
    std::optional<Finding> shifted;
    if (has_majority && sides_.size() == 2 && channel_.purpose == Purpose::kCollectives) {
      shifted = FindShift(most, *odd);
    }
    // An old error does not explain a call too many.
    const bool is_extra = shifted && shifted->cause == Cause::kExtraCall;
    if (std::optional<Finding> error = FindHandledError(is_extra)) return *error;
    Finding finding = shifted ? *shifted : Classify(most, *odd, has_majority);
    if (finding.cause != Cause::kEarlyExit)
      finding.culprits = has_majority ? minority : std::vector<Rank>{};
    if (finding.cause == Cause::kMismatch && !has_majority && !AllSitesAgree())
      finding.site = finding.stack = 0;
    finding.chain.push_back(Describe());
    return finding;
  }

  bool AllSitesAgree() const {
    return std::all_of(sides_.begin(), sides_.end(), [&](const Side& side) {
      return side.call != nullptr &&
             devices_.ActionOf(*side.call).site == devices_.ActionOf(*sides_[0].call).site;
    });
  }

  // Whether the member has made this call before.
  bool IsRoutine(size_t member, size_t slot) const {
    for (size_t before = slot; before-- > 0;) {
      if (IsSameCall(CallOf(member, before), CallOf(member, slot))) return true;
    }
    return false;
  }

  Finding Classify(const Side& most, const Side& odd, bool has_majority) const {
    const Side& last = sides_.back();
    if (last.call == nullptr && sides_.size() == 2 && !(has_majority && &last == &most)) {
      Finding finding = FindingAtEnd(job_, last.ranks[0], Cause::kEarlyExit);
      finding.culprits = last.ranks;
      finding.chain = {
          NameRanks(last.ranks) +
          (job_.programs[last.ranks[0]].end.IsGone() ? " exited with code 0" : " left the group") +
          " while others still needed " + (last.ranks.size() == 1 ? "it" : "them")};
      return finding;
    }
    const size_t member = odd.call != nullptr ? odd.members[0] : most.members[0];
    Finding finding = FindingAt(job_, Where(member, slot_), Cause::kMismatch);
    const auto left_loop = [&](const Side& left, const Side& stayed) {
      return left.call == nullptr ||
             (stayed.call != nullptr && IsRoutine(stayed.members[0], slot_) &&
              devices_.ActionOf(*left.call).outer == Operation::kBarrier &&
              devices_.ActionOf(*stayed.call).outer != Operation::kBarrier);
    };
    if (has_majority && left_loop(most, odd)) {
      finding.cause = Cause::kExtraCall;
      finding.chain = {NameRanks(odd.ranks) + " made a call that the others never made"};
    } else if (has_majority && odd.call != nullptr && left_loop(odd, most)) {
      finding.cause = Cause::kMissingCall;
      finding.site = CallOf(most.members[0], slot_).site;
      finding.stack = CallOf(most.members[0], slot_).stack;
      finding.chain = {NameRanks(odd.ranks) + " left a loop before the others"};
    } else {
      finding.chain = {"calls that were paired in group " + job_.groups[channel_.group].name +
                       " differ"};
    }
    return finding;
  }

  // The call that a member made, or past its last one, the call that came next the time before.
  // Null if there is no such time.
  const Action* Expected(size_t member, size_t slot) const {
    if (slot < Length(member)) return &CallOf(member, slot);
    const size_t last = Length(member) - 1;
    if (job_.programs[channel_.members[member]].end.IsGone()) return nullptr;
    for (size_t period = 1; period <= std::min(last, kMaxPeriod); ++period) {
      if (!IsSameCall(CallOf(member, last - period), CallOf(member, last))) continue;
      return slot - period < last ? &CallOf(member, slot - period) : nullptr;
    }
    return nullptr;
  }

  // Whether `ahead`, from `slot` on, makes the calls that `behind` makes `shift` slots later.
  bool Aligns(size_t ahead, size_t behind, size_t slot, size_t shift) const {
    size_t i = slot;
    for (; i < Length(ahead); ++i) {
      // A guess at what a blocked rank would do next serves only where nothing is known.
      const Action* other =
          i == slot || i + shift < Length(behind) ? Expected(behind, i + shift) : nullptr;
      if (other == nullptr) break;
      if (!IsSameCall(CallOf(ahead, i), *other)) return false;
    }
    return i > slot && i + shift > slot_;
  }

  // In a loop, one call that differs also lines up as one that was added. It is not, if it comes
  // from the same line, or if the histories agree after it and are equally long.
  bool IsReplaced(size_t usual, size_t other, size_t slot) const {
    if (slot != slot_) return false;
    if (CallOf(usual, slot).site != 0 && CallOf(usual, slot).site == CallOf(other, slot).site)
      return true;
    return Length(usual) == Length(other) && Aligns(usual, other, slot + 1, 0);
  }

  // A call that was left out or added may pair silently for a while. Only the sites then differ.
  std::optional<Finding> FindShift(const Side& most, const Side& odd) const {
    const size_t usual = most.members[0];
    const size_t other = odd.members[0];
    size_t tries = 0;
    for (size_t slot = 0; slot <= slot_ && slot < std::min(Length(usual), Length(other)); ++slot) {
      if (IsSameCall(CallOf(usual, slot), CallOf(other, slot))) continue;
      if (++tries > kMaxTries || IsReplaced(usual, other, slot)) break;
      for (size_t shift = 1; shift <= kMaxShift; ++shift) {
        const bool is_missing = Aligns(other, usual, slot, shift);
        const bool is_extra = Aligns(usual, other, slot, shift);
        // Two calls in swapped order line up in both directions. So do the two calls of a short
        // loop, of which a rank more likely left one out than made the other twice.
        if (is_missing && is_extra && slot + shift < Length(usual)) break;
        if (!is_missing && !is_extra) continue;
        const Action& call = CallOf(is_missing ? usual : other, slot);
        Finding finding = FindingAt(job_, Where(other, slot),
                                    is_missing ? Cause::kMissingCall : Cause::kExtraCall);
        finding.site = call.site;
        finding.stack = call.stack;
        finding.chain = {NameRanks(odd.ranks) + (is_missing ? " left out " : " made an extra ") +
                         DescribeAction(job_, call)};
        return finding;
      }
    }
    return std::nullopt;
  }

  // The indices of the member's failed actions before the slot.
  std::vector<size_t> ErrorsBefore(size_t member) const {
    const Position where = Where(member, slot_);
    std::vector<size_t> errors = DeviceErrors(job_.programs[where.program]);
    std::erase_if(errors, [&](size_t index) { return index >= where.action; });
    return errors;
  }

  // A rank that skips a batch runs one step ahead from then on. Its calls pair with its peers'
  // earlier ones for as long as both repeat themselves, so the error may lie far back: but not
  // before a call that was made only once and still paired.
  bool LedHere(size_t member, size_t error, const Side& peers, bool only_fresh) const {
    const Position here = Where(member, slot_);
    if (WasSkippedOn(job_.programs[here.program], error)) return true;
    // It is the peers that left, or that did something new while this rank kept to its routine.
    if (peers.call == nullptr) return false;
    const bool has_routine = CountsBefore(job_, {here.program, error}).steps > 0;
    if (has_routine && slot_ < Length(member) && IsRoutine(member, slot_) &&
        !IsRoutine(peers.members[0], slot_))
      return false;
    if (IsFresh(job_, error, here)) return true;
    if (only_fresh) return false;
    size_t first = slot_;
    while (first > 0 && Where(member, first - 1).action > error) --first;
    if (first == slot_) return true;
    std::map<std::pair<decltype(Terms(Action{})), TextId>, int> uses;
    const size_t peer = peers.members[0];
    for (size_t slot = 0; slot < Length(peer); ++slot)
      ++uses[{Terms(CallOf(peer, slot)), CallOf(peer, slot).site}];
    for (size_t slot = first; slot <= slot_ && slot < Length(peer); ++slot) {
      if (uses[{Terms(CallOf(peer, slot)), CallOf(peer, slot).site}] == 1) return false;
    }
    return true;
  }

  std::optional<Finding> FindHandledError(bool only_fresh) const {
    std::vector<std::pair<size_t, size_t>> bounds;  // Each side's fewest and most errors.
    for (const Side& side : sides_) {
      auto& [fewest, most] = bounds.emplace_back(SIZE_MAX, 0);
      for (const size_t member : side.members) {
        const size_t count = ErrorsBefore(member).size();
        fewest = std::min(fewest, count);
        most = std::max(most, count);
      }
    }
    const size_t clean = std::min_element(bounds.begin(), bounds.end(),
                                          [](auto a, auto b) { return a.second < b.second; }) -
                         bounds.begin();
    std::optional<Finding> finding;
    std::vector<Rank> culprits;
    for (size_t i = 0; i < sides_.size(); ++i) {
      if (bounds[i].first <= bounds[clean].second) continue;
      const size_t member = sides_[i].members[0];
      const size_t error = ErrorsBefore(member).back();
      if (!LedHere(member, error, sides_[clean], only_fresh)) continue;
      if (!finding) finding = BlameError(job_, {Where(member, slot_).program, error}, true);
      culprits.insert(culprits.end(), sides_[i].ranks.begin(), sides_[i].ranks.end());
    }
    if (!finding) return std::nullopt;
    finding->culprits = culprits;
    finding->chain.push_back("from then on " + NameRanks(culprits) +
                             (culprits.size() == 1 ? " was" : " were") + " out of step with " +
                             NameRanks(sides_[clean].ranks));
    finding->chain.push_back(Describe());
    return finding;
  }

  const Job& job_;
  const Devices& devices_;
  const Devices::Channel& channel_;
  size_t slot_ = 0;
  bool in_cycle_ = false;
  std::vector<Side> sides_;
};

}  // namespace

std::optional<Finding> FindErrorBehindCycle(const Job& job, const WaitGraph& graph,
                                            WaitGraph::Slot slot) {
  const Purpose purpose = graph.devices().channels()[slot.channel].purpose;
  if (purpose == Purpose::kInit || purpose == Purpose::kSplit) return std::nullopt;
  return ChannelCheck(job, graph, slot.channel).RunOnCycle(slot.index);
}

std::vector<Finding> FindDivergences(const Job& job, const WaitGraph& graph) {
  std::map<int, size_t> awaited;
  for (const WaitGraph::Slot slot : graph.SlotsBehindStuckRanks())
    awaited.try_emplace(slot.channel, slot.index);
  std::vector<Finding> findings;
  const std::vector<Devices::Channel>& channels = graph.devices().channels();
  for (int id = 0; id < static_cast<int>(channels.size()); ++id) {
    const auto slot = awaited.find(id);
    if (slot == awaited.end() && channels[id].purpose > Purpose::kMessages) continue;
    auto finding = ChannelCheck(job, graph, id)
                       .Run(slot == awaited.end() ? std::nullopt : std::optional(slot->second));
    if (finding) findings.push_back(*std::move(finding));
  }
  return findings;
}

}  // namespace ranktape
