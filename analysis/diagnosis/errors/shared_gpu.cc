#include "analysis/diagnosis/errors/shared_gpu.h"

#include <vector>

namespace ranktape {

void TraceSharedGpu(const History& history, Finding& finding) {
  constexpr int kInvalidUsage = 5;
  const auto* error = finding.StartsWith<fact::LibraryCallFailed>();
  if (error == nullptr || error->result != kInvalidUsage || error->program >= history.gpus.size() ||
      CountsBefore(history.job, finding.where).calls > 0)
    return;
  const Gpu& own = history.gpus[error->program];
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < history.job.ranks && !own.name.empty(); ++rank) {
    if (history.gpus[rank].host == own.host && history.gpus[rank].name == own.name)
      ranks.push_back(rank);
  }
  if (ranks.size() > 1)
    finding.chain.insert(finding.chain.begin(), fact::RanksShareGpu{ranks, own.name});
}

}  // namespace ranktape
