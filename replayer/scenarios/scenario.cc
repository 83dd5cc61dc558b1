#include "replayer/scenarios/scenario.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "analysis/input.h"
#include "replayer/scenarios/document.h"
#include "tape/files.h"
#include "tape/words.h"

namespace ranktape {
namespace {

namespace fs = std::filesystem;

// A command runs on one host. This is far above any, and catches a number meant for another key.
constexpr uint64_t kMaxGpus = 1024;

absl::StatusOr<std::string> TrimmedText(const Field& field) {
  ASSIGN_OR_RETURN(std::string text, field.Text());
  absl::StripAsciiWhitespace(&text);
  if (text.empty()) return field.Error(field.key() + " is empty");
  return text;
}

absl::Status ReadName(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(scenario.name, TrimmedText(field));
  return absl::OkStatus();
}

absl::Status ReadAbout(const Field& field, Scenario& scenario) {
  if (field.IsNull()) return absl::OkStatus();
  ASSIGN_OR_RETURN(scenario.about, field.Text());
  absl::StripAsciiWhitespace(&scenario.about);
  return absl::OkStatus();
}

absl::Status ReadRun(const Field& field, Scenario& scenario) {
  if (!field.IsList()) {
    ASSIGN_OR_RETURN(const std::string text, TrimmedText(field));
    scenario.command = {"/bin/sh", "-c", text};
    return absl::OkStatus();
  }
  const std::vector<Field> words = field.Items();
  if (words.empty()) return field.Error("run is empty");
  // The shell only looks the program up, so that both forms use the job's PATH and folder.
  scenario.command = {"/bin/sh", "-c", "exec \"$@\"", "sh"};
  for (const Field& word : words) {
    ASSIGN_OR_RETURN(scenario.command.emplace_back(), word.Text());
  }
  return absl::OkStatus();
}

absl::Status ReadTape(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(const std::string path, TrimmedText(field));
  scenario.tape = fs::path(scenario.file).parent_path() / path;
  return field.Placed(OpenInput(scenario.tape)).status();
}

absl::Status ReadGpus(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(const std::string text, field.Text());
  ASSIGN_OR_RETURN(scenario.gpus, field.Placed(ParseCount(text, kMaxGpus)));
  return absl::OkStatus();
}

absl::Status ReadFaults(const Field& field, Scenario& scenario) {
  if (field.IsNull()) return absl::OkStatus();
  for (const Field& item : field.Items()) {
    if (scenario.plan.size() == kMaxFaults) {
      return item.Error(absl::StrCat("a run takes at most ", kMaxFaults, " faults"));
    }
    ASSIGN_OR_RETURN(const std::string text, TrimmedText(item));
    absl::StatusOr<PlannedFault> fault = ParseFault(text);
    if (!fault.ok()) return item.Error(MessageOf(fault.status()));
    scenario.plan.push_back(*std::move(fault));
  }
  return absl::OkStatus();
}

absl::Status ReadTimeout(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(const std::string text, field.Text());
  ASSIGN_OR_RETURN(scenario.timeout_ns, field.Placed(ParseDuration(text)));
  return absl::OkStatus();
}

absl::Status ReadExpect(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(scenario.expect, Expectation::Read(field));
  return absl::OkStatus();
}

struct KeyInfo {
  const char* name;
  absl::Status (*read)(const Field&, Scenario&);
};

constexpr KeyInfo kKeys[] = {
    {"name", ReadName}, {"about", ReadAbout},   {"run", ReadRun},         {"tape", ReadTape},
    {"gpus", ReadGpus}, {"faults", ReadFaults}, {"timeout", ReadTimeout}, {"expect", ReadExpect},
};

// "oom" for oom.scenario.yaml, and for oom/scenario.yaml.
std::string DefaultName(const Scenario& scenario) {
  const fs::path file = fs::path(AbsolutePath(scenario.file)).lexically_normal();
  const fs::path stem = file.stem();
  if (stem == "scenario") return file.parent_path().filename();
  return stem.extension() == ".scenario" ? stem.stem() : stem;
}

}  // namespace

absl::StatusOr<Scenario> LoadScenario(const std::string& file) {
  ASSIGN_OR_RETURN(const Field root, Field::Load(file));
  std::vector<std::string> names;
  for (const KeyInfo& key : kKeys) names.emplace_back(key.name);
  ASSIGN_OR_RETURN(const std::vector<Field> fields, root.Members(names));

  Scenario scenario{.file = file, .folder = fs::path(AbsolutePath(file)).parent_path()};
  scenario.name = DefaultName(scenario);
  std::set<std::string> given;
  for (const Field& field : fields) {
    given.insert(field.key());
    if (given.contains("run") && given.contains("tape")) {
      return field.Error("both run and tape are given; a scenario has one of them");
    }
    const auto index = std::find(names.begin(), names.end(), field.key()) - names.begin();
    RETURN_IF_ERROR(kKeys[index].read(field, scenario));
  }
  if (!given.contains("run") && !given.contains("tape")) {
    return root.Error("there is nothing to run; add 'run: COMMAND' or 'tape: PATH'");
  }
  if (!given.contains("expect")) {
    return root.Error("expect is missing; add it with at least one key, such as 'outcome: ok'");
  }
  return scenario;
}

}  // namespace ranktape
