// Drives a profiler plugin as NCCL does (base/nccl_profiler.h), for one communicator.
//
// The plugin is found as NCCL finds it, and gets the newest version of the interface that it has.
// It gets the events about calls and kernels. There are none about proxies or the network, which
// the simulator does not have.
#pragma once

#include <memory>
#include <vector>

#include "base/nccl_profiler.h"
#include "simulator/nccl/call.h"

namespace ranktape::sim {

class Profiler {
 public:
  // Returns null if there is no plugin, or if it declines.
  static std::unique_ptr<Profiler> Attach(int device, const profiler::Membership& membership);

  Profiler() = default;
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  virtual ~Profiler() = default;

  // The job makes a call, on its own thread. `group` is the event for the group that the call is
  // in, which is started here if it is null. Returns the event of the call, to be kept with it.
  virtual void* NoteCall(const Call& call, void* stream, bool is_captured, void*& group) const = 0;
  // NCCL launches these calls together. Returns the events that their kernels belong to.
  virtual std::vector<void*> NoteLaunch(const std::vector<const Call*>& calls) const = 0;
  // The GPU starts them. Returns the events to stop when it has finished.
  virtual std::vector<void*> StartKernels(const std::vector<void*>& launched) const = 0;
  virtual void StopKernels(const std::vector<void*>& kernels) const = 0;
  virtual void Stop(void* event) const = 0;
};

}  // namespace ranktape::sim
