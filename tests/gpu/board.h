// The memory that the ranks of one case share with each other and with the runner. What a rank
// writes here outlives it, so a case that hangs or crashes still says how far it got.
#pragma once

#include <nccl.h>

#include <atomic>
#include <chrono>

#include "tape/format/transport.h"

namespace ranktape::conformance {

// Set for a rank's process: the board's descriptor and the rank, as "FD RANK".
inline constexpr char kSeatVariable[] = "RANKTAPE_CONFORMANCE_SEAT";

struct Timing {
  // How long a thing that must not happen is watched for. A slow machine can only hide a failure.
  std::chrono::milliseconds watch{100};
  // How long a thing that must happen is waited for.
  std::chrono::milliseconds patience{30'000};
};

struct Board {
  static constexpr int kMaxRanks = 3;

  struct Seat {
    std::atomic<int> meetings;
    std::atomic<bool> leaving;  // It ends before its peers, on purpose.
    std::atomic<bool> gone;     // Set by the runner.
    char last_call[128];
    char seen[1024];
  };

  int ranks;
  Timing timing;
  Transport transport;
  std::atomic<bool> differs;
  std::atomic<bool> skipped;
  std::atomic<bool> agreed;
  ncclUniqueId id;
  Seat seats[kMaxRanks];
};

}  // namespace ranktape::conformance
