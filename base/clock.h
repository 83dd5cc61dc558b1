// The clock and the units of time. Throughout ranktape, a time or a duration is a uint64_t of
// nanoseconds. The preload library includes this file, so it may depend only on libc.
#pragma once

#include <time.h>

#include <cstdint>

namespace ranktape {

inline constexpr uint64_t kMillisecond = 1'000'000;
inline constexpr uint64_t kSecond = 1000 * kMillisecond;

// Reads this host's monotonic clock, which also stamps the records of a tape. Readings from
// different hosts cannot be compared.
inline uint64_t Now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

}  // namespace ranktape
