// Turns two sides' different calls in one slot into a finding: who left out or added which call, or
// left a loop early, and at which line the programs parted. divergence.cc finds the slot.
#pragma once

#include "analysis/diagnosis/calls/edits.h"
#include "analysis/diagnosis/calls/sides.h"
#include "analysis/diagnosis/finding.h"

namespace ranktape {

class Difference {
 public:
  // `most` is the largest side. With `has_majority` it is taken to be right.
  Difference(const ChannelView& view, size_t slot, const Side& most, const Side& odd,
             bool has_majority)
      : view_(view), slot_(slot), most_(most), odd_(odd), has_majority_(has_majority) {}

  // Both give a `mismatch` if they find nothing better. With no majority, the culprit is the side
  // that broke its own routine, if only one did.
  Finding Explain(const Edit& edit) const;
  Finding ExplainWithoutEdit() const;

  Finding Mismatch() const;

 private:
  Position Where(const Side& side) const { return view_.Where(side.members[0], slot_); }
  const Side& OtherThan(const Side& side) const { return &side == &odd_ ? most_ : odd_; }
  const Side* BreakerOfRoutine() const;
  const Side* Culprit() const { return has_majority_ ? &odd_ : BreakerOfRoutine(); }
  Finding Start(Cause cause, const Side* culprit, const Action* call) const;
  Finding MadeByOneSide(const Side& maker, const Side* culprit, const Action* call,
                        size_t count) const;
  Finding LeftLoop(const Side& leaver) const;

  const ChannelView& view_;
  size_t slot_;
  const Side& most_;
  const Side& odd_;
  bool has_majority_;
};

// Traces a finding about the partition's calls back to the line where the sides parted. That line
// becomes the site if both ran the line of the call, as they do with backward() or trainer.fit().
void NameBranch(const ChannelView& view, const Partition& partition, Finding& finding);

}  // namespace ranktape
