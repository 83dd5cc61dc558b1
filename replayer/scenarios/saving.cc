#include "replayer/scenarios/saving.h"

#include <sys/stat.h>
#include <yaml-cpp/emitter.h>
#include <yaml-cpp/emittermanip.h>
#include <yaml-cpp/stlemitter.h>

#include <cstdio>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/report/masking.h"
#include "analysis/report/verdict.h"
#include "base/files.h"
#include "base/progress.h"
#include "base/words.h"
#include "model/model.h"
#include "replayer/scenarios/grading.h"
#include "replayer/secret_variables.h"
#include "replayer/unattended.h"
#include "tape/text/text.h"

namespace ranktape {
namespace {

constexpr const char* kScenario = "scenario.yaml";
constexpr const char* kReplayScenario = "replay.scenario.yaml";
constexpr const char* kTape = "failure.tape";

absl::Status MakeFolders(const std::string& folder) {
  RETURN_IF_ERROR(CheckRoomForScenario(folder));
  for (size_t end = 0; end != std::string::npos;) {
    end = folder.find('/', end + 1);
    // Another process of a search may be making it too.
    if (const std::string prefix = folder.substr(0, end);
        mkdir(prefix.c_str(), 0777) != 0 && !IsFolder(prefix))
      return BadInput(WithErrno("cannot create " + prefix));
  }
  return absl::OkStatus();
}

using Keys = std::vector<std::pair<const char*, std::string>>;

absl::StatusOr<std::string> WriteScenario(const std::string& path, const Keys& keys,
                                          const std::vector<std::string>& faults,
                                          const Verdict& expected,
                                          const std::vector<std::string>& secrets = {}) {
  YAML::Emitter out;
  out << YAML::BeginMap << "about" << expected.summary;
  for (const auto& [key, value] : keys) out << key << value;
  if (!secrets.empty()) out << "secrets" << YAML::Flow << secrets;
  if (!faults.empty()) out << "faults" << faults;
  out << "expect" << YAML::BeginMap;
  out << "outcome" << Name(expected.outcome) << "cause" << Name(expected.cause);
  out << "culprits" << YAML::Flow << expected.culprits;
  if (!expected.site.empty()) out << "site" << YAML::DoubleQuoted << expected.site;
  out << YAML::EndMap << YAML::EndMap;
  RETURN_IF_ERROR(WriteFile(path, std::string(out.c_str()) + "\n"));
  return path;
}

std::vector<std::string> FaultTexts(const Plan& plan, SecretVariables& variables) {
  std::vector<std::string> texts;
  texts.reserve(plan.size());
  for (const PlannedFault& planned : plan) texts.push_back(variables.FaultText(planned));
  return texts;
}

absl::StatusOr<std::string> WriteTapeScenario(const std::string& folder, const char* name,
                                              const std::string& text_tape,
                                              const std::vector<std::string>& faults,
                                              const Verdict& expected) {
  RETURN_IF_ERROR(WriteFile(folder + "/" + kTape, text_tape));
  Keys keys = {{"tape", kTape}};
  if (std::string_view(name) == kReplayScenario) {
    std::error_code ignored;
    keys.emplace_back("name", std::filesystem::canonical(folder, ignored).filename() += "-replay");
  }
  // A replay runs no fault's command, so nobody need set the variables.
  ASSIGN_OR_RETURN(const Plan plan, ParsePlan(faults));
  SecretVariables variables;
  return WriteScenario(folder + "/" + name, keys, FaultTexts(plan, variables), expected);
}

// Relative for a folder inside this one, which is then likely to be checked out elsewhere with it.
std::string WayHereFrom(const std::string& folder) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path here = fs::current_path(ignored);
  const fs::path there = fs::weakly_canonical(AbsolutePath(folder), ignored);
  return *there.lexically_relative(here).begin() == ".." ? here : here.lexically_relative(there);
}

}  // namespace

