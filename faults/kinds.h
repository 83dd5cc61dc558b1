// The table of fault kinds and of the keys that each takes. Parsing a fault, printing it, and the
// list that `ranktape faults` shows all come from this table, which is in kinds.cc.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "faults/plan.h"

namespace ranktape {

// One key of a fault's text, such as `step` in `step=3`, with the functions that read its value
// into a fault and print it again.
struct FaultKey {
  std::string_view name;
  absl::Status (*parse)(const std::string& value, PlannedFault& planned);
  std::string (*print)(const Fault& fault);
};

// One row of the table.
struct KindInfo {
  FaultKind kind;
  std::string_view name;              // The first word of the fault's text, such as "oom".
  std::string_view family;            // The heading that `ranktape faults` lists it under.
  std::string_view about;             // One sentence for that list.
  std::string_view example;           // Keys that make an example, such as "rank=1 step=3".
  std::vector<const FaultKey*> keys;  // Those that it takes beside PositionKeys().
  std::string_view defaults;  // Keys that apply unless the user gives them, such as "for=5s".
  std::string_view required;  // The name of a key that the user must give, or empty.
};

std::span<const KindInfo> FaultTable();
const KindInfo& Info(FaultKind kind);
// The keys that say when a fault fires, such as `rank` and `step`. Every kind takes them.
std::span<const FaultKey* const> PositionKeys();

}  // namespace ranktape
