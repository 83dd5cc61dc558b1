#include "replayer/scenarios/requirements.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/words.h"
#include "replayer/unattended.h"

namespace ranktape {
namespace {

// Finds a module without importing it, which would take seconds.
constexpr char kFindModule[] =
    "python3 -B -c 'import importlib.util, sys; sys.exit(not "
    "importlib.util.find_spec(sys.argv[1]))'";

// The programs of the nearest `.venv` at or above the folder. Empty if there is none. Whoever can
// write to /tmp must not get to choose our Python, so the search stops at such a folder.
std::string NearestEnvironment(const std::string& start) {
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::path folder = fs::canonical(start, error); folder.has_relative_path();
       folder = folder.parent_path()) {
    if ((fs::status(folder, error).permissions() & fs::perms::sticky_bit) != fs::perms::none) break;
    if (access((folder / ".venv/bin/python3").c_str(), X_OK) == 0) return folder / ".venv/bin";
  }
  return "";
}

}  // namespace

Provision Machine::Provide(const Scenario& scenario, std::optional<Engine> engine) {
  if (const int needed = scenario.required.gpus; needed > 0) {
    const std::string needs = "it needs " + Counted(needed, "real GPU");
    if (engine.value_or(Engine::kGpu) != Engine::kGpu) return {needs + ", which --on rules out"};
    if (CountGpus() < needed) return {absl::StrCat(needs, ", and this machine has ", CountGpus())};
  }
  Provision provision{.path = JobPath()};
  provision.lack = Lack(scenario, provision.path);
  if (provision.lack.empty() || scenario.command.empty()) return provision;
  const std::string environment = NearestEnvironment(scenario.folder);
  if (environment.empty()) return provision;
  provision.path = JobPath(environment);
  provision.lack = Lack(scenario, provision.path);
  return provision;
}

std::string Machine::Lack(const Scenario& scenario, const std::string& path) {
  // A scenario with no command may be a stranger's, and must get no code run. Python imports from
  // the folder that it starts in, and imports a package to look inside it.
  const bool is_trusted = !scenario.command.empty();
  const std::string start = "cd " + ShellQuote(is_trusted ? scenario.folder : "/") +
                            " && export PATH=" + ShellQuote(path);
  for (const std::string& module : scenario.required.modules) {
    const std::string sought = is_trusted ? module : module.substr(0, module.find('.'));
    if (!Succeeds(absl::StrCat(start, " && ", kFindModule, " ", ShellQuote(sought))))
      return "it needs the Python module " + module;
  }
  for (const std::string& program : scenario.required.programs) {
    if (!Succeeds(absl::StrCat(start, " && command -v -- ", ShellQuote(program))))
      return "it needs the program " + program;
  }
  return "";
}

bool Machine::Succeeds(const std::string& line) {
  const auto [answer, is_new] = answers_.emplace(line, false);
  if (is_new)
    answer->second = std::system(("exec </dev/null >/dev/null 2>&1; " + line).c_str()) == 0;
  return answer->second;
}

}  // namespace ranktape
