#include "analysis/diagnosis/verdict.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace ranktape {

std::string UsualFix(Cause cause) {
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
    default:
      return "";
  }
}

// FNV-1a, which unlike the library's hashes is the same in every run and release.
std::string Verdict::Signature() const {
  uint32_t hash = 2166136261;
  for (const char c : Name(cause) + "\n" + absl::StrJoin(culprits, ",") + "\n" + site) {
    hash = (hash ^ static_cast<unsigned char>(c)) * 16777619;
  }
  return absl::StrFormat("%08x", hash);
}

bool Verdict::AllFaultsFired() const {
  return std::all_of(faults.begin(), faults.end(), [](const FaultStatus& f) { return f.fired; });
}

}  // namespace ranktape
