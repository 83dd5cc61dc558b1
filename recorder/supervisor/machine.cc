#include "recorder/supervisor/machine.h"

#include <mntent.h>

#include <algorithm>
#include <climits>

#include "base/files.h"
#include "recorder/supervisor/cluster/launch.h"

namespace ranktape {
namespace {

// By how the names of their types begin. FUSE is mostly used for remote stores.
constexpr std::string_view kNetworkFileSystems[] = {
    "9p",     "afs",  "beegfs", "ceph",  "cifs",  "dvs",  "fuse.", "gfs2",     "glusterfs", "gpfs",
    "lustre", "mmfs", "nfs",    "ocfs2", "panfs", "pvfs", "smb",   "virtiofs", "weka"};

std::vector<std::string> SharedFolders() {
  std::vector<std::string> folders;
  FILE* mounts = setmntent("/proc/self/mounts", "re");
  if (mounts == nullptr) return folders;
  while (const mntent* mount = getmntent(mounts)) {
    const std::string_view type = mount->mnt_type;
    const auto is_type = [&](std::string_view start) { return type.starts_with(start); };
    // Containers get their own root in that way.
    const bool is_image = type.starts_with("fuse.") && mount->mnt_dir == std::string_view("/");
    if (!is_image && std::ranges::any_of(kNetworkFileSystems, is_type))
      folders.emplace_back(mount->mnt_dir);
  }
  endmntent(mounts);
  return folders;
}

}  // namespace

std::string HostName() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, sizeof host - 1);
  return host;
}

uint64_t MachineId() {
  return DigestOf(ReadFile("/proc/sys/kernel/random/boot_id").value_or(HostName()));
}

void DescribeMachine(Header& header) {
  header.host = HostName();
  header.machine = MachineId();
  header.shared_folders = SharedFolders();
  timespec wall{};
  clock_gettime(CLOCK_REALTIME, &wall);
  header.wall_clock = static_cast<int64_t>(wall.tv_sec * kSecond + wall.tv_nsec - Now());
}

}  // namespace ranktape
