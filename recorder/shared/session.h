// What the supervisor shares with every process of a job: a private folder on tmpfs that holds
// their rings, and this mapping in it.
#pragma once

#include <atomic>
#include <cstdint>

#include "faults/trigger.h"
#include "recorder/shared/job_environment.h"

namespace ranktape {

inline constexpr char kSessionFile[] = "session";
// How the preload writes a return address for the supervisor to resolve: this, then
// "module+0xoffset", then "@" and the module's build ID in hex if it has one.
inline constexpr char kNativeFrame[] = "<native>";

// Makes a reader and a writer meet in a file for certain. The one that is to be held arms the hold,
// lets earlier visitors finish, opens the file, moves a part and stays until a visitor has come and
// gone. Visitors that come while it is only armed wait, since they would be too early.
struct Hold {
  static constexpr int kMaxVisitors = 64;

  bool has_command;
  std::atomic<int32_t> armed;
  std::atomic<int32_t> held;
  std::atomic<int32_t> visitors[kMaxVisitors];  // Pids that have a matching file open.
  std::atomic<int32_t> mapper;                  // The latest of them to map it.
  // These count up, during holds only.
  std::atomic<uint32_t> attempts;  // Opens that failed.
  std::atomic<uint32_t> arrivals;
  std::atomic<uint32_t> departures;
  std::atomic<uint32_t> commands_wanted;
  std::atomic<uint32_t> commands_ended;
};

// What a fault needs and only the supervisor can do. The asking thread waits for the answer.
struct Request {
  enum State : uint32_t { kFree, kClaimed, kAsked, kAnswered };
  enum Type : uint32_t {
    kMatchSites,  // subject: a stack. The answer has a bit for each fault that names its site.
    kKillOthers,  // subject: a fault. The answer is how many processes it reached.
  };

  std::atomic<uint32_t> state;
  Type type;
  ProcessId process;
  uint32_t subject;
  int32_t rank;
  uint32_t answer;
};

struct Session {
  static constexpr uint32_t kMaxFaults = 32;
  static constexpr uint32_t kMaxGlobBytes = 8192;
  static constexpr uint32_t kWrittenSlots = 1 << 15;

  uint64_t id;
  int32_t supervisor;
  bool replay;
  // A full ring makes a writer wait, not drop. Only for a job that may be changed anyway.
  bool lossless;
  // From --files: globs as they were typed, each ending in a null, and then an empty one.
  char file_globs[kMaxGlobBytes];
  uint32_t fault_count;
  struct {
    Fault fault;
    Tally tally;
    Hold hold;
  } faults[kMaxFaults];
  Request requests[64];
  // Identities of the files that the job wrote, by hash. Reads of these are recorded.
  std::atomic<uint64_t> written[kWrittenSlots];
  // The memory of all rings. Processes add to it, and the supervisor subtracts as it removes one.
  std::atomic<uint64_t> ring_bytes;
  // Where the job was started, for relative globs.
  char start_folder[PATH_MAX];
  // As Additions::settings.
  char simulator_settings[2 * PATH_MAX];
};

}  // namespace ranktape
