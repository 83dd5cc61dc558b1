// What a scenario's `expect` says of a verdict, and where a verdict differs from it.
#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/verdict.h"
#include "base/status.h"

namespace ranktape {

class Field;

class Expectation {
 public:
  // Accepts the keys and types of the verdict's JSON, and no others.
  static absl::StatusOr<Expectation> Read(const Field& expect);

  // One line for each value that differs. Keys that were not given match anything.
  std::vector<std::string> Differences(const Verdict& verdict) const;
  // Whether it says `outcome: unknown`, so that an undecided run is what is wanted.
  bool ExpectsUnknown() const;

 private:
  std::string json_ = "{}";  // As text, which keeps a slow header out of this one.
};

}  // namespace ranktape
