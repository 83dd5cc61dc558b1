// The members of one channel, split by what they did in a slot.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnosis/finding.h"
#include "model/wait_graph.h"

namespace ranktape {

// The members that made equal calls, or that are absent.
struct Side {
  std::vector<size_t> members;
  std::vector<Rank> ranks;
  const Action* call = nullptr;  // The first member's. Null for the absent.
};

// How a slot splits its members. The absent come last.
struct Split {
  size_t slot = 0;
  std::vector<Side> sides;

  const Side& Largest() const;
  // Those outside the largest side, or none if that is no majority.
  std::vector<Rank> Minority() const;
};

class ChannelView {
 public:
  ChannelView(const Job& job, const Devices& devices, int channel)
      : job_(job), devices_(devices), channel_(devices.channels()[channel]) {}

  const Job& job() const { return job_; }
  const Devices::Channel& channel() const { return channel_; }
  size_t Length(size_t member) const { return devices_.Length(channel_, member); }
  // Past a member's last call, its program's end.
  Position Where(size_t member, size_t slot) const;
  const Action& CallOf(size_t member, size_t slot) const;
  // Whether the member has made this call before.
  bool IsRoutine(size_t member, size_t slot) const;
  bool LeftCleanly(Rank rank) const;
  bool AllAreGone() const;

  enum class By : uint8_t {
    kTerms,    // What the calls compute. The absent are those that have left.
    kArrival,  // The same, with all that have not come.
    kOrigin,   // Also their sites, and the steps before them. It ignores the absent.
  };
  // `ignored` is by member, or empty.
  Split SplitAt(size_t slot, By by, const std::vector<bool>& ignored = {}) const;
  // "rank 0 reached ..., but ranks 1-3 reached ..."
  std::string Describe(const Split& split) const;

 private:
  const Job& job_;
  const Devices& devices_;
  const Devices::Channel& channel_;
};

}  // namespace ranktape
