// The commands, with their arguments as the user typed them. Each returns its exit code.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnosis/verdict.h"
#include "analysis/load/recorded.h"
#include "analysis/report/pictures/pictures.h"
#include "base/status.h"
#include "replayer/replay.h"

namespace ranktape::cli {

enum ExitCode { kPassed = 0, kFailureFound = 1, kBadUsage = 2, kUndecided = 3, kEndedHang = 124 };

struct RecordArguments {
  std::string tape;
  int sim_gpus = 0;
  std::string sim_memory;
  std::string sim_sends;
  std::vector<std::string> faults;
  std::vector<std::string> files;
  std::string max_size;
  std::string on_hang;
  std::string stall_after = "2m";
  std::string on_stall;
  std::string save;
  int nodes = 0;
  std::vector<std::string> command;
};
absl::StatusOr<int> RecordCommand(const RecordArguments& arguments);

struct ExplainArguments {
  std::string input;
  Selection selection;
  bool json = false;
  bool strict = false;
  std::optional<std::string> html;
};
absl::StatusOr<int> ExplainCommand(const ExplainArguments& arguments);

struct ReplayArguments {
  std::string input;
  Selection selection;
  std::optional<Engine> engine;
  std::vector<std::string> faults;
  std::string tape;
  std::string save;
  std::string pace;
  std::string steps;
  std::string ranks;
  std::string scale;
  int gpus = 0;
  bool json = false;
};
absl::StatusOr<int> ReplayCommand(const ReplayArguments& arguments);

struct DiffArguments {
  std::string first;
  std::string second;
  bool json = false;
};
absl::StatusOr<int> DiffCommand(const DiffArguments& arguments);

struct DoctorArguments {
  std::vector<std::string> command;
  bool json = false;
};
absl::StatusOr<int> DoctorCommand(const DoctorArguments& arguments);

struct ExploreArguments {
  std::string input;
  Selection selection;
  std::vector<std::string> command;
  int sim_gpus = 0;
  std::optional<Engine> engine;
  std::optional<size_t> budget;
  uint64_t seed = 0;
  std::string save;
  bool json = false;
};
absl::StatusOr<int> ExploreCommand(const ExploreArguments& arguments);

struct ExportArguments {
  std::string input;
  Selection selection;
  std::string perfetto;
  std::optional<pictures::Axis> axis;
};
absl::StatusOr<int> ExportCommand(const ExportArguments& arguments);

absl::StatusOr<int> FaultsCommand();

struct ShrinkArguments {
  std::string input;
  Selection selection;
  std::vector<std::string> faults;
  std::string folder;
};
absl::StatusOr<int> ShrinkCommand(const ShrinkArguments& arguments);

struct ShowArguments {
  std::string input;
  Selection selection;
  bool records = false;
  bool redact = false;
};
absl::StatusOr<int> ShowCommand(const ShowArguments& arguments);

// Gives the verdict the `replay` command that shows its failure again, or brings its hazard about.
void AddReproduction(Verdict& verdict, const std::string& input, std::optional<size_t> attempt,
                     std::vector<std::string> faults = {});
// Prints a verdict as a command's result.
absl::StatusOr<int> PrintVerdict(const Verdict& verdict, bool json, bool strict);
// For --save. A run that decided nothing would make a scenario that can never be met.
absl::Status CheckWorthSaving(const Verdict& verdict);
// Refuses an output file that is the input under any name, or would become a part of it.
absl::Status CheckApartFromInput(const std::string& output, const std::string& input);
void Say(const std::string& text);
// Says on standard error which faults never fired.
void WarnOfUnfiredFaults(const Verdict& verdict);
absl::Status PrintResult(const std::string& text);

}  // namespace ranktape::cli
