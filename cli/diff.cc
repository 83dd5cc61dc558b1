#include "analysis/input.h"
#include "analysis/report/diff/report.h"
#include "analysis/report/gaps.h"
#include "analysis/report/verdict.h"
#include "base/progress.h"
#include "cli/commands.h"

namespace ranktape::cli {

absl::StatusOr<int> DiffCommand(const DiffArguments& arguments) {
  ProgressLine progress("reading " + arguments.first);
  ASSIGN_OR_RETURN(const History first, HistoryOf(arguments.first));
  progress.Set("reading " + arguments.second);
  ASSIGN_OR_RETURN(const History second, HistoryOf(arguments.second));
  Comparison comparison = Compare(first.job, second.job);
  for (const auto& [name, history] : {std::pair("A", &first), std::pair("B", &second)}) {
    const Verdict verdict = VerdictOf(*history);
    if (verdict.outcome != Outcome::kOk)
      comparison.notes.push_back(name + (" is " + Name(verdict.outcome) + ": " + verdict.summary));
    for (const std::string& gap : DescribeCaveats(history->gaps))
      comparison.notes.push_back(name + (" is incomplete: " + gap));
  }
  RETURN_IF_ERROR(PrintResult(arguments.json
                                  ? ComparisonJson(comparison)
                                  : ComparisonText(comparison, arguments.first, arguments.second)));
  if (!comparison.IsSame()) return kFailureFound;
  return first.gaps.empty() && second.gaps.empty() ? kPassed : kUndecided;
}

}  // namespace ranktape::cli
