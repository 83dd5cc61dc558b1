#include "analysis/input.h"

#include "analysis/model.h"
#include "analysis/recorded.h"
#include "tape/chunk.h"
#include "tape/files.h"
#include "tape/text.h"

namespace ranktape {

absl::StatusOr<Input> OpenInput(const std::string& path) {
  Input input{.is_recorded = IsFolder(path)};
  if (input.is_recorded) {
    ASSIGN_OR_RETURN(input.history, LoadRecorded(path));
    return input;
  }
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  if (text.find('\0') != std::string::npos && text.rfind(kTapeMagic, 0) == 0) {
    return BadInput(path + ": this is a part of a recorded tape; name the folder that holds it");
  }
  ASSIGN_OR_RETURN(input.history.job, ParseText(text, path));
  return input;
}

absl::StatusOr<History> HistoryOf(const std::string& path) {
  ASSIGN_OR_RETURN(Input input, OpenInput(path));
  return input.is_recorded ? std::move(input.history) : RunModel(input.history.job, {}).history;
}

}  // namespace ranktape
