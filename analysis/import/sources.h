// Tells other tools' files apart by their content, and reads them as the evidence of one job.
#pragma once

#include <string>

#include "analysis/import/evidence.h"
#include "base/status.h"

namespace ranktape {

// NotFound if the file is of no tool that we know. `bytes` are not compressed.
absl::StatusOr<Evidence> ImportFile(const std::string& path, std::string bytes);

// With its subfolders. Files that cannot be used are noted, unless none can.
absl::StatusOr<Evidence> ImportFolder(const std::string& folder);

}  // namespace ranktape
