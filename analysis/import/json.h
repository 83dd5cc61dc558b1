// Reads JSON into plain data.
#pragma once

#include "analysis/import/value.h"
#include "base/status.h"

namespace ranktape {

bool LooksLikeJson(std::string_view bytes);

// Whether to keep an item of a trace's `traceEvents`, by its name and category.
using EventFilter = bool (*)(std::string_view name, std::string_view category);

// Reads `document.bytes`, and replaces them with its texts. An event's `ts` and `dur` become
// nanoseconds, and other fractions are dropped.
absl::Status ParseJson(Document& document, EventFilter keep);

}  // namespace ranktape
