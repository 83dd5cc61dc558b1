#include "analysis/input.h"
#include "analysis/load/record_lines.h"
#include "analysis/report/gaps.h"
#include "analysis/report/redaction.h"
#include "analysis/report/report.h"
#include "base/files.h"
#include "base/progress.h"
#include "base/words.h"
#include "cli/commands.h"
#include "tape/text/text.h"

namespace ranktape::cli {

absl::StatusOr<int> ShowCommand(const ShowArguments& arguments) {
  const std::string& path = arguments.input;
  Redactor redactor = arguments.redact ? RedactorFor(path) : Redactor();
  if (arguments.records) {
    if (!IsFolder(path))
      return BadInput(path + ": --records needs a recorded tape, which is a folder");
    RETURN_IF_ERROR(PrintRecordLines(path, [&](const std::string& lines) {
      return PrintResult(arguments.redact ? RedactRecordLines(lines, redactor) : lines);
    }));
    return kPassed;
  }
  ProgressLine progress("reading " + arguments.input);
  ASSIGN_OR_RETURN(Input input, OpenInput(path, arguments.selection));
  History& history = input.history;
  if (OnlyGapsRuleOutOk(history)) LeaveEndsOpen(history.job);
  if (arguments.redact) Redact(history, redactor);
  std::string text;
  if (input.is_recorded) text += "# engine: " + history.engine + "\n";
  for (const FaultStatus& fault : history.faults) {
    text +=
        (fault.fired ? "# fault: " : "# fault that never fired: ") + Printable(fault.text) + "\n";
  }
  for (const Library& library : history.libraries)
    text += "# library: " + Printable(DescribeLibrary(library)) + "\n";
  for (const std::string& notice : DescribeCaveats(history.notices))
    text += "# note: " + Printable(notice) + "\n";
  for (const std::string& gap : DescribeCaveats(history.gaps))
    text += "# incomplete: " + Printable(gap) + "\n";
  RETURN_IF_ERROR(PrintResult(text + PrintText(history.job)));
  return kPassed;
}

}  // namespace ranktape::cli
