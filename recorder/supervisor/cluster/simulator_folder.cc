#include "recorder/supervisor/cluster/simulator_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "recorder/supervisor/cluster/messages.h"
#include "recorder/supervisor/machine.h"

namespace ranktape {

absl::StatusOr<SimulatorFolder> SimulatorFolder::Enter(const LaunchInfo& launch) {
  constexpr int kTries = 100;
  const std::string path = absl::StrCat("/dev/shm/ranktape-sim-", geteuid(), "-", launch.job);
  // The last user of an earlier one may be removing it.
  for (int i = 0; i < kTries; ++i) {
    if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) break;
    Descriptor lock(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    struct stat info {};
    if (!lock || fstat(lock.get(), &info) != 0) continue;
    if (info.st_uid != geteuid()) return CannotRun(path + " belongs to another user");
    // What a killed job has left, such as a communicator that was half set up.
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0 && fstat(lock.get(), &info) == 0 &&
        info.st_nlink > 0) {
      for (const std::string& name : ListFolder(path)) unlinkat(lock.get(), name.c_str(), 0);
    }
    if (flock(lock.get(), LOCK_SH) == 0 && fstat(lock.get(), &info) == 0 && info.st_nlink > 0)
      return SimulatorFolder(path, std::move(lock));
  }
  return CannotRun(WithErrno("cannot create " + path));
}

SimulatorFolder::~SimulatorFolder() {
  if (!lock_) return;
  // Unlocking first, so that of two who leave together one gets it.
  flock(lock_.get(), LOCK_UN);
  struct stat info {};
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 || fstat(lock_.get(), &info) != 0 ||
      info.st_nlink == 0)
    return;
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

absl::Status SimulatorFolder::CheckShared(const Membership& membership) const {
  struct stat info {};
  fstat(lock_.get(), &info);
  const std::string own = absl::StrCat(MachineId(), " ", info.st_dev);
  if (membership.mailbox.Claim(kMachineFile)) PutMachine(membership.mailbox, own);
  std::optional<std::string> first;
  for (const uint64_t deadline = Now() + membership.timeout; !first && Now() < deadline;) {
    first = GetMachine(membership.mailbox);
    if (!first) usleep(10'000);
  }
  if (first.value_or(own) == own) return absl::OkStatus();
  return CannotRun("simulated GPUs talk through /dev/shm, which " + HostName() +
                   " does not share with the job's other tasks. Run them all on one machine, or on "
                   "real GPUs");
}

}  // namespace ranktape
