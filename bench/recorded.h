// What a benchmark can see of the recording that it runs under.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "bench/idle_library.h"
#include "recorder/shared/proc_stat.h"
#include "recorder/shared/session.h"
#include "tape/format/ring.h"

namespace ranktape::bench {

[[noreturn]] inline void Fail(const std::string& why) {
  std::fprintf(stderr, "benchmark: %s\n", why.c_str());
  std::exit(3);
}

// The recorder hides its variables from getenv, but the kernel's copy of them stays.
inline std::string SessionFolder() {
  const std::string entries = ReadFile("/proc/self/environ").value_or("");
  const size_t at = entries.find(std::string(kSessionVariable) + "=");
  if (at == std::string::npos) Fail("this runs under `ranktape record`; use bench/run");
  return entries.c_str() + at + sizeof kSessionVariable;
}

inline std::string RingPath(int pid) {
  return absl::StrCat(SessionFolder(), "/",
                      absl::Hex(MakeProcessId(ReadProcStat(pid).start_ticks, pid)), kRingSuffix);
}

// Only its header is ever touched.
inline const Ring& OwnRing() {
  static const auto ring = MapFile<Ring>(RingPath(getpid()), Access::kRead);
  if (!ring.ok()) Fail(MessageOf(ring.status()));
  return **ring;
}

// A loop of empty calls outruns any supervisor, and a dropped record would be too cheap. After
// this, there is room for kRoom records.
inline constexpr uint64_t kRoom = Ring::kSlots / 4;
inline void WaitForRoom() {
  const uint64_t deadline = Now() + 60 * kSecond;
  while (OwnRing().head - OwnRing().tail > Ring::kSlots - kRoom) {
    if (Now() > deadline) Fail("the supervisor has stopped draining");
    usleep(1000);
  }
}

inline ncclComm_t Communicator() {
  static const ncclComm_t communicator = [] {
    ncclComm_t made = nullptr;
    ncclCommInitRank(&made, 1, {}, 0);
    return made;
  }();
  return communicator;
}

inline const char* Judge(bool holds) { return holds ? "holds" : "MISSED"; }

}  // namespace ranktape::bench
