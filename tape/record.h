// A record as a job stores it: the data section of tape.capnp's Record, byte for byte. The schema
// says what the fields mean, and a test holds the two alike.
#pragma once

#include <time.h>

#include <cstdint>

#include "tape/operations.h"

namespace ranktape {

enum class Kind : uint16_t {
  kNone,
  kReturned,
  kDefineText,
  kDefineStack,
  kStart,
  kExit,
  kReaped,
  kSignalled,
  kException,
  kRank,
  kParked,
  kInit,
  kSplit,
  kDestroy,
  kAbort,
  kGroupName,
  kBatchBegin,
  kBatchEnd,
  kCall,
  kStreamCreate,
  kEventRecord,
  kEventWait,
  kSync,
  kQuery,
  kAlloc,
  kFree,
  kCapacity,
  kStep,
  kOpen,
  kWrite,
  kRead,
  kFsync,
  kClose,
  kRename,
  kRemove,
  kSharedMemory,
  kError,
  kBadData,
  kFault,
  kNotice,
  kGone,
  kLaunched,
  kEnding,
  kUnsupported,
  kFinish,
};

enum class OpenMode : uint8_t { kRead, kWrite, kAppend, kUpdate };
enum class Ending : uint8_t { kHang, kAtRest, kStalled, kInterrupted, kLeftovers };

enum Flag : uint16_t {
  kContinues = 0x1,
  kBlocking = 0x2,
  kDevice = 0x4,
  kEvent = 0x8,
  kWaited = 0x10,
  kTensor = 0x20,
  kSegment = 0x40,
  kPooled = 0x80,
  kNccl = 0x100,
  kHelper = 0x200,
  kCommand = 0x400,
  kBusy = 0x800,
  kKeeps = 0x1000,
  kSkips = 0x2000,
  kKills = 0x4000,
  kGap = 0x8000,
};

struct Record {
  uint64_t sequence = 0;
  uint64_t time = 0;
  uint64_t object = 0;
  uint64_t stream = 0;
  uint64_t amount = 0;
  uint32_t thread = 0;
  uint32_t stack = 0;
  uint32_t text = 0;
  int32_t peer = 0;
  int32_t result = 0;
  uint32_t number = 0;
  Kind kind = Kind::kNone;
  uint16_t flags = 0;
  int16_t device = 0;
  Operation operation = Operation::kNone;
  Dtype dtype = Dtype::kI8;
  Reduction reduction = Reduction::kSum;
  Operation outer = Operation::kNone;
  uint16_t unused = 0;
};
static_assert(sizeof(Record) == 80);

// The result of an allocation that found no room, as CUDA numbers it.
inline constexpr int kOutOfMemory = 2;

// Names a process for good, although pids are reused.
using ProcessId = uint64_t;
inline constexpr ProcessId kSupervisor = 0;
constexpr ProcessId MakeProcessId(uint64_t start_ticks, int pid) {
  return start_ticks << 32 | static_cast<uint32_t>(pid);
}
constexpr int PidOf(ProcessId id) { return static_cast<int>(id & 0xffffffff); }

inline constexpr uint64_t kMillisecond = 1'000'000;
inline constexpr uint64_t kSecond = 1000 * kMillisecond;

// The clock of `Record::time`.
inline uint64_t Now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

}  // namespace ranktape
