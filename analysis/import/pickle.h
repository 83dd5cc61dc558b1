// Parses a Python pickle, such as a Flight Recorder dump or a memory snapshot, into a Document
// (value.h). It reads protocols 2 to 5, and only plain data such as dicts, lists, strings and
// numbers. It never runs code: a pickle that names a class or a function is refused.
#pragma once

#include "analysis/import/value.h"
#include "base/status.h"

namespace ranktape {

// Whether the bytes start with the marker of one of those protocols.
bool LooksLikePickle(std::string_view bytes);

// Parses the pickle in `document.bytes`, which the document's strings then point into. Passing the
// same Document for one file after another reuses its memory.
absl::Status ParsePickle(Document& document);

}  // namespace ranktape
