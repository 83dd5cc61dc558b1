// What the supervisor shares with every process of a job: a private folder on tmpfs that holds
// their rings, and this mapping in it.
#pragma once

#include <atomic>
#include <cstdint>

#include "faults/trigger.h"

namespace ranktape {

inline constexpr char kSessionVariable[] = "RANKTAPE_SESSION";
inline constexpr char kSessionFile[] = "session";
// How the preload writes a return address for the supervisor to resolve: this, then
// "module+0xoffset", then "@" and the module's build ID in hex if it has one.
inline constexpr char kNativeFrame[] = "<native>";

// Makes a reader meet a part-written file for certain. The writer arms the hold, lets earlier
// readers finish, opens the file, writes a part and stays held until a reader has come and gone.
// Readers that come while it is only armed wait, since they would still find the old file.
struct Hold {
  static constexpr int kMaxReaders = 64;

  bool has_command;
  std::atomic<int32_t> armed;
  std::atomic<int32_t> held;
  std::atomic<int32_t> readers[kMaxReaders];  // Pids that have a matching file open.
  // These count up, during holds only.
  std::atomic<uint32_t> attempts;  // Opens that failed.
  std::atomic<uint32_t> arrivals;
  std::atomic<uint32_t> departures;
  std::atomic<uint32_t> commands_wanted;
  std::atomic<uint32_t> commands_ended;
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
  // Identities of the files that the job wrote, by hash. Reads of these are recorded.
  std::atomic<uint64_t> written[kWrittenSlots];
};

}  // namespace ranktape
