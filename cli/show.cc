#include "analysis/input.h"
#include "cli/commands.h"
#include "tape/text.h"
#include "tape/words.h"

namespace ranktape::cli {

absl::StatusOr<int> ShowCommand(const std::string& path) {
  ASSIGN_OR_RETURN(const Input input, OpenInput(path));
  const History& history = input.history;
  std::string text;
  if (input.is_recorded) text += "# engine: " + history.engine + "\n";
  for (const FaultStatus& fault : history.faults) {
    text +=
        (fault.fired ? "# fault: " : "# fault that never fired: ") + Printable(fault.text) + "\n";
  }
  for (const std::string& gap : history.gaps) text += "# incomplete: " + Printable(gap) + "\n";
  RETURN_IF_ERROR(PrintResult(text + PrintText(history.job)));
  return kPassed;
}

}  // namespace ranktape::cli
