// The memory that one supervisor shares with every process that it records.
//
// A session is a private folder on tmpfs. It holds one ring buffer of records for each process, and
// one file that they all map, whose layout is the Session struct below. Through that file the
// supervisor gives the processes their options and faults, and they coordinate those faults.
#pragma once

#include <atomic>
#include <cstdint>

#include "faults/trigger.h"
#include "recorder/shared/job_environment.h"

namespace ranktape {

inline constexpr char kSessionFile[] = "session";
inline constexpr uint32_t kMaxFaultsInSession = 32;
// The prefix of a stack frame that is still a return address, which the supervisor will turn into a
// source line. It is followed by "module+0xoffset", and by "@" and the module's build ID in hex if
// it has one.
inline constexpr char kNativeFrame[] = "<native>";

// The shared state of a `read-during-write` or `write-during-read` fault. Such a fault makes a race
// in a file certain, by pausing one process until another has used the file. That other process is
// called a contender.
//
// For `read-during-write`, the writer arms the hold and lets readers that already have the file
// open finish. It then opens the file, writes some of it, and stays paused until a reader has
// opened and closed it. A reader that comes while the hold is only armed waits, because it would be
// too early.
struct Hold {
  static constexpr int kMaxContenders = 64;

  bool has_command;  // The fault names a command, which the supervisor runs as the contender.
  std::atomic<int32_t> armed;                       // How many processes are about to be paused.
  std::atomic<int32_t> held;                        // How many are paused.
  std::atomic<int32_t> contenders[kMaxContenders];  // Pids that have a matching file open.
  std::atomic<int32_t> mapper;  // The latest contender that has mapped the file.
  // The remaining fields are counters that rise only while a process is paused.
  std::atomic<uint32_t> attempts;    // Opens that failed.
  std::atomic<uint32_t> arrivals;    // Opens that succeeded.
  std::atomic<uint32_t> departures;  // Closes of those files.
  std::atomic<uint32_t> commands_wanted;
  std::atomic<uint32_t> commands_ended;
};

// Where a process is in its use of a file. The first four are those of FileChange.
enum class FileMoment : uint8_t {
  kBeforeOpen,
  kBeforeRename,
  kBeforeLink,
  kBeforeRemove,
  kOpened,        // Nothing has been written yet.
  kInFirstWrite,  // Half of it has.
};

// How often a fault with `rank=` has fired for one rank, in all processes that have had the rank.
struct RankFirings {
  std::atomic<int32_t> rank;  // Plus 1. 0 if the entry is free.
  std::atomic<uint64_t> firings[kMaxFaultsInSession];
};

// Something that a fault needs and only the supervisor can do (supervisor/requests.h). The asking
// thread waits for the answer.
struct Request {
  enum State : uint32_t { kFree, kClaimed, kAsked, kAnswered };
  enum Type : uint32_t {
    kMatchSites,  // `subject` is a stack. The answer has a bit for each fault whose site it is.
    kKillOthers,  // `subject` is a fault. The answer is how many processes were signalled.
    kAtFile,      // `subject` is a stack. The thread is at a `moment` in a watched file.
  };

  std::atomic<uint32_t> state;
  Type type;
  ProcessId process;
  uint32_t subject;
  int32_t rank;
  uint32_t answer;
  FileMoment moment;
  char path[PATH_MAX];
};

// Shows the supervisor whether a thread is inside a launch. There are too many launches to record,
// and yet a job that never synchronises blocks in one when its GPU's queue is full.
struct alignas(64) LaunchCounter {
  std::atomic<ProcessId> process;  // 0 if the counter is free.
  std::atomic<uint64_t> count;     // Rises as a launch begins and as it ends, so it is odd inside.
  std::atomic<uint64_t> stream;    // Of the latest launch.
  std::atomic<uint32_t> owner;     // The thread that counts here, or 0 until it has filled this in.
  uint32_t thread;                 // As on that thread's records.
  int16_t device;                  // The one that was current at its first launch.
};

struct Session {
  static constexpr uint32_t kLaunchCounters = 1024;
  static constexpr uint32_t kMaxFaults = kMaxFaultsInSession;
  static constexpr uint32_t kMaxGlobBytes = 8192;
  static constexpr uint32_t kWrittenSlots = 1 << 15;

  uint64_t id;
  int32_t supervisor;
  bool replay;
  // Whether a thread waits when its ring is full, in place of dropping records. That slows the job,
  // so it is set only for a replay or a job with faults.
  bool lossless;
  bool has_device_events;  // `record --device-events`.
  // The patterns of --files as they were typed. Each ends in a null byte, and an empty one is last.
  char file_globs[kMaxGlobBytes];
  uint32_t fault_count;
  struct {
    Fault fault;
    Tally tally;
    Hold hold;
  } faults[kMaxFaults];
  RankFirings rank_firings[1024];
  std::atomic<uint64_t> first_firing;  // The time at which any fault first fired, or 0.
  // If set, a process stops at each moment at which it changes a file below this folder, until the
  // supervisor has answered. The path ends in a slash.
  char watched_folder[PATH_MAX];
  std::atomic<uint64_t>
      steps;  // Of the rank that finished one last. Kept only with faults or that.
  Request requests[64];
  // A hash table of the files that the job has written. Reads of these are recorded.
  std::atomic<uint64_t> written[kWrittenSlots];
  // The memory that all rings use. Processes add to it as their rings grow, and the supervisor
  // subtracts when it removes a ring.
  std::atomic<uint64_t> ring_bytes;
  std::atomic<uint32_t> launch_counters_used;  // Those after so many have never been taken.
  LaunchCounter launch_counters[kLaunchCounters];
  // Where the job was started, for relative globs.
  char start_folder[PATH_MAX];
  // The list that Additions::settings points to.
  char simulator_settings[2 * PATH_MAX];
};

}  // namespace ranktape
