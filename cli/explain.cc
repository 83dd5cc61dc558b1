#include "analysis/diagnosis.h"
#include "analysis/input.h"
#include "cli/commands.h"

namespace ranktape::cli {

absl::StatusOr<int> ExplainCommand(const ExplainArguments& arguments) {
  ASSIGN_OR_RETURN(const History history, HistoryOf(arguments.input, arguments.selection));
  return PrintVerdict(Diagnose(history), arguments.json, arguments.strict);
}

}  // namespace ranktape::cli
