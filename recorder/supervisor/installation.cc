#include "recorder/supervisor/installation.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "recorder/supervisor/machine.h"

namespace ranktape {
namespace {

// "NAME=value", in the order that the job gets them.
using Variables = std::vector<std::string>;

void Unset(Variables& variables, const std::string& name) {
  std::erase_if(variables, [&](const std::string& entry) { return entry.starts_with(name + "="); });
}

void Set(Variables& variables, const std::string& assignment) {
  Unset(variables, assignment.substr(0, assignment.find('=')));
  variables.push_back(assignment);
}

absl::Status CheckInstalled(const std::string& library) {
  if (access(library.c_str(), R_OK) == 0) return absl::OkStatus();
  return CannotRun(library + " is missing; ranktape's bin and lib folders belong together");
}

}  // namespace

std::string LibraryFolder() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() /
         "lib/ranktape";
}

// LD_PRELOAD has no way to quote a path, so one with a separator in it goes through a link.
std::string LibraryFolderOfJob(const std::string& session_folder) {
  const std::string folder = LibraryFolder();
  return folder.find_first_of(" :") == std::string::npos ? folder : session_folder + "/lib";
}

absl::StatusOr<std::vector<std::string>> JobEnvironment(const Recording& recording,
                                                        const std::string& session_folder,
                                                        const std::string& simulator_folder,
                                                        Session& session) {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  for (const std::string& assignment : recording.environment) Set(variables, assignment);
  Unset(variables, kSessionVariable);
  const std::string lib = LibraryFolderOfJob(session_folder);
  if (lib != LibraryFolder() && symlink(LibraryFolder().c_str(), lib.c_str()) != 0) {
    return CannotRun(WithErrno("cannot create " + lib));
  }

  RETURN_IF_ERROR(CheckInstalled(lib + "/" + kPreloadLibrary));
  if (const Simulation& simulation = recording.simulation; simulation.gpus > 0) {
    if (mkdir(simulator_folder.c_str(), 0700) != 0 && errno != EEXIST)
      return CannotRun(WithErrno("cannot create " + simulator_folder));
    Variables settings = {"RANKTAPE_SIM_DIR=" + simulator_folder,
                          absl::StrCat("RANKTAPE_SIM_GPUS=", simulation.gpus),
                          absl::StrCat("RANKTAPE_SIM_MEMORY=", simulation.memory),
                          "RANKTAPE_SIM_TRANSPORT=" + Name(simulation.transport)};
    if (recording.launch.IsOneOfMany()) {
      // A launcher's tasks on one host share its GPUs. A `record` that was started for a node has
      // its own even where it only plays one, and so has each task of a replay.
      const bool shares_gpus = recording.launch.is_task && !recording.replay;
      const std::string host = shares_gpus ? HostName() : BaseName(session_folder);
      settings.push_back("RANKTAPE_SIM_HOST=" + host);
      const auto names_host = [](const std::string& entry) {
        return entry.starts_with("NCCL_HOSTID=");
      };
      if (std::ranges::none_of(variables, names_host)) variables.push_back("NCCL_HOSTID=" + host);
    }
    for (const std::string& setting : settings) Set(variables, setting);
    Unset(variables, "RANKTAPE_SIM_SENDS");
    // It names real devices, and is often set to hide them all.
    Unset(variables, "CUDA_VISIBLE_DEVICES");
    RETURN_IF_ERROR(CheckInstalled(lib + "/" + kSimulatorLibrary));
    absl::StrJoin(settings, std::string(1, '\0'))
        .copy(session.simulator_settings, sizeof session.simulator_settings - 2);
  }
  return variables;
}

std::vector<std::string> UnsupportedCalls(const std::string& simulator_folder) {
  const std::string text = ReadFile(simulator_folder + "/unsupported").value_or("");
  const std::set<std::string> calls = absl::StrSplit(text, '\n', absl::SkipEmpty());
  return {calls.begin(), calls.end()};
}

}  // namespace ranktape
