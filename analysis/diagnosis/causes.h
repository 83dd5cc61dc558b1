// The fixed vocabulary of a diagnosis: how a run ended (the outcome), what kind of event started
// the trouble (the cause), and how that is known (the basis). docs/verdicts.md explains each
// outcome and cause to users, under the names that are given here.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace ranktape {

enum class Outcome : uint8_t { kOk, kHang, kCrash, kCorruption, kUnknown };
inline constexpr std::string_view kOutcomeNames[] = {"ok", "hang", "crash", "corruption",
                                                     "unknown"};
inline std::string Name(Outcome outcome) {
  return std::string(kOutcomeNames[static_cast<int>(outcome)]);
}

// How a finding is known. One that rests on several kinds of evidence has the weakest of them.
enum class Basis : uint8_t {
  // The tape shows it: an error code, a signal, paired calls that differ, or a cycle of waits.
  kObserved,
  // It follows from comparing what the tape shows, such as a rank with the other ranks or with its
  // own earlier steps.
  kInferred,
  // It depends on words in a message or in a file's name, on step counts alone, or on a blocking
  // rule that does not always hold.
  kGuessed,
};
inline constexpr std::string_view kBasisNames[] = {"observed", "inferred", "guessed"};
inline std::string Name(Basis basis) { return std::string(kBasisNames[static_cast<int>(basis)]); }

enum class Cause : uint8_t {
  kNone,
  kOom,
  kDeviceError,
  kNcclError,
  kIoError,
  kTornRead,
  kFileRace,
  kRankDeath,
  kException,
  kEarlyExit,
  kMissingCall,
  kExtraCall,
  kMismatch,
  kDeadlock,
  kStall,
  kTransport,
  kUnknown,
};

// What the ranks' calls look like when a cause has struck.
enum class CauseFamily : uint8_t {
  kDifferentCalls,  // The members of a group made different calls.
  kUnmetCalls,      // The calls agree, but a member left or waits elsewhere.
  kOther,
};

struct CauseInfo {
  Cause cause;
  std::string_view name;
  CauseFamily family = CauseFamily::kOther;
};

// One row for each cause. Of two findings at the same moment, the one in the higher row is taken as
// the first cause: `oom` wins over the `exception` that reports it.
inline constexpr CauseInfo kCauses[] = {
    {Cause::kNone, "none"},
    {Cause::kOom, "oom"},
    {Cause::kDeviceError, "device-error"},
    {Cause::kNcclError, "nccl-error"},
    {Cause::kIoError, "io-error"},
    {Cause::kTornRead, "torn-read"},
    {Cause::kFileRace, "file-race"},
    {Cause::kRankDeath, "rank-death"},
    {Cause::kException, "exception"},
    {Cause::kEarlyExit, "early-exit", CauseFamily::kUnmetCalls},
    {Cause::kMissingCall, "missing-call", CauseFamily::kDifferentCalls},
    {Cause::kExtraCall, "extra-call", CauseFamily::kDifferentCalls},
    {Cause::kMismatch, "mismatch", CauseFamily::kDifferentCalls},
    {Cause::kDeadlock, "deadlock", CauseFamily::kUnmetCalls},
    {Cause::kStall, "stall"},
    {Cause::kTransport, "transport"},
    {Cause::kUnknown, "unknown"},
};
static_assert(std::size(kCauses) == static_cast<size_t>(Cause::kUnknown) + 1,
              "each cause needs a row");

// The index of the cause's row in kCauses. The lower index wins a tie.
constexpr size_t PrecedenceOf(Cause cause) {
  return std::ranges::find(kCauses, cause, &CauseInfo::cause) - kCauses;
}
constexpr CauseFamily FamilyOf(Cause cause) { return kCauses[PrecedenceOf(cause)].family; }
inline std::string Name(Cause cause) { return std::string(kCauses[PrecedenceOf(cause)].name); }

}  // namespace ranktape
