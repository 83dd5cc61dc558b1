// What the program has said through annotate.h, for the hooks to read.
#pragma once

#include <atomic>
#include <cstdint>

#include "recorder/shared/annotate.h"
#include "tape/format/operations.h"

namespace ranktape::preload {

struct Annotations {
  // The framework call that the thread is inside.
  int call_depth;
  Operation outer;
  uint32_t shape;
  uint32_t group;
  bool continues;  // Its next NCCL call is not the first of the framework's.

  uint32_t next_group;
  bool refuses_allocations;
  ranktape_outcome outcome;
};
extern constinit thread_local Annotations annotations __attribute__((tls_model("initial-exec")));

extern std::atomic<bool> allocations_are_segments;

// The place that is ending the process, or 0.
uint32_t ExitStack();

// Gives faults their chance at an allocation, and remembers what came of it.
ranktape_outcome OfferAllocation(int device, uint64_t bytes);

}  // namespace ranktape::preload
