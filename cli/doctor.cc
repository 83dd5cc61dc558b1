#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/colour.h"
#include "base/progress.h"
#include "base/words.h"
#include "cli/commands.h"
#include "doctor/checkup.h"

namespace ranktape::cli {
namespace {

constexpr const char* kLevelNames[] = {"ok", "warning", "missed"};
constexpr Colour kLevelColours[] = {Colour::kGreen, Colour::kYellow, Colour::kRed};

size_t CountMissed(const Checkup& checkup) {
  return std::ranges::count(checkup.remarks, Checkup::kMissed, &Checkup::Remark::level);
}

std::string CheckupText(const Checkup& checkup) {
  std::string text;
  for (const Checkup::Remark& remark : checkup.remarks) {
    const std::string line = absl::StrFormat("%-8s %-10s %s\n", kLevelNames[remark.level],
                                             remark.subject, Printable(remark.text));
    text += Coloured(STDOUT_FILENO, kLevelColours[remark.level], line, line.find(' '));
    if (!remark.advice.empty()) absl::StrAppendFormat(&text, "%20s%s\n", "", remark.advice);
  }
  const size_t missed = CountMissed(checkup);
  return absl::StrFormat("%s\n%s. Replays can run on: %s.\n", text,
                         missed == 0
                             ? "Recording would work"
                             : "A recording would be incomplete, for " + Counted(missed, "reason"),
                         absl::StrJoin(checkup.engines, ", "));
}

std::string CheckupJson(const Checkup& checkup) {
  using Json = nlohmann::ordered_json;
  Json checks = Json::array();
  for (const Checkup::Remark& remark : checkup.remarks) {
    checks.push_back({{"level", kLevelNames[remark.level]},
                      {"subject", remark.subject},
                      {"text", remark.text},
                      {"advice", remark.advice.empty() ? Json() : Json(remark.advice)}});
  }
  const Json whole = {{"ok", CountMissed(checkup) == 0},
                      {"version", RANKTAPE_VERSION},
                      {"gpus", checkup.gpus},
                      {"engines", checkup.engines},
                      {"checks", checks}};
  return whole.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace

absl::StatusOr<int> DoctorCommand(const DoctorArguments& arguments) {
  ProgressLine progress("examining this machine");
  Checkup checkup;
  CheckMachine(checkup);
  progress.Set("examining the command");
  RETURN_IF_ERROR(CheckCommand(arguments.command, checkup));
  RETURN_IF_ERROR(PrintResult(arguments.json ? CheckupJson(checkup) : CheckupText(checkup)));
  return CountMissed(checkup) == 0 ? kPassed : kFailureFound;
}

}  // namespace ranktape::cli
