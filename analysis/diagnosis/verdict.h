// The answer to "what went wrong?", as docs/verdicts.md describes it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tape/job/history.h"

namespace ranktape {

enum class Outcome : uint8_t { kOk, kHang, kCrash, kCorruption, kUnknown };
inline constexpr std::string_view kOutcomeNames[] = {"ok", "hang", "crash", "corruption",
                                                     "unknown"};

// Where two fit one event, the earlier wins.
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
inline constexpr std::string_view kCauseNames[] = {
    "none",      "oom",        "device-error", "nccl-error", "io-error",     "torn-read",
    "file-race", "rank-death", "exception",    "early-exit", "missing-call", "extra-call",
    "mismatch",  "deadlock",   "stall",        "transport",  "unknown"};
static_assert(std::size(kCauseNames) == static_cast<size_t>(Cause::kUnknown) + 1);

// What the tape shows of a cause.
enum class CauseFamily : uint8_t {
  kDifferentCalls,  // The members of a group made different calls.
  kUnmetCalls,      // The calls agree, but a member left or waits elsewhere.
  kOther,
};

constexpr CauseFamily FamilyOf(Cause cause) {
  switch (cause) {
    case Cause::kMissingCall:
    case Cause::kExtraCall:
    case Cause::kMismatch:
      return CauseFamily::kDifferentCalls;
    case Cause::kEarlyExit:
    case Cause::kDeadlock:
      return CauseFamily::kUnmetCalls;
    case Cause::kNone:
    case Cause::kOom:
    case Cause::kDeviceError:
    case Cause::kNcclError:
    case Cause::kIoError:
    case Cause::kTornRead:
    case Cause::kFileRace:
    case Cause::kRankDeath:
    case Cause::kException:
    case Cause::kStall:
    case Cause::kTransport:
    case Cause::kUnknown:
      break;
  }
  return CauseFamily::kOther;
}

inline std::string Name(Outcome o) { return std::string(kOutcomeNames[static_cast<int>(o)]); }
inline std::string Name(Cause cause) { return std::string(kCauseNames[static_cast<int>(cause)]); }

// Empty if there is none.
std::string UsualFix(Cause cause);
inline constexpr char kFixForThreads[] =
    "Give each thread a group of its own, or make all calls from one thread.";

// Ranks that got equally far. Empty strings are null in JSON, here and below.
struct Progress {
  std::vector<Rank> ranks;
  uint64_t calls = 0;
  uint64_t steps = 0;
  uint64_t completed = 0;  // The calls that each of them saw finish.
  std::string state;       // finished, failed, killed, waiting, busy, running or cut
  std::string op;
  std::string site;
};

struct Hazard {
  Cause cause = Cause::kNone;
  std::string path;
  std::string site;
  std::string what;
  std::string stack;  // Frames, innermost first, one on each line.
};

// A device, as it was when an allocation failed.
struct Memory {
  struct Holder {
    std::string site;
    Rank rank = 0;
    uint64_t bytes = 0;
    uint64_t count = 0;
  };
  std::string kind;  // exhaustion, fragmentation, growth, other-rank, injected or unknown
  Rank device = 0;   // The rank whose own it is.
  uint64_t request = 0;
  uint64_t capacity = 0;  // 0 if unknown.
  uint64_t live = 0;
  uint64_t cached = 0;
  uint64_t others = 0;          // What other ranks had there.
  std::vector<Holder> holders;  // The largest.
};

struct Comparison;

struct Verdict {
  Outcome outcome = Outcome::kOk;
  Cause cause = Cause::kNone;
  std::vector<Rank> culprits;
  std::string site;
  std::optional<uint64_t> step;
  int ranks = 0;
  std::vector<Progress> progress;
  std::string summary;  // One sentence.
  std::vector<std::string> chain;
  std::vector<std::string> stack;  // Of the cause, innermost first.
  std::string fix;                 // The usual one.
  std::optional<Memory> memory;
  bool is_confident = true;  // No rank is missing from the tape, or cut short.
  bool blames_earlier_run = false;
  std::string reproduce;  // A command. Whoever knows the tape's name fills it in.
  std::vector<Hazard> hazards;
  std::vector<FaultStatus> faults;
  std::vector<std::string> notes;
  std::string engine;
  size_t attempt = 0;
  size_t attempts = 1;
  std::vector<Library> libraries;
  std::shared_ptr<const Comparison> fidelity;  // Of a replay: its source against its own run.
  // The cause's program and action, as in a Position.
  std::optional<std::pair<size_t, size_t>> where;

  std::string Signature() const;
  bool AllFaultsFired() const;
};

}  // namespace ranktape
