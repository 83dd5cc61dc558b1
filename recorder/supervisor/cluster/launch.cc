#include "recorder/supervisor/cluster/launch.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/launchers.h"
#include "tape/job/job.h"

namespace ranktape {
namespace {

std::string Variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

// -1 if it is none.
int CountIn(const std::string& text) {
  int number = 0;
  return absl::SimpleAtoi(text, &number) && number >= 0 && number <= kMaxRanks ? number : -1;
}

std::string Digest(const std::string& text) {
  return absl::StrCat(absl::Hex(DigestOf(text) >> 16, absl::kZeroPad12));
}

std::optional<LaunchInfo> ReadLaunch(const char* index, const char* count,
                                     const char* local_index) {
  const LaunchInfo launch{.index = CountIn(Variable(index)),
                          .count = CountIn(Variable(count)),
                          .local_index = std::max(CountIn(Variable(local_index)), 0)};
  return launch.index >= 0 && launch.index < launch.count ? std::optional(launch) : std::nullopt;
}

// Returns an id for the running `srun` command, which Slurm calls a job step. Empty outside one.
std::string SlurmStep() {
  uint64_t job = 0;
  uint64_t step = 0;
  if (!absl::SimpleAtoi(Variable("SLURM_JOB_ID"), &job) ||
      !absl::SimpleAtoi(Variable("SLURM_STEP_ID"), &step))
    return "";
  const int restarts = CountIn(Variable("SLURM_RESTART_COUNT"));
  return absl::StrCat("slurm-", job, ".", step, restarts > 0 ? absl::StrCat("-", restarts) : "");
}

LaunchInfo Named(LaunchInfo launch, const std::string& launcher, const std::string& job) {
  launch.is_task = true;
  launch.is_unique = !job.empty();
  launch.job = launch.is_unique ? job : absl::StrCat(launcher, "-", launch.count);
  return launch;
}

std::string JobFrom(const std::string& launcher, const std::string& values) {
  return values.empty() ? "" : launcher + "-" + Digest(values);
}

// In a shell that `srun --pty` gave, only the first task runs what is typed. The tasks of an `srun`
// that is typed there inherit the shell's variables, but not its terminal.
bool IsInSlurmShell() {
  return !Variable("SLURM_PTY_PORT").empty() &&
         Variable("SLURM_TASK_PID") != std::to_string(getpid()) &&
         Descriptor(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

constexpr std::string_view kTorchrunValues[] = {"nnodes",        "node_rank", "rdzv_backend",
                                                "rdzv_endpoint", "rdzv_id",   "master_addr",
                                                "master_port"};
constexpr std::string_view kTorchrunSwitches[] = {
    "standalone", "m", "module", "no_python", "run_path", "use_env", "virtual_local_rank"};

// Like torchrun, it takes the start of a long option for the whole.
std::string NameOfOption(const std::string& word) {
  std::string name = word.substr(std::min(word.find_first_not_of('-'), word.size()));
  std::ranges::replace(name, '-', '_');
  if (name.empty() || !word.starts_with("--")) return name;
  for (const auto names : {std::span<const std::string_view>(kTorchrunValues),
                           std::span<const std::string_view>(kTorchrunSwitches)}) {
    for (const std::string_view whole : names) {
      if (whole.starts_with(name)) return std::string(whole);
    }
  }
  return name;
}

// Options such as "nnodes", with underscores for dashes. None if the command is not torchrun.
std::optional<std::map<std::string, std::string>> TorchrunOptions(
    const std::vector<std::string>& command) {
  auto word = std::find_if(command.begin(), command.end(), [](const std::string& text) {
    return BaseName(text) == "torchrun" || text == "torch.distributed.run" ||
           text == "torch.distributed.launch";
  });
  // In `srun torchrun ...`, torchrun runs on other hosts, so this process is not one of its nodes.
  const auto starts_elsewhere = [](const std::string& text) {
    const RemoteLauncher* launcher = FindRemoteLauncher(text);
    return launcher != nullptr && !launcher->stays_on_host;
  };
  if (word == command.end() || std::any_of(command.begin(), word, starts_elsewhere))
    return std::nullopt;
  std::map<std::string, std::string> options;
  for (const std::string_view known : kTorchrunValues) {
    const std::string name(known);
    options[name] = Variable("PET_" + absl::AsciiStrToUpper(name));
  }
  // What follows the script is the script's.
  for (++word; word != command.end() && word->starts_with('-');) {
    std::pair<std::string, std::string> option = absl::StrSplit(*word, absl::MaxSplits('=', 1));
    const bool has_value = word++->find('=') != std::string::npos;
    const std::string name = NameOfOption(option.first);
    const bool is_switch = std::ranges::count(kTorchrunSwitches, name) > 0;
    if (!has_value && !is_switch && word != command.end() && !word->starts_with('-'))
      option.second = *word++;
    options[name] = option.second;
  }
  return options;
}

LaunchInfo LaunchFromTorchrun(std::map<std::string, std::string> options, int nodes) {
  const std::pair<std::string, std::string> range = absl::StrSplit(options["nnodes"], ':');
  LaunchInfo launch{.index = LaunchInfo::kAnyIndex,
                    .count = nodes > 0 ? nodes : std::max(CountIn(range.first), 1)};
  launch.is_elastic = nodes == 0 && CountIn(range.second) > launch.count;
  if (!launch.IsOneOfMany() || (nodes == 0 && options.contains("standalone"))) return {};
  const std::string& backend = options["rdzv_backend"];
  if (const int rank = std::max(CountIn(options["node_rank"]), 0);
      (backend.empty() || backend == "static") && rank < launch.count &&
      CountIn(range.first) == launch.count)
    launch.index = rank;
  // Nodes may know their master by different names, but not by different ports.
  const std::string& endpoint = options["rdzv_endpoint"];
  const size_t colon = endpoint.rfind(':');
  const std::string port =
      colon != std::string::npos ? endpoint.substr(colon + 1) : options["master_port"];
  launch.job = "torchrun-" + Digest(absl::StrCat(options["rdzv_id"], " ", port, " ", launch.count));
  launch.rendezvous_hash = Digest(endpoint + " " + options["master_addr"]).substr(0, 6);
  return launch;
}

}  // namespace

// FNV-1a, with one more round to spread the last byte.
uint64_t DigestOf(std::string_view bytes) {
  constexpr uint64_t kPrime = 0x100000001b3;
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * kPrime;
  return (hash ^ hash >> 32) * kPrime;
}

// In this order, since mpirun may start its daemons with srun.
LaunchInfo LaunchFromEnvironment() {
  if (const auto launch = ReadLaunch("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                                     "OMPI_COMM_WORLD_LOCAL_RANK")) {
    // Before version 5 the namespace has only 16 bits that differ, and the key is random.
    return Named(*launch, "mpi",
                 JobFrom("mpi", Variable("PMIX_NAMESPACE") +
                                    Variable("OMPI_MCA_orte_precondition_transports")));
  }
  const auto of_slurm = ReadLaunch("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID");
  if (auto launch = ReadLaunch("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID")) {
    if (of_slurm && Variable("MPI_LOCALRANKID").empty())
      launch->local_index = of_slurm->local_index;
    const std::string step = SlurmStep();
    return Named(*launch, "pmi", step.empty() ? JobFrom("pmi", Variable("PMI_JOBID")) : step);
  }
  if (!of_slurm || SlurmStep().empty() || IsInSlurmShell()) return {};
  return Named(*of_slurm, "slurm", SlurmStep());
}

LaunchInfo LaunchFromCommand(const std::vector<std::string>& command, int nodes) {
  if (nodes == 1) return {};
  if (LaunchInfo launch = LaunchFromEnvironment(); launch.IsOneOfMany()) return launch;
  if (auto options = TorchrunOptions(command))
    return LaunchFromTorchrun(*std::move(options), nodes);
  if (nodes == 0) return {};
  const int port = CountIn(Variable("MASTER_PORT"));
  const std::string master = Variable("MASTER_ADDR");
  const std::string rendezvous_hash = master.empty() ? Variable("SLURM_JOB_ID") : master;
  return {.index = LaunchInfo::kAnyIndex,
          .count = nodes,
          .job = absl::StrCat("nodes-", nodes, port > 0 ? absl::StrCat("-", port) : ""),
          .rendezvous_hash = rendezvous_hash.empty() ? "" : Digest(rendezvous_hash).substr(0, 6)};
}

bool WasRequeued() { return CountIn(Variable("SLURM_RESTART_COUNT")) > 0; }

}  // namespace ranktape
