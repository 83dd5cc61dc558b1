// Traces a program that failed over a file back to the program that is to blame for the state of
// that file. For example, rank 1 fails to open a checkpoint because rank 0 has just pruned it. The
// finding then blames rank 0's removal, and has rank 1 as its victim.
#pragma once

#include <optional>

#include "analysis/diagnosis/files/ordering.h"
#include "analysis/diagnosis/finding.h"

namespace ranktape {

// `program` has failed. Returns a `file-race` if another program had moved or removed the path, had
// published it too early, or had yet to create it. Returns an `io-error` if an earlier storage
// error, such as a full disk, had left the files incomplete. Otherwise it returns nothing.
std::optional<Finding> TraceFileFailure(const History& history, const FileUses& files,
                                        Ordering& ordering, size_t program);

}  // namespace ranktape
