#include "analysis/report/sentences/advice.h"

namespace ranktape {
namespace {

constexpr char kAdviceForThreads[] =
    "Give each thread a group of its own, or make all calls from one thread.";
constexpr char kAdviceForGroups[] =
    "Make every rank create every group, in one order, even groups that it is not in.";

const char* AdviceForCause(Cause cause) {
  switch (cause) {
    case Cause::kOom:
      return "Use less memory, or let all ranks agree before any skips a batch.";
    case Cause::kTornRead:
      return "Write to a temporary name in the same folder, then rename it.";
    case Cause::kRankDeath:
      return "Find what killed the process. Its peers need a launcher or a timeout to end them.";
    case Cause::kEarlyExit:
    case Cause::kMissingCall:
    case Cause::kExtraCall:
      return "Make every rank of a group issue the same calls, also at the end of its data.";
    case Cause::kMismatch:
      return "Give the call the same kind, size, type, root and reduction on every rank.";
    case Cause::kDeadlock:
      return "Issue calls in one order on all ranks, and batch sends with their receives.";
    case Cause::kDeviceError:
      return "Run again with CUDA_LAUNCH_BLOCKING=1 to find the kernel, and never go on after one.";
    case Cause::kNcclError:
      return "Run again with NCCL_DEBUG=WARN, and check that all ranks load the same NCCL.";
    case Cause::kIoError:
      return "Check the path, its space and its quota, and let a failed save stop all ranks.";
    case Cause::kFileRace:
      return "Put a barrier between a path's users and its change, and publish by one last rename.";
    case Cause::kException:
      return "Mend the error, and let it end the whole job so that no rank is left waiting.";
    case Cause::kStall:
      return "Move the slow work off the rank, or let its peers wait with a longer timeout.";
    case Cause::kTransport:
      return "Test the links with nccl-tests, and try NCCL_P2P_DISABLE=1 or NCCL_IB_DISABLE=1.";
    case Cause::kNone:
    case Cause::kUnknown:
      break;
  }
  return "";
}

// For a rank that died of a failed allocation. One that handled it needs the advice about skipping.
const char* AdviceForFullDevice(const Finding& finding) {
  if (finding.Find<fact::MemoryFragmented>())
    return "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or allocate the large blocks "
           "first.";
  if (finding.Find<fact::MemoryGrew>())
    return "Find what keeps each step's tensors alive, such as a list of losses that were not "
           "detached.";
  if (finding.Find<fact::DeviceFull>())
    return "Use less memory at the largest holders: a smaller batch, checkpointed activations, or "
           "sharding.";
  return nullptr;
}

// This and the next return null if no fact calls for advice of its own.
const char* AdviceForErrors(const Job& job, const Finding& finding) {
  if (finding.StartsWith<fact::OthersFilledDevice>())
    return "Select each rank's device first, and load checkpoints with a map_location.";
  if (finding.StartsWith<fact::LoadedWrongShape>())
    return "Check loaded state against its parameters, and drop what does not fit.";
  if (finding.Find<fact::ForbiddenInCapture>())
    return "Let other threads finish polling before a capture begins, or capture in thread-local "
           "mode.";
  if (const auto* retries = finding.Find<fact::AllocationsKeptFailing>()) {
    return retries->holds_first_try
               ? "Drop the exception and the batch's tensors before the next batch."
               : "Use less memory, and stop once batch after batch is skipped.";
  }
  const auto* allocation = finding.StartsWith<fact::AllocationFailed>();
  const bool died_of_it = allocation != nullptr && finding.outcome == Outcome::kCrash &&
                          job.programs[allocation->program].end.Failed();
  return died_of_it ? AdviceForFullDevice(finding) : nullptr;
}

// These facts count only at the start of the chain. Further on, they are symptoms of another cause.
const char* AdviceForCallsAndWaits(const History& history, const Finding& finding) {
  if (finding.StartsWith<fact::ThreadsRaced>()) return kAdviceForThreads;
  if (const auto* begun = finding.StartsWith<fact::GroupBegunBySome>()) {
    return begun->changed_device
               ? "Select the rank's device before its first call, the first barrier included."
               : kAdviceForGroups;
  }
  if (finding.StartsWith<fact::GroupSkipped>() || finding.StartsWith<fact::FewerGroups>())
    return kAdviceForGroups;
  if (finding.StartsWith<fact::FreeWaitsForGpu>())
    return "Launch the calls of all GPUs in one NCCL group, and free nothing in between.";
  if (finding.StartsWith<fact::NeverJoinedNextRun>())
    return "Find why its new process did not start, or ended before it joined the group.";
  const auto* idle = finding.StartsWith<fact::RanksIdle>();
  if (idle != nullptr && idle->state == fact::RanksIdle::State::kBlocked &&
      history.engine == "imported")
    return "Look on that GPU for a kernel that never ends, and for Xid errors in dmesg.";
  return nullptr;
}

}  // namespace

std::string AdviceFor(const History& history, const Finding& finding) {
  if (const char* advice = AdviceForErrors(history.job, finding)) return advice;
  if (const char* advice = AdviceForCallsAndWaits(history, finding)) return advice;
  return AdviceForCause(finding.cause);
}

std::string AdviceFor(const HazardFinding& hazard) {
  if (std::holds_alternative<fact::ThreadsMayRace>(hazard.fact)) return kAdviceForThreads;
  return AdviceForCause(hazard.cause);
}

}  // namespace ranktape
