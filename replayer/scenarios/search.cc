#include "replayer/scenarios/search.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "tape/files.h"
#include "tape/words.h"

namespace ranktape {
namespace {

namespace fs = std::filesystem;

// .yml counts too: a scenario that is passed over would look like a test that passes.
bool IsScenarioName(const std::string& name) {
  const std::string dotted = "." + Lower(name);
  return dotted.ends_with(".scenario.yaml") || dotted.ends_with(".scenario.yml");
}

absl::Status Search(const fs::path& folder, std::vector<std::string>& files) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;
    std::error_code vanished;
    if (fs::is_directory(entry->symlink_status(vanished))) {
      RETURN_IF_ERROR(Search(entry->path(), files));
    } else if (IsScenarioName(name)) {
      files.push_back(entry->path());
    }
  }
  return error ? BadInput(folder.string() + ": " + error.message()) : absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> FilesOf(const std::string& path) {
  if (!IsFolder(path)) return std::vector<std::string>{path};
  std::vector<std::string> files;
  RETURN_IF_ERROR(Search(path, files));
  if (files.empty()) {
    return BadInput(path + ": no scenarios found; they are named scenario.yaml or *.scenario.yaml");
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> FindScenarios(const std::vector<std::string>& paths) {
  if (paths.empty()) return BadInput("no scenarios found; name a scenario file or a folder");
  std::vector<std::string> all;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const std::vector<std::string> files, FilesOf(path));
    for (const std::string& file : files) {
      if (seen.insert(fs::path(AbsolutePath(file)).lexically_normal()).second) all.push_back(file);
    }
  }
  return all;
}

}  // namespace ranktape
