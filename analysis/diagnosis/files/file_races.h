// Traces a program that failed over a path to whoever left that path as it found it.
#pragma once

#include <optional>

#include "analysis/diagnosis/files/ordering.h"

namespace ranktape {

// A path that another program moved, removed, published too early or had yet to write; or an
// earlier storage error that left the files half done. The failed program is the victim.
std::optional<Finding> TraceFileFailure(const History& history, const FileUses& files,
                                        Ordering& ordering, size_t program);

}  // namespace ranktape
