// A job as one program of actions per rank: what text tapes, recorded tapes and the model's runs
// all become. A history is a job whose actions carry times, so that it also says what came back.
#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tape/record.h"

namespace ranktape {

// A global rank.
using Rank = int32_t;
inline constexpr Rank kNoRank = -1;

// A rank within a group.
enum class Member : int32_t {};
constexpr int Index(Member member) { return static_cast<int>(member); }

// Far above today's largest jobs; it bounds what a bad file can make us allocate.
inline constexpr int kMaxRanks = 1 << 20;
// 256 TiB. Sums of such sizes, and a buffer for a whole group, stay within 64 bits.
inline constexpr uint64_t kMaxBytes = uint64_t{1} << 48;

using TextId = uint32_t;  // 0 is the empty text.

class Texts {
 public:
  Texts() { Add(""); }
  Texts(const Texts& other) { *this = other; }
  Texts(Texts&&) = default;
  Texts& operator=(const Texts& other);
  Texts& operator=(Texts&&) = default;

  TextId Add(std::string_view text);
  const std::string& operator[](TextId id) const { return texts_[id]; }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, TextId> ids_;
};

enum class Act : uint8_t {
  kCall,        // operation, group, stream, dtype, amount: count, peer, name: shape
  kBatchBegin,  // The calls up to kBatchEnd are launched together.
  kBatchEnd,
  kInit,          // group
  kSplit,         // group: the parent, whose members all meet here
  kDestroy,       // group
  kAbort,         // group
  kOmittedSlots,  // amount: calls of one channel, as a kCall or kSplit would name it
  kStream,        // stream: declares it kBlocking
  kEventRecord,   // name, stream
  kEventWait,     // name, stream
  kSync,          // kDevice, or kEvent and name, or stream
  kSeen,          // As kSync, but the host only noticed that the work was done.
  kAlloc,         // name, amount, error; kTensor, kSegment or kPooled
  kFree,          // name, and the allocation's flags
  kStep,
  kOmittedSteps,  // amount
  kOmittedCalls,  // amount
  kState,         // name, target: type and shape, amount: StateMoment
  kOther,         // name: an NCCL function that is not modelled, and has not come back
  kOpen,          // name: path, handle, mode, file, error
  kWrite,         // name, handle, amount, error
  kRead,
  kFsync,
  kClose,
  kRename,      // name, target
  kRemove,      // name
  kLink,        // name, target; kSymbolic
  kError,       // name: function, error; kNccl
  kThreadDied,  // name: the exception
  kBadData,     // name: where
  kFault,       // amount: its index
};

inline constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

struct Action {
  Act act = Act::kStep;
  OpenMode mode = OpenMode::kRead;
  Flags flags = 0;
  Operation operation = Operation::kNone;
  Operation outer = Operation::kNone;  // The framework's call, where it has another name.
  Dtype dtype = Dtype::kF32;
  Reduction reduction = Reduction::kSum;
  int32_t group = 0;
  Member peer{};
  TextId stream = 0;  // 0 is the default stream.
  TextId name = 0;
  TextId target = 0;
  TextId site = 0;
  TextId stack = 0;     // Frames, innermost first, one on each line.
  uint32_t handle = 0;  // A file's, or the tag of a Gloo message.
  uint32_t turn = 0;    // Orders file actions between programs, from 1. 0: any time.
  int32_t error = 0;
  uint32_t thread = 0;
  uint64_t amount = 0;
  uint64_t file = 0;  // Stays the same when the file is renamed.
  uint64_t start = 0;
  uint64_t end = 0;  // kNever: it did not come back.

  bool Has(Flags flag) const { return (flags & flag) != 0; }
  bool IsOpen() const { return end == kNever; }
  bool IsFile() const { return act >= Act::kOpen && act <= Act::kLink; }
  bool HasGroup() const {
    return act == Act::kCall || (act >= Act::kInit && act <= Act::kOmittedSlots);
  }
  // How a wait for Gloo ended.
  HostFailure Failure() const {
    return static_cast<HostFailure>(act == Act::kSync || act == Act::kInit ? error : 0);
  }
  bool CountsAsCall() const { return act == Act::kCall && !Has(kContinues); }
  uint64_t CallBytes() const { return amount * Info(dtype).bytes; }
  // The name that users know the call by.
  Operation Shown() const { return outer == Operation::kNone ? operation : outer; }
};

struct End {
  enum class How : uint8_t {
    kExited,   // code: its exit code
    kKilled,   // code: the signal, or 0 if nobody saw it
    kBusy,     // It stayed in host code while others needed it.
    kCut,      // What it did or would do next is not known.
    kRunning,  // Like kCut, but it may be moving right now.
  };
  How how = How::kExited;
  int code = 0;
  TextId message = 0;  // An exception's.
  TextId site = 0;
  TextId stack = 0;
  uint64_t time = 0;

  bool Failed() const { return how == How::kKilled || (how == How::kExited && code != 0); }
  bool IsGone() const { return how == How::kKilled || how == How::kExited; }
};

struct Program {
  std::vector<Action> actions;
  End end;
  ProcessId process = 0;  // Non-zero ones are equal for ranks that one process drives.
  // The rest is for helpers.
  std::string name;
  Rank owner = kNoRank;
  bool is_command = false;  // Its exit status is the job's.
};

struct Group {
  std::string name;
  std::vector<Rank> members;  // kNoRank where the tape does not show who it is.
  bool on_host = false;       // Gloo's.

  int size() const { return static_cast<int>(members.size()); }
  // -1 if the rank is not a member.
  Member MemberOf(Rank rank) const;
};

struct Job {
  int ranks = 0;
  std::vector<Program> programs;  // The ranks in order, then the helpers.
  std::vector<Group> groups;      // The first is `world`.
  uint64_t capacity = 0;          // Of one device; 0 if unknown.
  bool rendezvous = false;        // No send finishes before its receiver starts.
  Texts texts;

  // Sets up an empty job.
  void SetRanks(int count);
  bool IsRank(size_t program) const { return program < static_cast<size_t>(ranks); }
  // The rank that answers for a program.
  Rank RankOf(size_t program) const;
  // "rank 3", or a helper's name with its rank.
  std::string NameOf(size_t program) const;
};

// Whether the action still happens when `then=skip-step` drops the rest of a step: unwinding
// frees and closes, and what a program sets up on first use it would set up later.
bool SurvivesSkip(const Action& action);

// For each action, how many earlier calls of the program had the same partners. Calls that are
// meant for each other have equal numbers.
std::vector<uint32_t> NumberCalls(const Program& program);

}  // namespace ranktape
