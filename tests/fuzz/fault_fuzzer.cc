// Fault text, one fault on each line: each prints as text that reads back the same, and together
// they run on the model.

#include "absl/strings/str_split.h"
#include "tape/text/text.h"
#include "tests/fuzz/checks.h"

namespace ranktape::fuzz {
namespace {

// Every kind of fault finds a place in it.
constexpr char kTape[] = R"(
ranks 3
memory 64MiB
group pair 0-1
rank 0-2:
  repeat 4:
    alloc batch 8MiB site=train.py:10
    broadcast f32[4] root=0 site=train.py:11
    all_reduce f32[64] site=train.py:12
    free batch
    step
rank 0-1:
  all_gather i64[2] group=pair
rank 0:
  send f16[8] peer=2
  repeat 2:
    write out/latest.pt 4KiB
rank 2:
  recv f16[8] peer=0
rank 0-2:
  barrier
helper monitor of=0:
  read out/latest.pt 4KiB
)";

void FuzzFaults(const std::string& text) {
  static const Job job = ParseText(kTape, "built in").value();
  const std::vector<std::string> lines = absl::StrSplit(text, '\n', absl::SkipEmpty());
  const absl::StatusOr<Plan> plan = ParsePlan(lines);
  if (!plan.ok()) return;
  for (const PlannedFault& planned : *plan) {
    const std::string printed = PrintFault(planned.fault);
    const absl::StatusOr<PlannedFault> again = ParseFault(printed);
    Require(again.ok(), "the printed fault is refused", MessageOf(again.status()));
    Require(PrintFault(again->fault) == printed, "the printed fault reads back as another",
            printed + "\n" + PrintFault(again->fault));
  }
  ReplayOnModel(job, *plan);
}

}  // namespace
}  // namespace ranktape::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ranktape::fuzz::FuzzFaults(std::string(ranktape::fuzz::View(data, size)));
  return 0;
}
