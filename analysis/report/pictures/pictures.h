// The entry points of this folder, which draws a run in two forms: an HTML page for a browser, and
// a trace for Perfetto. docs/pictures.md is the user's manual.
//
// Both start from a Scene (scene.h), which turns the run into events on a timeline. For the page,
// the page_*.cc files write those as JSON, and the scripts in page/ draw them in the browser. For
// the trace, perfetto.cc passes them to a TraceWriter (trace_writer.h).
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/report/verdict.h"
#include "base/status.h"

namespace ranktape::pictures {

// What the horizontal axis measures: recorded time, or the number of calls made (see axes.h).
enum class Axis : uint8_t { kTime, kCalls };

// Returns a self-contained HTML page. Its size is bounded: of a long run, it shows an excerpt.
// `title` is the name of the input.
std::string ReportHtml(const History& history, const Verdict& verdict, const std::string& title);

// Passes the trace to `write` in pieces, because it grows with the length of the run. Without an
// `axis` it uses time if every call has a recorded time, and calls otherwise.
absl::Status WritePerfetto(const History& history, const Verdict& verdict, std::optional<Axis> axis,
                           const std::function<absl::Status(std::string_view)>& write);

}  // namespace ranktape::pictures
