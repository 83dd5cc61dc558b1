// Uses a file through each route of libc that Python does not take. Each route has its own file.

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

void Check(bool ok, int line) {
  if (ok) return;
  std::fprintf(stderr, "line %d: errno %d\n", line, errno);
  std::exit(1);
}
#define CHECK(ok) Check(ok, __LINE__)

}  // namespace

int main(int count, char** /*words*/) {
  // Values that the compiler cannot know make it use the checking variants.
  const size_t size = 99 + count;
  const int read_only = count - 1;
  char bytes[100] = {};

  FILE* file = std::fopen("fwrite", "w");
  CHECK(std::fwrite(bytes, 1, size, file) == size && std::fprintf(file, "%zu", size) == 3);
  file = std::freopen("freopen", "w", file);
  CHECK(fwrite_unlocked(bytes, 1, size, file) == size && std::fclose(file) == 0);
  file = std::fopen("fwrite", "r");
  CHECK(std::fread(bytes, 1, size / 2, file) == 50 && fread_unlocked(bytes, 1, size, file) == 53);
  CHECK(std::fclose(file) == 0);

  std::ofstream("ofstream") << "head" << std::string(100000, 'x');

  char name[] = "tempXXXXXX";
  const int made = mkstemp(name);
  const iovec piece{bytes, size};
  CHECK(pwritev(made, &piece, 1, 0) == 100 && std::rename(name, "seen") == 0 && close(made) == 0);

  const int fd = open("freopen", read_only);
  errno = EDOM;
  CHECK(read(fd, bytes, size / 2) == 50 && pread(fd, bytes, size, 70) == 30);
  CHECK(preadv(fd, &piece, 1, 90) == 10 && close(fd) == 0 && errno == EDOM);

  const auto* bad = reinterpret_cast<const char*>(size);
  CHECK(open(bad, O_WRONLY) == -1 && errno == EFAULT && link(bad, bad) == -1 && errno == EFAULT);
  CHECK(std::remove("seen") == 0);

  const int draft = open("draft", O_WRONLY | O_CREAT | O_EXCL, 0600);
  CHECK(syscall(SYS_renameat2, AT_FDCWD, "draft", AT_FDCWD, "unseen", 0) == 0 && close(draft) == 0);
}
