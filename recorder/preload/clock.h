// CLOCK_MONOTONIC for one thread, at less than half the cost of asking for it.
//
// The thread notes the kernel's time beside the CPU's counter, and for the next 200 microseconds
// scales the counter from there. So the times of all processes are the kernel's, to well within a
// microsecond, and nothing has to convert them later. If the counter jumps or the kernel changes
// the rate, the error is at most that span, and scaling stops until the rate is steady again.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "tape/record.h"

namespace ranktape::preload {

// `Source` has Time(), Ticks(), and IsUsable(): whether the kernel keeps time by those ticks.
template <typename Source>
class ScaledClock {
 public:
  static constexpr uint64_t kSpan = kMillisecond / 5;

  // Never runs backwards.
  [[gnu::always_inline]] uint64_t Read() {
    const uint64_t ticks = span_ticks_ != 0 ? Source::Ticks() - anchor_.ticks : 0;
    const uint64_t time = ticks < span_ticks_ ? anchor_.time + (ticks * rate_ >> 32) : Anchor();
    return last_ = std::max(last_, time);
  }

 private:
  // Two readings further apart than this were interrupted, and do not belong together.
  static constexpr uint64_t kMaxTicksApart = 512;
  static constexpr uint64_t kRateInterval = kMillisecond;
  static constexpr uint64_t kSteadyWithinOnePartIn = 4096;
  static constexpr double kScale = 0x1p32;

  struct Moment {
    uint64_t ticks = 0;
    uint64_t time = 0;
  };

  [[gnu::noinline]] uint64_t Anchor() {
    // A signal handler may record while its thread is in here.
    if (is_anchoring_ || !Source::IsUsable()) return Source::Time();
    span_ticks_ = 0;
    is_anchoring_ = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const uint64_t before = Source::Ticks();
    const uint64_t time = Source::Time();
    anchor_ = {Source::Ticks(), time};
    const bool is_exact = anchor_.ticks - before <= kMaxTicksApart;
    if (is_exact && time - measured_.time >= kRateInterval) MeasureRate();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    span_ticks_ = is_exact ? steady_span_ticks_ : 0;
    is_anchoring_ = false;
    return time;
  }

  void MeasureRate() {
    const double exact = kScale * static_cast<double>(anchor_.time - measured_.time) /
                         static_cast<double>((anchor_.ticks - measured_.ticks) | 1);
    const auto rate = static_cast<uint64_t>(std::min(exact, kScale * kSpan));
    const uint64_t change = std::max(rate, rate_) - std::min(rate, rate_);
    steady_span_ticks_ = change < rate / kSteadyWithinOnePartIn ? (kSpan << 32) / rate : 0;
    rate_ = rate;
    measured_ = anchor_;
  }

  Moment anchor_;
  uint64_t span_ticks_ = 0;  // 0 while the kernel has to be asked.
  uint64_t rate_ = 0;        // Nanoseconds a tick, times kScale.
  uint64_t last_ = 0;
  Moment measured_;
  uint64_t steady_span_ticks_ = 0;
  bool is_anchoring_ = false;
};

struct Tsc {
  // Reads the kernel's choice. Until then, and on other CPUs, the counter is left alone.
  static void Detect();
  static bool IsUsable() { return is_usable.load(std::memory_order_relaxed); }
  static uint64_t Time() { return Now(); }
  static uint64_t Ticks() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }

 private:
  static constinit inline std::atomic<bool> is_usable{false};
};

inline void Tsc::Detect() {
  char name[8] = {};
  const long fd = syscall(SYS_openat, AT_FDCWD,
                          "/sys/devices/system/clocksource/clocksource0/current_clocksource",
                          O_RDONLY | O_CLOEXEC);
  if (fd < 0) return;
  syscall(SYS_read, fd, name, sizeof name - 1);
  syscall(SYS_close, fd);
  is_usable = std::strcmp(name, "tsc\n") == 0;
}

}  // namespace ranktape::preload
