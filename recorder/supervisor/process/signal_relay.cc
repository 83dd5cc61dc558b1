#include "recorder/supervisor/process/signal_relay.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "recorder/shared/proc_stat.h"
#include "tape/format/record.h"

namespace ranktape {
namespace {

// How long a sender that signals processes one by one may take to get from us to the witness.
// A signal to our pid alone reaches the job so much later.
constexpr uint64_t kSweep = 100 * kMillisecond;
// For the witness to answer on a busy machine, and for the job to obey Ctrl-Z.
constexpr uint64_t kAnswerTime = 2 * kSecond;
// What `ps` shows. Without "ranktape" in it, `pkill ranktape` counts as a signal to us alone.
constexpr char kWitnessName[] = "signal-witness";

// Reports each signal. When asked, it reports all that are pending and then signal number 0.
[[noreturn]] void Witness(int line) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  const int signals = signalfd(-1, &all, SFD_NONBLOCK);
  for (;;) {
    pollfd wanted[] = {{.fd = line, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    poll(wanted, std::size(wanted), -1);
    char question = 0;
    const bool is_asked = wanted[0].revents != 0;
    if (is_asked && read(line, &question, 1) != 1) _exit(0);
    const Signal end{.time = Now()};
    for (Signal signal; ReadSignal(signals, signal);) send(line, &signal, sizeof signal, 0);
    if (is_asked) send(line, &end, sizeof end, 0);
  }
}

std::vector<int> OpenDescriptors() {
  std::vector<int> open;
  for (const std::string& name : ListFolder("/proc/self/fd")) {
    if (int fd = 0; absl::SimpleAtoi(name, &fd)) open.push_back(fd);
  }
  return open;
}

}  // namespace

SignalRelay::SignalRelay(int job, const std::vector<std::string>& command) : job_(job) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return;
  line_ = Descriptor(ends[0]);
  const Descriptor witness_end(ends[1]);
  // The command line is the memory of the arguments, which starts with the program's name.
  std::string title = std::string(kWitnessName) + " " + absl::StrJoin(command, " ");
  title.resize(ReadFile("/proc/self/cmdline").value_or("").size());
  if (!title.empty()) title.back() = '\0';
  const std::vector<int> open = OpenDescriptors();
  const int pid = fork();
  if (pid != 0) {
    witness_ = std::max(pid, 0);
    return;
  }
  // It must not keep the job's pipes or the tape open.
  for (const int fd : open) {
    if (fd != witness_end.get()) close(fd);
  }
  title.copy(program_invocation_name, title.size());
  prctl(PR_SET_NAME, kWitnessName);
  Witness(witness_end.get());
}

SignalRelay::~SignalRelay() {
  // If someone else has killed it, it may have been reaped, and its pid is no longer ours.
  if (witness_ == 0 || waitpid(witness_, nullptr, WNOHANG) != 0) return;
  kill(witness_, SIGKILL);
  waitpid(witness_, nullptr, 0);
}

void SignalRelay::Poll() {
  FollowJobsGroup();
  const uint64_t now = Now();
  const auto is_due = [&] { return IsBusy() && waiting_.front().time + kSweep <= now; };
  // A witness that is awake has a signal to report. Waiting for that tells a signal to the group
  // from the next one to our pid, however soon it follows.
  HearWitness(is_due() || (IsBusy() && ReadProcStat(witness_).is_running));
  std::erase_if(witnessed_, [&](const Signal& seen) {
    // A report stands for one of our signals. It also covers any that had been waiting, since
    // `timeout` signals its child and then its group.
    bool has_paired = false;
    const size_t matched = std::erase_if(waiting_, [&](const Signal& signal) {
      return signal.number == seen.number && signal.sender == seen.sender &&
             (signal.time < polled_ || !std::exchange(has_paired, true));
    });
    if (matched > 0) NoteArrival(seen.number);
    // Our own copy may come later, so a report is kept until the inbox has been read again.
    return matched > 0 || seen.time + kSweep < polled_;
  });
  for (; is_due(); waiting_.pop_front()) {
    Pass(waiting_.front());
    NoteArrival(waiting_.front().number);
  }
  polled_ = now;
  SuspendWithJob();
}

// A job that makes a group of its own, as `timeout` does, misses what is sent to ours.
void SignalRelay::FollowJobsGroup() {
  if (witness_ == 0 || has_left_group_ || getpgid(job_) == getpgrp()) return;
  has_left_group_ = true;
  setpgid(witness_, witness_);
  // A signal wakes us at once, so what the witness has not reported yet came after the job had
  // left.
  HearWitness(true);
  witnessed_.clear();
}

void SignalRelay::HearWitness(bool until_now) {
  const uint64_t asked = Now();
  bool waits = until_now && send(line_.get(), "?", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
  pollfd wanted{.fd = line_.get(), .events = POLLIN};
  for (Signal signal; poll(&wanted, 1, waits ? kAnswerTime / kMillisecond : 0) == 1 &&
                      read(line_.get(), &signal, sizeof signal) == sizeof signal;) {
    if (signal.number == 0) {
      waits = waits && signal.time < asked;
    } else {
      witnessed_.push_back({.number = signal.number, .sender = signal.sender, .time = Now()});
    }
  }
}

void SignalRelay::Pass(const Signal& signal) const {
  if (signal.has_value) {
    sigqueue(job_, signal.number, {.sival_ptr = reinterpret_cast<void*>(signal.value)});
  } else {
    kill(job_, signal.number);
  }
}

void SignalRelay::NoteArrival(int signal) {
  if (Suspends(signal)) suspension_ = {.number = signal, .time = Now()};
  if (signal == SIGCONT) suspension_ = {};
}

// The shell waits for us, so we stop when Ctrl-Z has stopped the job. A job may also catch it.
void SignalRelay::SuspendWithJob() {
  if (suspension_.number == 0 || Now() > suspension_.time + kAnswerTime) return;
  if (ReadProcStat(job_).is_stopped) RaiseUnblocked(std::exchange(suspension_, {}).number);
}

}  // namespace ranktape
