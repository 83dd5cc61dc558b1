// What communicators say of whether the parts of a tape belong together.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analysis/load/hosts/part_log.h"
#include "base/status.h"

namespace ranktape {

// For parts whose headers cannot tell, since their job has no name of its own. `is_live`: they
// have all just given their newest records.
absl::Status CheckOneRun(const std::vector<PartLog>& parts, const TapeContext& context,
                         bool is_live);

// Gloo's identities come again in a later run on the same port. Parts are read one after another,
// so each counts those runs for itself, and gives them identities that differ.
class GlooRuns {
 public:
  // Returns none if the chunk stays as it is.
  std::optional<Chunk> Rename(const Chunk& chunk);

 private:
  std::map<std::pair<uint64_t, int>, uint64_t> joins_;      // By identity and member.
  std::map<ProcessId, std::map<uint64_t, uint64_t>> runs_;  // By identity; only later ones.
};

}  // namespace ranktape
