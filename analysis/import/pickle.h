// Reads Python's pickles of plain data, in protocols 2 to 5. It runs nothing: a pickle that names
// a class or a function is refused.
#pragma once

#include "analysis/import/value.h"
#include "base/status.h"

namespace ranktape {

bool LooksLikePickle(std::string_view bytes);

// Reads `document.bytes`. A document that is used again keeps its memory.
absl::Status ParsePickle(Document& document);

}  // namespace ranktape
