// Turns two sides' different calls into a finding: who left out or added which call, or left a loop
// early, and at which line the programs parted. divergence.cc and departures.cc find the calls.
#pragma once

#include <utility>
#include <vector>

#include "analysis/diagnosis/calls/edits.h"
#include "analysis/diagnosis/finding.h"

namespace ranktape {

// So many ranks of a party have their lines compared.
inline constexpr size_t kPlacesOfParty = 3;

// Ranks that came to the same call.
struct Party {
  std::vector<Rank> ranks;
  // Where the first few of them made it, or the ends of their programs if they made none.
  std::vector<Position> places;
  const Action* call = nullptr;
};

class Difference {
 public:
  // `most` is the larger party. With `has_majority` it is taken to be right.
  Difference(const Job& job, Party most, Party odd, bool has_majority)
      : job_(job), most_(std::move(most)), odd_(std::move(odd)), has_majority_(has_majority) {}

  // Both give a `mismatch` if they find nothing better. With no majority, the culprit is the party
  // that broke its own routine, if only one did.
  Finding Explain(const Edit& edit) const;
  Finding ExplainWithoutEdit() const;

  Finding Mismatch() const;

  // Traces a finding about these calls back to the line where the parties parted. That line becomes
  // the site if both ran the line of the call, as they do with backward() or trainer.fit().
  void NameBranch(Finding& finding) const;

 private:
  const Party& OtherThan(const Party& party) const { return &party == &odd_ ? most_ : odd_; }
  const Party* Culprit() const;
  Finding Start(Cause cause, const Party* culprit, const Action* call) const;
  Finding MadeByOneSide(const Party& maker, const Party* culprit, const Action* call,
                        size_t count) const;
  Finding LeftLoop(const Party& leaver) const;
  bool TraceToSkippedBatch(const Party& ahead, Finding& finding) const;

  const Job& job_;
  Party most_;
  Party odd_;
  bool has_majority_;
};

}  // namespace ranktape
