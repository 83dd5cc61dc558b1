// The facts that a finding can state about collectives and messages that did not match between
// ranks. The checks in this folder fill them in, and report/sentences/calls.cc turns each into one
// sentence. finding.h explains the fields that facts have in common.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "tape/job/action.h"

namespace ranktape::fact {

// Calls that were paired in a group differ in their operation, size, type, root or reduction.
struct CallsDiffer {
  int group = 0;
  // The ranks that made another call in place of the majority's, and where they made it. Empty if
  // there is no majority, or if more than that one call differs.
  std::vector<Rank> minority;
  TextId site = 0;
  bool operator==(const CallsDiffer&) const = default;
};

// What each member of a group did at the first place where their calls could not be paired.
struct MembersDisagree {
  struct Side {
    std::vector<Rank> ranks;
    const Action* call = nullptr;  // Null if these ranks had exited or left the group.
    bool operator==(const Side&) const = default;
  };
  std::vector<Side> sides;
  bool operator==(const MembersDisagree&) const = default;
};

// The ranks left out `count` calls in a row, of which `call` is the first.
struct CallsLeftOut {
  std::vector<Rank> ranks;
  const Action* call = nullptr;
  size_t count = 1;
  std::optional<uint64_t> step;  // Set if it was found by comparing the rank's own steps.
  bool operator==(const CallsLeftOut&) const = default;
};

// The ranks made `count` calls too many, of which `call` is the first.
struct CallsAdded {
  std::vector<Rank> ranks;
  const Action* call = nullptr;
  size_t count = 1;
  std::optional<uint64_t> step;  // Set if it was found by comparing the rank's own steps.
  bool operator==(const CallsAdded&) const = default;
};

// Only these ranks made `count` calls, of which `call` is the first. No majority says whether they
// added the calls or their peers left them out.
struct CallsMadeBySome {
  std::vector<Rank> ranks;
  const Action* call = nullptr;
  size_t count = 1;
  bool operator==(const CallsMadeBySome&) const = default;
};

// The ranks made the same calls as `others`, but made `call` sooner.
struct CallMadeEarly {
  std::vector<Rank> ranks;
  const Action* call = nullptr;
  std::vector<Rank> others;
  bool operator==(const CallMadeEarly&) const = default;
};

// In one step a rank made its usual calls, while its partner and other ranks all added `call` or
// all left it out.
struct KeptUsualCalls {
  Rank rank = 0;
  uint64_t step = 0;
  const Action* call = nullptr;
  bool others_added = false;
  bool operator==(const KeptUsualCalls&) const = default;
};

// The ranks made `call` after the majority had left the loop or the job.
struct CallNeverMatched {
  std::vector<Rank> ranks;
  const Action* call = nullptr;
  bool operator==(const CallNeverMatched&) const = default;
};

// The ranks reached a call past a loop, while the others made that loop's `call` again.
struct LeftLoopEarly {
  std::vector<Rank> ranks;
  const Action* call = nullptr;
  bool operator==(const LeftLoopEarly&) const = default;
};

// The ranks were gone from a group in which the other members still made calls.
struct LeftGroupEarly {
  std::vector<Rank> ranks;
  bool has_exited = false;  // They exited with code 0. Otherwise they only gave up the group.
  bool operator==(const LeftGroupEarly&) const = default;
};

// The ranks ran a line that `others` did not run, or passed by one that the others ran.
struct TookOtherBranch {
  std::vector<Rank> ranks;
  std::vector<Rank> others;
  TextId site = 0;
  bool ran_it = false;
  bool is_routine = false;  // Both sides had run the line in each of their earlier steps.
  bool operator==(const TookOtherBranch&) const = default;
};

// In the middle of a step, the ranks went back to the top of their loop.
struct SkippedBatch {
  std::vector<Rank> ranks;
  uint64_t step = 0;
  TextId last_site = 0;     // The last line that they ran of the batch.
  TextId skipped_site = 0;  // The line that their peers ran next.
  bool operator==(const SkippedBatch&) const = default;
};

// The ranks made their next call from a `finally` or `except` block, while this was unwinding.
struct RaisedBeforeCall {
  std::vector<Rank> ranks;
  TextId exception = 0;
  TextId site = 0;
  bool operator==(const RaisedBeforeCall&) const = default;
};

// Shortly before their calls diverged, ranks handled a signal.
struct SignalHandled {
  struct InStep {
    std::vector<Rank> ranks;
    uint64_t step = 0;
    bool operator==(const InStep&) const = default;
  };
  int signal = 0;
  std::vector<InStep> steps;
  std::vector<Rank> others;  // Those that did not get it.
  bool operator==(const SignalHandled&) const = default;
};

// The ranks took part in creating groups, but not in the same ones.
struct GroupsDiffer {
  struct Side {
    std::vector<Rank> ranks;
    TextId members = 0;  // Of the group that these ranks created.
    bool operator==(const Side&) const = default;
  };
  std::vector<Side> sides;
  TextId site = 0;
  bool operator==(const GroupsDiffer&) const = default;
};

// Ranks that had created different groups under one name ended up in this communicator together.
struct WrongRanksJoined {
  int group = 0;
  bool operator==(const WrongRanksJoined&) const = default;
};

// Two threads of each rank call into one group, and a different one came first on different ranks.
struct ThreadsRaced {
  int group = 0;
  bool operator==(const ThreadsRaced&) const = default;
};

// An injected fault skipped, repeated, swapped or changed a rank's call.
struct FaultChangedCall {
  Rank rank = 0;
  FaultKind kind = FaultKind::kSkipCall;
  TextId site = 0;
  bool operator==(const FaultChangedCall&) const = default;
};

// After a fault had changed a call, all calls still paired, and so gave wrong results.
struct CallsStillPaired {
  bool operator==(const CallsStillPaired&) const = default;
};

// After an error, the ranks' calls no longer lined up with those of `peers`.
struct FellOutOfStep {
  std::vector<Rank> ranks;
  std::vector<Rank> peers;
  bool operator==(const FellOutOfStep&) const = default;
};

// Calls in a group that agree in size and type were paired, though they belong to different places
// in the program.
struct WrongCallsPaired {
  int group = 0;
  bool operator==(const WrongCallsPaired&) const = default;
};

// Each of the ranks skipped as many batches as the others, but not in the same steps.
struct SkippedDifferentBatches {
  std::vector<Rank> ranks;
  bool operator==(const SkippedDifferentBatches&) const = default;
};

// Between the ranks' skips, calls of different batches were paired.
struct BatchesMixed {
  bool operator==(const BatchesMixed&) const = default;
};

// After a handled error, calls of different steps were paired, and a replay saw wrong results.
struct StepsMixed {
  bool operator==(const StepsMixed&) const = default;
};

// A replay's worker checked the data of a call or a file, and it was wrong.
struct WrongData {
  TextId source = 0;  // The operation or the path.
  bool operator==(const WrongData&) const = default;
};

using AboutCalls =
    std::variant<CallsDiffer, MembersDisagree, CallsLeftOut, CallsAdded, CallsMadeBySome,
                 CallMadeEarly, KeptUsualCalls, CallNeverMatched, LeftLoopEarly, LeftGroupEarly,
                 ThreadsRaced, FaultChangedCall, CallsStillPaired, FellOutOfStep, WrongCallsPaired,
                 SkippedDifferentBatches, BatchesMixed, StepsMixed, WrongData, TookOtherBranch,
                 SkippedBatch, RaisedBeforeCall, SignalHandled, GroupsDiffer, WrongRanksJoined>;

}  // namespace ranktape::fact
