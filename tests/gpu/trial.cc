#include "tests/gpu/trial.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "scenarios/native_job.h"

namespace ranktape::conformance {
namespace {

using jobs::Check;

// A process that is stuck inside the driver may outlast SIGKILL, and must not hold up the rest.
constexpr std::chrono::seconds kTimeToDie{5};

std::string Contents(int file) {
  std::string text(lseek(file, 0, SEEK_END), '\0');
  text.resize(std::max<ssize_t>(0, pread(file, text.data(), text.size(), 0)));
  return text;
}

}  // namespace

Trial::Trial(std::string name, int ranks, const Timing& waits, const Transport& transport,
             Clock::time_point deadline)
    : name_(std::move(name)),
      deadline_(deadline),
      board_file_(memfd_create("board", MFD_CLOEXEC)),
      log_file_(memfd_create("log", MFD_CLOEXEC)),
      ends_(ranks) {
  Check(board_file_ >= 0 && ftruncate(board_file_, sizeof(Board)) == 0, "the board");
  Check(log_file_ >= 0 && fcntl(log_file_, F_SETFL, O_APPEND) == 0, "the log");
  void* memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, board_file_, 0);
  Check(memory != MAP_FAILED, "the board");
  board_ = new (memory) Board();
  board_->ranks = ranks;
  board_->timing = waits;
  board_->transport = transport;
  for (int rank = 0; rank < ranks; ++rank) Start(rank);
}

Trial::~Trial() {
  munmap(board_, sizeof(Board));
  close(board_file_);
  close(log_file_);
}

void Trial::Start(int rank) {
  const pid_t runner = getpid();
  const pid_t pid = fork();
  Check(pid >= 0, "fork");
  if (pid > 0) return pids_.push_back(pid);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != runner) _exit(1);
  dup2(log_file_, STDOUT_FILENO);
  dup2(log_file_, STDERR_FILENO);
  const std::string seat = std::to_string(dup(board_file_)) + ' ' + std::to_string(rank);
  setenv(kSeatVariable, seat.c_str(), /*replace=*/1);
  execl("/proc/self/exe", program_invocation_name, ("--gtest_filter=" + name_).c_str(),
        "--gtest_brief=1", nullptr);
  Check(false, "exec");
}

void Trial::Blame(int rank, const std::string& what) {
  const std::string call = board_->seats[rank].last_call;
  ends_[rank] = what + (call.empty() ? "" : ", having last begun " + call);
  board_->differs = true;
}

void Trial::KillAll() {
  for (const pid_t pid : pids_) {
    if (pid != 0) kill(pid, SIGKILL);
  }
  killed_ = true;
  deadline_ = Clock::now() + kTimeToDie;
}

void Trial::Reap(int rank) {
  int status = 0;
  if (pids_[rank] == 0 || waitpid(pids_[rank], &status, WNOHANG) != pids_[rank]) return;
  pids_[rank] = 0;
  board_->seats[rank].gone = true;
  if (status == 0 || killed_ || board_->seats[rank].leaving) return;
  Blame(rank, WIFSIGNALED(status) ? "died of signal " + std::to_string(WTERMSIG(status))
                                  : "exited with " + std::to_string(WEXITSTATUS(status)));
  KillAll();
}

bool Trial::Poll() {
  std::vector<int> working;
  for (int rank = 0; rank < board_->ranks; ++rank) {
    Reap(rank);
    if (pids_[rank] != 0 && !board_->seats[rank].leaving) working.push_back(rank);
  }
  if (std::ranges::count(pids_, 0) == board_->ranks) return true;
  const bool late = Clock::now() > deadline_;
  if (killed_) return late;
  if (late) {
    for (const int rank : working) Blame(rank, "was killed at the deadline");
  }
  if (late || working.empty()) KillAll();
  return false;
}

void Trial::Cancel() {
  if (killed_) return;
  cancelled_ = true;
  KillAll();
}

Finding Trial::Result() const {
  std::string seen;
  for (int rank = 0; rank < board_->ranks; ++rank) {
    std::string text = board_->seats[rank].seen;
    if (!ends_[rank].empty()) text += (text.empty() ? "" : "; ") + ends_[rank];
    if (text.empty()) continue;
    if (!seen.empty()) seen += ' ';
    if (board_->ranks > 1 && !board_->skipped) seen += "[rank " + std::to_string(rank) + "] ";
    seen += text;
  }
  if (cancelled_) seen += seen.empty() ? "it was cut short" : "; it was then cut short";
  const Verdict verdict = board_->differs   ? Verdict::kDiffers
                          : cancelled_      ? Verdict::kNotRun
                          : board_->skipped ? Verdict::kSkipped
                                            : Verdict::kHolds;
  return {name_, verdict, seen, Contents(log_file_), Clock::now() - start_};
}

}  // namespace ranktape::conformance
