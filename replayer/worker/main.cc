// ranktape-worker: an ordinary CUDA and NCCL program that acts out one process of a tape.
// replayer/script/control_block.h gives its usage.

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "replayer/worker/annotations.h"
#include "replayer/worker/runner.h"
#include "replayer/worker/scratch_files.h"

namespace ranktape {
namespace {

// Before 2.30, NCCL refuses two ranks on one GPU of one host, so each claims a host of its own.
void PoseAsHost(Rank rank) {
  setenv("NCCL_HOSTID", ("ranktape-" + std::to_string(rank)).c_str(), 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_NVLS_ENABLE", "0", 1);
}

[[noreturn]] void RunWorker(const std::string& folder, size_t index) {
  const Coordinator coordinator(folder, index + 1);
  const std::string path = folder + "/" + std::to_string(index);
  const absl::StatusOr<WorkerSetup> setup = [&] {
    const Quiet quiet;
    return ReadSetup(path);
  }();
  if (!setup.ok()) coordinator.GiveUp(MessageOf(setup.status()));

  const Rank first = setup->ranks[0];
  if (setup->helper.empty()) {
    Annotate(ranktape_declare_rank, first, setup->settings.world);
  } else {
    Annotate(ranktape_declare_helper, setup->helper.c_str(), first, setup->role);
  }
  for (size_t slot = 0; setup->ranks.size() > 1 && slot < setup->ranks.size(); ++slot)
    Annotate(ranktape_declare_device, setup->gpus[setup->ranks[slot]], setup->ranks[slot]);
  if (setup->settings.poses_as_host) PoseAsHost(first);
  RunScript({*setup, coordinator}, path, index);
}

int RunReader(const std::string& folder, const std::string& path, bool maps) {
  Annotate(ranktape_declare_helper, "reader", kNoRank, RANKTAPE_HELPER);
  const Coordinator coordinator(folder, 0);
  return ScratchFiles(coordinator).FindsTorn(path, maps) ? 1 : 0;
}

int Main(const std::vector<std::string>& arguments) {
  // A worker may hang or park by design, and may re-enact a crash.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  SetSite("");

  if (arguments.size() == 4 && (arguments[2] == "--read" || arguments[2] == "--map")) {
    return RunReader(arguments[1], arguments[3], arguments[2] == "--map");
  }
  if (size_t index = 0; arguments.size() == 3 && absl::SimpleAtoi(arguments[2], &index)) {
    RunWorker(arguments[1], index);
  }
  std::fputs(
      "ranktape-worker is started by `ranktape replay`, as: FOLDER (INDEX | --read PATH | --map "
      "PATH)\n",
      stderr);
  return 2;
}

}  // namespace
}  // namespace ranktape

int main(int argc, char** argv) { return ranktape::Main({argv, argv + argc}); }
