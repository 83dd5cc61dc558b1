#include "replayer/scenarios/scenario.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "analysis/input.h"
#include "base/files.h"
#include "base/words.h"
#include "replayer/crash/output_lines.h"
#include "replayer/replay_plan.h"
#include "replayer/scenarios/document.h"
#include "replayer/scenarios/matrix.h"

namespace ranktape {
namespace {

namespace fs = std::filesystem;

// A command runs on one host. This is far above any, and catches a number meant for another key.
constexpr uint64_t kMaxGpus = 1024;

absl::Status ReadName(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(scenario.name, field.Trimmed());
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
    ASSIGN_OR_RETURN(const std::string text, field.Trimmed());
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
  ASSIGN_OR_RETURN(const std::string path, field.Trimmed());
  scenario.tape = fs::path(scenario.file).parent_path() / path;
  return absl::OkStatus();
}

// The combinations of a matrix mostly share their tape.
struct LastTape {
  std::string path;
  Input input;
};

absl::Status CheckTape(const std::vector<Field>& fields, const Scenario& scenario, LastTape& last) {
  if (std::exchange(last.path, scenario.tape) != scenario.tape) {
    const Field& field = *std::ranges::find(fields, "tape", &Field::key);
    ASSIGN_OR_RETURN(last.input, field.Placed(OpenForReplay(scenario.tape)));
  }
  for (size_t i = 0; i < scenario.plan.size(); ++i) {
    const absl::Status fits = FitPlan({scenario.plan[i]}, last.input.history.job).status();
    if (!fits.ok())
      return std::ranges::find(fields, "faults", &Field::key)->Items()[i].Error(MessageOf(fits));
  }
  return absl::OkStatus();
}

absl::Status ReadGpus(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(scenario.simulation.gpus, field.Count(kMaxGpus));
  return absl::OkStatus();
}

absl::Status ReadSimMemory(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(const std::string text, field.Text());
  ASSIGN_OR_RETURN(scenario.simulation.memory, field.Placed(ParseBytes(text)));
  if (scenario.simulation.memory == 0) return field.Error("a GPU needs more than 0 bytes");
  scenario.is_simulated = true;
  return absl::OkStatus();
}

absl::Status ReadSimSends(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(const std::string rule, field.Choice({"eager", "rendezvous"}));
  ChangeTransport(rule, scenario.simulation.transport);
  scenario.is_simulated = true;
  return absl::OkStatus();
}

absl::Status ReadSimTransport(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(const std::string text, field.Trimmed());
  if (!ApplyTransport(absl::AsciiStrToLower(text), scenario.simulation.transport))
    return field.Error(std::string(kTransportHelp));
  scenario.is_simulated = true;
  return absl::OkStatus();
}

absl::Status ReadDeviceEvents(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(const std::string choice, field.Choice({"true", "false"}));
  scenario.has_device_events = choice == "true";
  return absl::OkStatus();
}

absl::Status ReadOnHang(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(const std::string choice, field.Choice({"end", "report"}));
  scenario.end_on_hang = choice == "end";
  return absl::OkStatus();
}

absl::Status ReadAttempt(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(scenario.attempt, field.Count(INT32_MAX));
  return absl::OkStatus();
}

absl::Status ReadRequires(const Field& field, Scenario& scenario) {
  if (field.IsNull()) return absl::OkStatus();
  Requirements& required = scenario.required;
  ASSIGN_OR_RETURN(const std::vector<Field> members,
                   field.Members({"gpus", "modules", "programs"}));
  for (const Field& member : members) {
    if (member.key() == "gpus") {
      ASSIGN_OR_RETURN(required.gpus, member.Count(kMaxGpus));
    } else {
      auto& names = member.key() == "modules" ? required.modules : required.programs;
      ASSIGN_OR_RETURN(names, member.TrimmedItems());
      // What can never be found would skip the scenario on every machine.
      const char* strays = member.key() == "modules" ? " ,<>=!~[-/" : " ,<>=";
      for (const std::string& name : names) {
        if (name.find_first_of(strays) == std::string::npos) continue;
        return member.Error(absl::StrCat(member.key(), ": '", Printable(name),
                                         "' is not one name as it is imported or run; write a "
                                         "list of those, with no versions"));
      }
    }
  }
  return absl::OkStatus();
}

template <std::vector<std::string> Scenario::*kTexts>
absl::Status ReadTexts(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(scenario.*kTexts, field.TrimmedItems());
  return absl::OkStatus();
}

absl::Status ReadFaults(const Field& field, Scenario& scenario) {
  if (field.IsNull()) return absl::OkStatus();
  for (const Field& item : field.Items()) {
    if (scenario.plan.size() == kMaxFaults) {
      return item.Error(absl::StrCat("a run takes at most ", kMaxFaults, " faults"));
    }
    ASSIGN_OR_RETURN(const std::string text, item.Trimmed());
    absl::StatusOr<PlannedFault> fault = ParseFault(text);
    if (!fault.ok() && absl::ascii_isdigit(text[0]) && !scenario.plan.empty())
      return item.Error("YAML split the fault before this at its comma; put it in quotes");
    if (!fault.ok()) return item.Error(MessageOf(fault.status()));
    scenario.plan.push_back(*std::move(fault));
  }
  return absl::OkStatus();
}

template <uint64_t Scenario::*kNanoseconds>
absl::Status ReadDuration(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(const std::string text, field.Text());
  ASSIGN_OR_RETURN(scenario.*kNanoseconds, field.Placed(ParseDuration(text)));
  return absl::OkStatus();
}

absl::Status ReadEnv(const Field& field, Scenario& scenario) {
  if (field.IsNull()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<Field> members, field.Members({}));
  for (const Field& member : members) {
    if (member.key().empty() || member.key().find_first_of("= ") != std::string::npos)
      return member.Error("env: write each variable as 'NAME: value'");
    ASSIGN_OR_RETURN(const std::string value, member.IsNull() ? std::string() : member.Text());
    scenario.environment.push_back(member.key() + "=" + value);
  }
  return absl::OkStatus();
}

absl::Status ReadExitCode(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(scenario.exit_code, field.Count(255));
  return absl::OkStatus();
}

absl::Status ReadCrashTest(const Field& field, Scenario& scenario) {
  if (!field.IsMapping()) {
    ASSIGN_OR_RETURN(const bool is_on, field.IsNull() ? true : field.Bool());
    if (is_on) scenario.crash_test.emplace();
    return absl::OkStatus();
  }
  CrashTest& test = scenario.crash_test.emplace();
  ASSIGN_OR_RETURN(const std::vector<Field> members,
                   field.Members({"resume", "compare", "budget", "grace"}));
  for (const Field& member : members) {
    ASSIGN_OR_RETURN(const std::string text, member.Trimmed());
    if (member.key() == "resume") {
      test.resume = text;
    } else if (member.key() == "compare") {
      RETURN_IF_ERROR(member.Placed(PickResults(text, "")).status());
      test.compare = text;
    } else if (member.key() == "grace") {
      ASSIGN_OR_RETURN(test.grace_ns, member.Placed(ParseDuration(text)));
    } else {
      ASSIGN_OR_RETURN(test.budget, member.Count(INT32_MAX));
      if (test.budget == 0) return member.Error("a budget of 0 would test nothing");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadExpect(const Field& field, Scenario& scenario) {
  ASSIGN_OR_RETURN(scenario.expect, Expectation::Read(field, scenario.crash_test.has_value()));
  return absl::OkStatus();
}

struct KeyInfo {
  const char* name;
  absl::Status (*read)(const Field&, Scenario&);
  bool needs_command = false;
  bool needs_one_run = false;  // It does not go with a crash test.
};

constexpr KeyInfo kKeys[] = {
    {"name", ReadName},
    {"about", ReadAbout},
    {"tags", ReadTexts<&Scenario::tags>},
    {"requires", ReadRequires},
    {"secrets", ReadTexts<&Scenario::secrets>, true},
    {"matrix", nullptr},
    {"run", ReadRun},
    {"tape", ReadTape},
    {"env", ReadEnv, true},
    {"crash-test", ReadCrashTest, true},
    {"exit-code", ReadExitCode, true, true},
    {"gpus", ReadGpus},
    {"sim-memory", ReadSimMemory, true},
    {"sim-sends", ReadSimSends, true},
    {"sim-transport", ReadSimTransport, true},
    {"device-events", ReadDeviceEvents, true, true},
    {"faults", ReadFaults},
    {"timeout", ReadDuration<&Scenario::timeout_ns>},
    {"on-hang", ReadOnHang, true, true},
    {"stall-after", ReadDuration<&Scenario::stall_after_ns>, true, true},
    {"attempt", ReadAttempt, true, true},
    {"expect", ReadExpect},
    {"prints", ReadTexts<&Scenario::prints>, true, true},
    {"says", ReadTexts<&Scenario::says>},
};

// "oom" for oom.scenario.yaml, and for oom/scenario.yaml.
std::string DefaultName(const Scenario& scenario) {
  const fs::path file = fs::path(AbsolutePath(scenario.file)).lexically_normal();
  const fs::path stem = file.stem();
  if (stem == "scenario") return file.parent_path().filename();
  return stem.extension() == ".scenario" ? stem.stem() : stem;
}

absl::StatusOr<Scenario> ReadScenario(const std::string& file, const Field& root,
                                      const std::vector<Field>& fields, Variables& variables,
                                      LastTape& last_tape) {
  Scenario scenario{.file = file, .folder = fs::path(AbsolutePath(file)).parent_path()};
  scenario.name = DefaultName(scenario);
  const auto info = [](const Field& field) {
    return *std::ranges::find(kKeys, field.key(), &KeyInfo::name);
  };
  std::set<std::string> given;
  // It decides what `expect` can hold.
  if (const auto crash = std::ranges::find(fields, "crash-test", &Field::key);
      crash != fields.end())
    RETURN_IF_ERROR(ReadCrashTest(crash->With(&variables), scenario));
  for (const Field& field : fields) {
    given.insert(field.key());
    if (given.contains("run") && given.contains("tape")) {
      return field.Error("both run and tape are given; a scenario has one of them");
    }
    if (const auto read = info(field).read) RETURN_IF_ERROR(read(field.With(&variables), scenario));
  }
  if (!given.contains("run") && !given.contains("tape")) {
    return root.Error("there is nothing to run; add 'run: COMMAND' or 'tape: PATH'");
  }
  if (given.contains("tape")) RETURN_IF_ERROR(CheckTape(fields, scenario, last_tape));
  if (!given.contains("expect")) {
    return root.Error("expect is missing; add it with at least one key, such as 'outcome: ok'");
  }
  for (const Field& field : fields) {
    if (info(field).needs_command && scenario.command.empty())
      return field.Error(field.key() + " is for a scenario with run, and this one has a tape");
    if (info(field).needs_one_run && scenario.crash_test)
      return field.Error(field.key() + " is about one run, and a crash test makes many");
    if (field.key().starts_with("sim-") && scenario.simulation.gpus == 0)
      return field.Error(field.key() + " needs 'gpus: N'");
  }
  return scenario;
}

}  // namespace

absl::StatusOr<std::vector<Scenario>> LoadScenarios(const std::string& file) {
  ASSIGN_OR_RETURN(const Field root, Field::Load(file));
  std::vector<std::string> names;
  for (const KeyInfo& key : kKeys) names.emplace_back(key.name);
  ASSIGN_OR_RETURN(const std::vector<Field> fields, root.Members(names));

  Variables variables;
  std::vector<Combination> combinations(1);
  const auto matrix = std::ranges::find(fields, "matrix", &Field::key);
  if (matrix != fields.end()) {
    ASSIGN_OR_RETURN(combinations, ReadMatrix(matrix->With(&variables)));
  }
  std::vector<Scenario> scenarios;
  LastTape last_tape;
  for (const Combination& combination : combinations) {
    variables = {.values = {combination.begin(), combination.end()}, .spent = variables.spent};
    ASSIGN_OR_RETURN(Scenario scenario, ReadScenario(file, root, fields, variables, last_tape));
    for (const auto& [name, value] : combination) {
      if (!variables.used.contains(name))
        return matrix->Error(absl::StrCat("no value uses $", name, ", so its runs would be alike"));
    }
    if (!combination.empty()) scenario.label = LabelOf(combination);
    scenario.name += scenario.label;
    scenarios.push_back(std::move(scenario));
  }
  return scenarios;
}

}  // namespace ranktape
