// Helps gloo/calls.cc carry out the faults that skip, swap or change a call on a Gloo group.
//
// A skipped call must still give the job a c10d::Work that completes. That comes from a call on a
// private group whose only member is this process, the singleton group. A changed or delayed call
// runs on scratch tensors, so that it does not touch the job's own.
#pragma once

#include <deque>
#include <vector>

#include "faults/fault.h"
#include "recorder/pytorch/methods.h"

namespace ranktape::pytorch {

// Names the singleton group. Its first call must be a barrier, which is kept for IdleWork to
// repeat.
void SetSingletonGroup(void* backend);
// Returns whether the call is on the singleton group, and so is not one of the job's.
bool NoteIfSingleton(const Method& method, const void* backend, const Arguments& arguments);

// Returns the kinds of fault that cannot be applied to this call.
FaultKinds InapplicableFaults(const Method& method, const Arguments& arguments);
// Returns the work to give the job for a call that is not made. The job's tensors stay as they are.
Work IdleWork(const Method& method, const Arguments& arguments);

// A copy of a call's arguments with tensors of its own, which outlive the job's tensors.
class ScratchArguments {
 public:
  // With a `change`, the tensors are zeros of the count and type that this fault asks for. `count`
  // is the original call's count.
  ScratchArguments(const Method& method, const Arguments& arguments, const Fault* change = nullptr,
                   uint64_t count = 0);
  ScratchArguments(const ScratchArguments&) = delete;
  ScratchArguments& operator=(const ScratchArguments&) = delete;

  const Arguments& get() const { return arguments_; }

 private:
  void* Mirror(const void* argument, int list_depth);

  const Fault* change_;
  uint64_t count_;
  Arguments arguments_;
  std::deque<std::vector<Tensor>> lists_;
  std::deque<std::vector<std::vector<Tensor>>> nested_lists_;
  std::array<std::vector<int64_t>, 2> splits_;
  std::array<uint64_t, 16> options_{};
};

}  // namespace ranktape::pytorch
