#include "simulator/device/unsupported.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>
#include <set>
#include <string>

#include "simulator/device/shared_file.h"

namespace ranktape::sim {

void ReportUnsupported(const char* name) {
  static std::mutex mutex;
  static auto* const reported = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  if (!reported->insert(name).second) return;

  std::fprintf(stderr, "ranktape simulator: %s is not supported\n", name);
  const int fd = OpenSharedFile("unsupported");
  if (fd < 0) return;
  const std::string line = std::string(name) + '\n';
  syscall(SYS_write, fd, line.data(), line.size());
  syscall(SYS_close, fd);
}

}  // namespace ranktape::sim
