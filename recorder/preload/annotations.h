// The state that a program sets through shared/annotate.h, and that the CUDA and NCCL hooks read.
// For example, the PyTorch adapter says that the next NCCL call is a `barrier`, and the NCCL hook
// puts that on the call's record. annotations.cc also defines the functions of annotate.h.
#pragma once

#include <atomic>
#include <cstdint>

#include "recorder/shared/annotate.h"
#include "tape/format/operations.h"

namespace ranktape::preload {

struct Annotations {
  // The framework call that the thread is inside, from ranktape_begin_call. `shape` and `group` are
  // ids of texts.
  int call_depth;
  Operation outer;
  uint32_t shape;
  uint32_t group;
  bool continues;  // The next NCCL call is not the first of that framework call.

  uint32_t call_flags;       // From ranktape_flag_call.
  uint32_t next_group;       // From ranktape_name_next_group.
  bool refuses_allocations;  // From ranktape_refuse_allocations.
  ranktape_outcome outcome;  // For ranktape_last_outcome.
};
extern constinit thread_local Annotations annotations __attribute__((tls_model("initial-exec")));

// From ranktape_set_segments.
extern std::atomic<bool> allocations_are_segments;

// Returns the id of the stack that is ending the process, or 0 if that is not known.
uint32_t ExitStack();

// Lets a fault fire at an allocation. Returns what the caller must do, and keeps that as `outcome`.
ranktape_outcome OfferAllocation(int device, uint64_t bytes);

}  // namespace ranktape::preload
