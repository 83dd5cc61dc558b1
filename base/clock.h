// Times and durations, which are nanoseconds everywhere. The hooks inside a job use this too, so it
// needs only libc.
#pragma once

#include <time.h>

#include <cstdint>

namespace ranktape {

inline constexpr uint64_t kMillisecond = 1'000'000;
inline constexpr uint64_t kSecond = 1000 * kMillisecond;

// The monotonic clock of this machine, with which records are stamped.
inline uint64_t Now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

}  // namespace ranktape
