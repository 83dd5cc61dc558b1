// Parses a JSON file, such as a profiler trace or a Flight Recorder dump, into a Document
// (value.h). pickle.h produces the same type, so the readers in dumps/ work on either format.
#pragma once

#include "analysis/import/value.h"
#include "base/status.h"

namespace ranktape {

// Judges by the first two characters that are not white space. `{"a"` and `[{` look like JSON, and
// a log line such as `[rank0]: ...` does not.
bool LooksLikeJson(std::string_view bytes);

// Decides whether to keep one item of a trace's `traceEvents` list. Most items are of no use here,
// and dropping them early saves memory.
using EventFilter = bool (*)(std::string_view name, std::string_view category);

// Parses the JSON in `document.bytes`, which afterwards holds only the strings that were found.
//
// A Document has integers but no fractions. The values of `ts` and `dur`, which a trace gives in
// microseconds, become nanoseconds; other numbers lose their fraction. Bad characters in a string
// do not fail the file: an invalid byte becomes U+FFFD, and a raw control character a space.
absl::Status ParseJson(Document& document, EventFilter keep);

}  // namespace ranktape
