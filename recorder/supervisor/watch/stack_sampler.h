// Puts on the tape where an idle rank is in its Python code.
//
// A rank that is busy on the CPU records nothing. Its peers may time out, and the launcher may kill
// it, long before the watchdog would report a stall. So its stack is read early and in silence.
#pragma once

#include <cstdint>
#include <map>

#include "recorder/supervisor/collector.h"

namespace ranktape {

class StackSampler {
 public:
  explicit StackSampler(Collector& collector) : collector_(collector) {}

  // Samples the main thread of each rank that has been idle for two seconds, and again each time
  // that its idle time has doubled.
  void Poll();

 private:
  Collector& collector_;
  std::map<ProcessId, uint64_t> sampled_;  // When each idle process was last sampled.
  uint64_t next_ = 0;
};

// Samples the other threads of a stalled rank, and the processes that it has started. Equal stacks
// are noted once.
void SampleThreadsAndHelpers(Collector& collector, ProcessId rank);

}  // namespace ranktape