absl::Status CheckRoomForScenario(const std::string& folder) {
  struct stat info {};
  if (folder.empty() || (stat(folder.c_str(), &info) == 0 && !S_ISDIR(info.st_mode)))
    return BadInput("'" + folder + "' is not a folder");
  for (const char* name : {kScenario, kReplayScenario, kTape}) {
    if (const std::string path = folder + "/" + name; lstat(path.c_str(), &info) == 0)
      return BadInput(path + " already exists; remove it, or name another folder");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> SaveScenario(const std::string& folder, const std::string& text_tape,
                                         const std::vector<std::string>& faults,
                                         const Verdict& expected) {
  RETURN_IF_ERROR(MakeFolders(folder));
  return WriteTapeScenario(folder, kScenario, text_tape, faults, expected);
}

absl::StatusOr<std::string> SaveCommandScenario(const std::string& folder, const std::string& start,
                                                const Recording& recording,
                                                const Verdict& expected) {
  RETURN_IF_ERROR(MakeFolders(folder));
  SecretVariables variables;
  const std::string command = variables.Line(recording.commands[0]);
  Keys keys = {{"run", variables.Line({"cd", start}) + " && exec " + command}};
  const Simulation& simulation = recording.simulation;
  if (const int gpus = expected.engine == "gpu" ? expected.ranks : simulation.gpus;
      gpus > 0 && !LeftGpusUnused(expected))
    keys.emplace_back("gpus", absl::StrCat(gpus));
  const bool has_gpus = keys.size() > 1;
  if (has_gpus && simulation.memory != Simulation().memory)
    keys.emplace_back("sim-memory", FormatBytes(simulation.memory));
  for (const auto& [key, value] : TransportOptions(simulation.transport)) {
    if (has_gpus) keys.emplace_back(key, value);
  }
  if (recording.has_device_events) keys.emplace_back("device-events", "true");
  if (recording.end_on_stall)
    keys.emplace_back("stall-after", absl::StrCat(recording.stall_after_ns / kMillisecond, "ms"));
  const std::vector<std::string> faults = FaultTexts(recording.plan, variables);
  const std::string path = folder + "/" + kScenario;
  if (!variables.names().empty()) {
    ProgressLine::Erase();
    std::fprintf(stderr, "ranktape: the command's secrets are not saved. To run %s, set %s\n",
                 Printable(path).c_str(), absl::StrJoin(variables.names(), ", ").c_str());
  }
  return WriteScenario(path, keys, faults, WithoutSecrets(expected, variables.masker()),
                       variables.names());
}

absl::StatusOr<std::string> SaveCrashScenario(const std::string& folder, const CrashTest& test,
                                              const CrashReport& report,
                                              const CrashFinding& finding) {
  RETURN_IF_ERROR(MakeFolders(folder));
  SecretVariables variables;
  const std::string start = variables.Line({"cd", WayHereFrom(folder)}) + " && exec ";
  YAML::Emitter out;
  out << YAML::BeginMap << "about" << finding.what;
  out << "run" << start + variables.Line(test.command);
  if (test.simulation.gpus > 0 && report.engine == "sim") out << "gpus" << test.simulation.gpus;
  out << "crash-test" << YAML::BeginMap;
  if (!test.resume.empty()) out << "resume" << start + variables.Line({"sh", "-c", test.resume});
  if (!test.compare.empty()) out << "compare" << test.compare;
  out << "grace" << absl::StrCat(test.grace_ns / kMillisecond, "ms") << YAML::EndMap;
  if (!variables.names().empty()) out << "secrets" << YAML::Flow << variables.names();
  out << "expect" << YAML::BeginMap << "findings" << YAML::Flow << YAML::BeginSeq << YAML::EndSeq;
  out << YAML::EndMap << YAML::EndMap;
  const std::string path = folder + "/" + kScenario;
  RETURN_IF_ERROR(WriteFile(path, std::string(out.c_str()) + "\n"));
  return path;
}

absl::StatusOr<std::vector<std::string>> SaveRecording(const std::string& folder,
                                                       const Recording& recording, const Job& job,
                                                       const Verdict& expected) {
  std::vector<std::string> files(1);
  ASSIGN_OR_RETURN(files[0], SaveCommandScenario(folder, WayHereFrom(folder), recording, expected));
  // The faults' effects are on the tape. The launcher's kills are not, so the outcome may differ.
  // A message may repeat a secret of the command with nothing around it that says so.
  SecretVariables variables;
  variables.Line(recording.commands[0]);
  FaultTexts(recording.plan, variables);
  Job masked = job;
  MaskSecrets(masked, variables.masker());
  const std::string text = PrintText(masked);
  ASSIGN_OR_RETURN(const Job parsed, ParseText(text, "the tape's text form"));
  const Verdict replayed = VerdictOf(RunModel(parsed, {}).history);
  if (replayed.Signature() != expected.Signature() ||
      (job.ranks == 0 && expected.outcome == Outcome::kOk))
    return files;
  ASSIGN_OR_RETURN(files.emplace_back(),
                   WriteTapeScenario(folder, kReplayScenario, text, {}, replayed));
  return files;
}

}  // namespace ranktape
