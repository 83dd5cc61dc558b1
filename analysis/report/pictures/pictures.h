// A run as a page for a browser, and as a trace for Perfetto. docs/pictures.md is their manual.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/diagnosis/verdict.h"
#include "base/status.h"

namespace ranktape::pictures {

enum class Axis : uint8_t { kTime, kCalls };

// One file that needs no other, and whose size is bounded. `title` names the input.
std::string ReportHtml(const History& history, const Verdict& verdict, const std::string& title);

// Hands the trace to `write` piece by piece, since it is as long as the history. Without an
// axis it takes time, if every call has one.
absl::Status WritePerfetto(const History& history, const Verdict& verdict, std::optional<Axis> axis,
                           const std::function<absl::Status(std::string_view)>& write);

}  // namespace ranktape::pictures
