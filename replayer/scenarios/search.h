// Works out which scenarios `ranktape test` runs. It finds the files under the paths that the user
// gave, and then applies `--name`, `--tag` and `--without-tag`.
#pragma once

#include <string>
#include <vector>

#include "replayer/scenarios/scenario.h"

namespace ranktape {

// Returns each path that is a file, and for each folder the scenario files below it, sorted. No
// file is listed twice. A folder with no scenario in it is an error.
absl::StatusOr<std::vector<std::string>> FindScenarios(const std::vector<std::string>& paths);

struct Filter {
  std::vector<std::string> names;  // Each is a substring of a name, or a glob for the whole name.
  std::vector<std::string> tags;
  std::vector<std::string> without_tags;
};

// Keeps the scenarios that match one of the names, have one of the tags, and have none of
// `without_tags`. An empty list is no condition. So that a typing mistake cannot pass as success,
// it is an error if a name or wanted tag matches no scenario, or if none is left.
absl::StatusOr<std::vector<Scenario>> Choose(std::vector<Scenario> scenarios, const Filter& filter);

}  // namespace ranktape
