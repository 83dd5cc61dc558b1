// Shrinks a job's memory, files and calls together, and the sizes in its faults.

#include <algorithm>
#include <map>

#include "replayer/fitting/fitting.h"

namespace ranktape {
namespace {

constexpr uint64_t kWidestElement = 8;

uint64_t Scaled(uint64_t bytes, double factor) {
  if (bytes == 0) return 0;
  return std::max<uint64_t>(static_cast<uint64_t>(static_cast<double>(bytes) * factor), 1);
}

// The new size of each large call. Those that differ go on differing, or a mismatch would vanish.
// And each stays above every limit that it was above, so that no send comes to finish alone.
std::map<uint64_t, uint64_t> SizesOfCalls(const Job& job, double factor) {
  const uint64_t buffered = job.transport.Simulated().ForSends().message_bytes;
  std::map<uint64_t, uint64_t> sizes;
  for (const Program& program : job.programs) {
    for (size_t i = 0; i < program.actions.size(); ++i) {
      const Action& call = program.actions.Peek(i);
      if (call.act != Act::kCall || call.CallBytes() <= kSlotBytes) continue;
      uint64_t& least = sizes[call.CallBytes()];
      if (call.operation == Operation::kSend && call.CallBytes() > buffered) least = buffered;
    }
  }
  uint64_t last = kSlotBytes;
  for (auto& [before, after] : sizes) {
    after = last = std::max(Scaled(before, factor) / kWidestElement * kWidestElement,
                            std::max(last, after) + kWidestElement);
  }
  return sizes;
}

}  // namespace

void Scale(Fitted& fitted, double factor) {
  Job& job = fitted.job;
  const std::map<uint64_t, uint64_t> calls = SizesOfCalls(job, factor);
  job.capacity = Scaled(job.capacity, factor);
  for (Program& program : job.programs) {
    // By handle. A file has one size, in whichever pieces it is written and read.
    std::map<uint32_t, uint64_t> moved;
    program.actions.Filter(0, [&](Action& action) {
      if (action.act == Act::kAlloc) action.set_bytes(Scaled(action.bytes(), factor));
      if (action.act == Act::kClose) moved.erase(action.handle());
      if (action.act == Act::kWrite || action.act == Act::kRead) {
        uint64_t& total = moved[action.handle()];
        const uint64_t before = std::exchange(total, total + action.bytes());
        action.set_bytes(Scaled(total, factor) - Scaled(before, factor));
      }
      if (action.act == Act::kCall && action.CallBytes() > kSlotBytes) {
        action.set_count(calls.at(action.CallBytes()) / Info(action.dtype).bytes).set_shape(0);
      }
      return true;
    });
  }
  for (PlannedFault& planned : fitted.plan) {
    Fault& fault = planned.fault;
    for (uint64_t* bytes : {&fault.min_bytes, &fault.size, &fault.capacity})
      *bytes = Scaled(*bytes, factor);
    if (fault.byte != Fault::kHalfWay) fault.byte = Scaled(fault.byte, factor);
  }
}

}  // namespace ranktape
