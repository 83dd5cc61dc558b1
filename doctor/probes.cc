#include "doctor/probes.h"

#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/words.h"
#include "tape/format/record.h"

namespace ranktape {
namespace {

// A cold driver can take seconds for each GPU.
constexpr uint64_t kProbeDeadline = 30 * kSecond;
constexpr size_t kMaxAnswerBytes = 1 << 20;

// The first line keeps the modules of the current folder from standing in for Python's.
constexpr char kPythonProbe[] = R"py(
import sys; sys.path[:] = [entry for entry in sys.path if entry]
import os, re
def say(key, value): sys.stdout.write("\n%s=%s\n" % (key, value))
say("executable", sys.executable)
say("python", "%d.%d.%d" % sys.version_info[:3])
say("implementation", sys.implementation.name if sys.version_info[0] > 2 else "cpython")
say("gil", "no" if "t" in getattr(sys, "abiflags", "") else "yes")
if sys.version_info >= (3, 4):
    import importlib.util
    spec = importlib.util.find_spec("torch")
    if spec and spec.origin:
        folder = os.path.dirname(spec.origin)
        say("folder", folder)
        try: text = open(os.path.join(folder, "version.py")).read()
        except OSError: text = ""
        for key, name in ("torch", "__version__"), ("cuda", "cuda"), ("hip", "hip"):
            found = re.search(r"(?m)^%s\b[^=\n]*= *['\"]([^'\"]+)" % name, text)
            if found: say(key, found.group(1))
)py";

using Answers = std::multimap<std::string, std::string>;

void Answer(std::string_view key, const absl::AlphaNum& value) {
  WriteAll(STDOUT_FILENO, absl::StrCat("\n", std::string(key), "=", value, "\n"));
}

// Returns the key=value lines that `ask` prints in a forked process.
absl::StatusOr<Answers> AskApart(const std::function<void()>& ask) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return CannotRun(WithErrno("cannot make a pipe"));
  const Descriptor from(ends[0]);
  const pid_t pid = fork();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(ends[1], STDOUT_FILENO);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDERR_FILENO);
    ask();
    _exit(0);
  }
  close(ends[1]);
  if (pid < 0) return CannotRun(WithErrno("cannot start a process"));

  std::string text;
  bool has_ended = false;
  for (const uint64_t deadline = Now() + kProbeDeadline;
       !has_ended && Now() < deadline && text.size() < kMaxAnswerBytes;) {
    if (pollfd ready{.fd = from.get(), .events = POLLIN}; poll(&ready, 1, 100) <= 0) continue;
    char buffer[4096];
    const ssize_t count = read(from.get(), buffer, sizeof buffer);
    if (count > 0) text.append(buffer, count);
    has_ended = count == 0;
  }
  kill(pid, SIGKILL);
  // One that is stuck in a driver does not die.
  waitpid(pid, nullptr, has_ended ? 0 : WNOHANG);
  if (!has_ended) return CannotRun(absl::StrCat("no answer in ", kProbeDeadline / kSecond, " s"));
  Answers answers;
  for (const auto line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    std::pair<std::string, std::string> pair = absl::StrSplit(line, absl::MaxSplits('=', 1));
    answers.insert(std::move(pair));
  }
  return answers;
}

// A function that the library lacks fails as the driver's do.
template <typename... Arguments>
int CallIn(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
}

void DescribeDriver() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) return Answer("absent", dlerror());
  int version = 0;
  int count = 0;
  CallIn(driver, "cuDriverGetVersion", &version);
  int result = CallIn(driver, "cuInit", 0U);
  if (result == 0) result = CallIn(driver, "cuDeviceGetCount", &count);
  if (const char* name = nullptr; result != 0) {
    CallIn(driver, "cuGetErrorName", result, &name);
    Answer("error", name != nullptr ? name : absl::StrCat("error ", result));
  }
  for (int i = 0; i < count; ++i) {
    int device = i;
    char name[256] = "unnamed";
    size_t bytes = 0;
    CallIn(driver, "cuDeviceGet", &device, i);
    CallIn(driver, "cuDeviceGetName", &name[0], int{sizeof name - 1}, device);
    CallIn(driver, "cuDeviceTotalMem_v2", &bytes, device);
    Answer("gpu", absl::StrCat(name, " with ", RoundBytes(bytes)));
  }
  Answer("version", version);
}

void DescribeVersion(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY);
  if (library == nullptr) return;
  if (int code = 0; CallIn(library, "ncclGetVersion", &code) == 0) {
    // Its minor version got a second digit with 2.9.
    const int major = code < 10000 ? 1000 : 10000;
    Answer("version", absl::StrCat(code / major, ".", code % major / 100, ".", code % 100));
  } else if (CallIn(library, "cudaRuntimeGetVersion", &code) == 0) {
    Answer("version", absl::StrCat(code / 1000, ".", code % 1000 / 10));
  }
}

}  // namespace

absl::StatusOr<GpuDriver> ProbeDriver() {
  ASSIGN_OR_RETURN(const Answers answers, AskApart(DescribeDriver));
  GpuDriver driver;
  bool has_finished = false;
  for (const auto& [key, value] : answers) {
    if (key == "absent") return absl::NotFoundError(value);
    if (key == "version") has_finished = absl::SimpleAtoi(value, &driver.cuda_version);
    if (key == "gpu") driver.gpus.push_back(value);
    if (key == "error") driver.error = value;
  }
  if (!has_finished) return CannotRun("it crashed");
  return driver;
}

std::string ProbeVersion(const std::string& library) {
  const Answers answers = AskApart([&] { DescribeVersion(library); }).value_or(Answers());
  return answers.contains("version") ? answers.find("version")->second : "";
}

absl::StatusOr<std::map<std::string, std::string>> ProbePython(const std::string& interpreter) {
  const auto run = [&] {
    execl(interpreter.c_str(), interpreter.c_str(), "-B", "-c", kPythonProbe, nullptr);
  };
  ASSIGN_OR_RETURN(const Answers answers, AskApart(run));
  if (!answers.contains("gil")) return CannotRun("it does not answer as a Python does");
  return std::map<std::string, std::string>(answers.begin(), answers.end());
}

}  // namespace ranktape
