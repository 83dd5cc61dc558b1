#include "replayer/unattended.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "analysis/input.h"
#include "base/files.h"
#include "base/words.h"

namespace ranktape {
namespace {

// Enough for a Python traceback under a launcher's own report.
constexpr size_t kTailLines = 40;
constexpr size_t kTailBytes = 8192;
// A job that prints in an endless loop must not take our memory too.
constexpr std::streamoff kLogBytes = 64 << 20;

std::string ReadEndOf(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  std::string text(std::clamp<std::streamoff>(file.tellg(), 0, kLogBytes), '\0');
  file.seekg(-static_cast<std::streamoff>(text.size()), std::ios::end);
  text.resize(file.read(text.data(), text.size()).gcount());
  return text;
}

}  // namespace

std::string JobPath(const std::string& more) {
  const char* inherited = std::getenv("PATH");
  std::string path = inherited != nullptr ? inherited : "/usr/local/bin:/usr/bin:/bin";
  if (!more.empty()) path = more + ":" + path;
  std::error_code error;
  const std::string own = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  return error ? path : own + ":" + path;
}

absl::StatusOr<UnattendedRun> RunUnattended(Recording recording, const std::string& folder,
                                            const Selection& selection) {
  if (folder.empty()) {
    ASSIGN_OR_RETURN(const TempFolder own, TempFolder::OnDisk());
    return RunUnattended(std::move(recording), own.path(), selection);
  }
  ASSIGN_OR_RETURN(const TempFolder empty, TempFolder::OnDisk());
  const std::string scratch =
      recording.watched_folder.empty() ? empty.path() : recording.watched_folder;
  recording.tape = folder + "/tape";
  recording.log = folder + "/log";
  recording.environment.insert(recording.environment.begin(),
                               {"RANKTAPE_SCRATCH=" + scratch, "PATH=" + JobPath()});
  ASSIGN_OR_RETURN(const Recorded recorded, Supervise(recording));
  if (recorded.signal != 0) {
    return absl::CancelledError("interrupted by signal " + SignalName(recorded.signal));
  }
  absl::StatusOr<History> history = HistoryOf(recording.tape, selection);
  if (!history.ok()) return CannotRun(MessageOf(history.status()));
  return UnattendedRun{.history = *std::move(history),
                       .timed_out = recorded.ending == Ending::kInterrupted,
                       .log = ReadEndOf(recording.log),
                       .scratch = scratch,
                       .exit_code = recorded.exit_code,
                       .ending = recorded.ending};
}

std::vector<std::pair<const char*, std::string>> TransportOptions(Transport transport) {
  std::vector<std::pair<const char*, std::string>> options;
  if ((transport.waits & SetOf(Rule::kSends)) != 0) options.emplace_back("sim-sends", "rendezvous");
  transport.waits &= ~SetOf(Rule::kSends);
  if (transport != Simulation().transport) options.emplace_back("sim-transport", Name(transport));
  return options;
}

Command SimulationOptions(const Simulation& simulation) {
  Command words;
  if (simulation.gpus > 0) words = {"--sim-gpus", std::to_string(simulation.gpus)};
  for (const auto& [key, value] : TransportOptions(simulation.transport))
    words.insert(words.end(), {std::string("--") + key, value});
  return words;
}

void MaskLog(const std::string& folder, Masker masker) {
  const std::string path = folder + "/log";
  const absl::StatusOr<std::string> log = ReadFile(path);
  if (!log.ok() || !WriteFile(path, masker.Mask(*log, TextKind::kMessage)).ok())
    unlink(path.c_str());
}

std::string TailOf(const std::string& log, Masker& masker) {
  // More is masked than is kept, so that the cut does not split a secret from its name.
  std::string text = masker.Mask(log.substr(log.size() - std::min(log.size(), 8 * kTailBytes)),
                                 TextKind::kMessage);
  text.erase(0, text.size() - std::min(text.size(), kTailBytes));
  std::replace(text.begin(), text.end(), '\t', ' ');
  const std::vector<std::string> lines =
      absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  return absl::StrJoin(lines.end() - std::min(lines.size(), kTailLines), lines.end(), "\n");
}

}  // namespace ranktape
