// What the faults that change calls need of Gloo: calls on tensors of their own, and finished work
// to give the job for a call that is not made.
#pragma once

#include <deque>
#include <vector>

#include "faults/fault.h"
#include "recorder/pytorch/methods.h"

namespace ranktape::pytorch {

// `backend` is a group of one member, whose first call is a barrier.
void SetLoneGroup(void* backend);
// Whether the call is on that group, and so none of the job's.
bool NoteIfLone(const Method& method, const void* backend, const Arguments& arguments);

// Those that cannot apply to this call.
FaultKinds UnableFaults(const Method& method, const Arguments& arguments);
// Stands in for a call that leaves the job's tensors as they are.
Work IdleWork(const Method& method, const Arguments& arguments);

// A call's arguments with other tensors, which outlast the job's own.
class ScratchArguments {
 public:
  // With a `change`, the tensors are zeros for a call of its count and type, and not of `count`.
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
