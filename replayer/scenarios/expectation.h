// The `expect` section of a scenario file. It lists fields of the verdict's JSON with the values
// that they must have, such as `outcome: hang` and `culprits: [1]`. In place of any value
// there can be `{any-of: [A, B]}` or `{not: A}`.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

class Field;

class Expectation {
 public:
  // Reads the section. A key that a verdict's JSON does not have, or a value of the wrong type, is
  // an error, so that a misspelt expectation cannot pass unnoticed.
  static absl::StatusOr<Expectation> Read(const Field& expect, bool is_crash_test);

  // Returns one line for each value in which the report differs, and none if it is as expected.
  // Keys that the section leaves out may have any value.
  std::vector<std::string> Differences(const std::string& report_json) const;
  // Whether it names the outcome `unknown`, so that a run which decides nothing meets it.
  bool ExpectsUnknown() const;

 private:
  std::string json_ = "{}";  // Kept as text, because the JSON library is slow to compile.
};

}  // namespace ranktape
