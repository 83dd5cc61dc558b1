#include "replayer/scenarios/search.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/files.h"
#include "base/words.h"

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

bool HasName(const Scenario& scenario, const std::string& pattern) {
  return scenario.name.find(pattern) != std::string::npos ||
         fnmatch(pattern.c_str(), scenario.name.c_str(), 0) == 0;
}

bool HasTag(const Scenario& scenario, const std::string& tag) {
  return std::ranges::count(scenario.tags, tag) > 0;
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

absl::StatusOr<std::vector<Scenario>> Choose(std::vector<Scenario> scenarios,
                                             const Filter& filter) {
  for (const std::string& name : filter.names) {
    if (std::ranges::none_of(scenarios, [&](const Scenario& one) { return HasName(one, name); }))
      return BadInput("--name: no scenario matches '" + name + "'; --list shows the names");
  }
  std::set<std::string> tags;
  for (const Scenario& scenario : scenarios)
    tags.insert(scenario.tags.begin(), scenario.tags.end());
  for (const std::string& tag : filter.tags) {
    if (!tags.contains(tag))
      return BadInput("--tag: no scenario has '" + tag + "'" +
                      Suggest(tag, {tags.begin(), tags.end()}));
  }
  std::erase_if(scenarios, [&](const Scenario& scenario) {
    const auto any = [&](const std::vector<std::string>& words, auto matches) {
      return std::ranges::any_of(words, [&](const auto& word) { return matches(scenario, word); });
    };
    return (!filter.names.empty() && !any(filter.names, HasName)) ||
           (!filter.tags.empty() && !any(filter.tags, HasTag)) || any(filter.without_tags, HasTag);
  });
  if (scenarios.empty()) return BadInput("the filters leave no scenario to run");
  return scenarios;
}

}  // namespace ranktape
