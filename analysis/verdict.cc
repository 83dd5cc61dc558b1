#include "analysis/verdict.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace ranktape {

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
