#include <fcntl.h>

#include "analysis/input.h"
#include "analysis/report/verdict.h"
#include "base/files.h"
#include "base/progress.h"
#include "cli/commands.h"

namespace ranktape::cli {

absl::StatusOr<int> ExportCommand(const ExportArguments& arguments) {
  const std::string& path = arguments.perfetto;
  RETURN_IF_ERROR(CheckApartFromInput(path, arguments.input));
  ProgressLine progress("reading " + arguments.input);
  ASSIGN_OR_RETURN(const History history, HistoryOf(arguments.input, arguments.selection));
  Descriptor file;
  // An older file stays as it is until there is something to write.
  const auto write = [&](std::string_view bytes) {
    if (!file)
      file = Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    return file && WriteAll(file.get(), bytes) ? absl::OkStatus()
                                               : BadInput(WithErrno("cannot write " + path));
  };
  RETURN_IF_ERROR(pictures::WritePerfetto(history, VerdictOf(history), arguments.axis, write));
  return kPassed;
}

}  // namespace ranktape::cli
