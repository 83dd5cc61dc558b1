#include "base/progress.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <ctime>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/colour.h"
#include "base/files.h"
#include "base/words.h"

namespace ranktape {
namespace {

// One that the supervisor neither waits for nor passes on to a job.
constexpr int kTickSignal = SIGVTALRM;
constexpr time_t kQuietSeconds = 2;
constexpr time_t kLongestSilenceInLog = 60;
constexpr size_t kMaxColumns = 200;

// A lock that a signal handler may try.
class SpinLock {
 public:
  bool try_lock() { return !is_held_.test_and_set(); }
  void lock() {
    while (!try_lock()) continue;
  }
  void unlock() { is_held_.clear(); }

 private:
  std::atomic_flag is_held_;
};

struct {
  SpinLock lock;
  pid_t owner = 0;  // A forked child has no line.
  timer_t timer{};
  bool rewrites = false;
  time_t seconds = 0;
  time_t next_in_log = 0;
  size_t drawn = 0;  // Columns.
  char text[kMaxColumns] = {};
} shown;

// The cursor is left at the start, so that what others print replaces the line.
void Redraw(std::string_view text) {
  char line[kMaxColumns + 1];
  const size_t size = std::max(text.size(), std::exchange(shown.drawn, text.size()));
  std::fill_n(line, size, ' ');
  text.copy(line, text.size());
  line[size] = '\r';
  if (size > 0) WriteAll(STDERR_FILENO, {line, size + 1});
}

void Show() {
  char line[kMaxColumns + 32];
  char* end = stpcpy(stpcpy(line, shown.text), " (");
  end = stpcpy(std::to_chars(end, end + 20, shown.seconds).ptr, " s)\n");
  const std::string_view text(line, end - line);
  if (shown.rewrites) {
    // A job in the background leaves the terminal alone.
    if (const pid_t front = tcgetpgrp(STDERR_FILENO); front > 0 && front != getpgrp()) return;
    winsize window{};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const size_t columns = window.ws_col > 0 ? window.ws_col - 1 : 79;
    size_t size = std::min({text.size() - 1, columns, kMaxColumns});
    while ((text[size] & 0xC0) == 0x80 && size > 0) --size;  // Within a UTF-8 character.
    Redraw(text.substr(0, size));
  } else if (shown.seconds >= shown.next_in_log) {
    shown.next_in_log = shown.seconds + std::min(2 * shown.seconds, kLongestSilenceInLog);
    WriteAll(STDERR_FILENO, text);
  }
}

void Tick(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const int error = errno;
  if (const std::unique_lock held(shown.lock, std::try_to_lock); held && shown.owner == getpid()) {
    shown.seconds += 1 + info->si_overrun;
    Show();
  }
  errno = error;
}

}  // namespace

ProgressLine::ProgressLine(const std::string& doing) {
  Set(doing);
  // It stays, since a last tick may still be on its way.
  struct sigaction action {};
  action.sa_sigaction = Tick;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  sigaction(kTickSignal, &action, nullptr);

  const std::lock_guard held(shown.lock);
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = kTickSignal;
  if (timer_create(CLOCK_MONOTONIC, &event, &shown.timer) != 0) return;
  shown.owner = getpid();
  shown.rewrites = IsCapableTerminal(STDERR_FILENO);
  shown.seconds = kQuietSeconds - 1;
  shown.next_in_log = 0;
  const itimerspec ticks{.it_interval = {.tv_sec = 1}, .it_value = {.tv_sec = kQuietSeconds}};
  timer_settime(shown.timer, 0, &ticks, nullptr);
}

ProgressLine::~ProgressLine() {
  const std::lock_guard held(shown.lock);
  if (std::exchange(shown.owner, 0) != getpid()) return;
  timer_delete(shown.timer);
  Redraw("");
}

void ProgressLine::Set(const std::string& doing) {
  const std::string text = "ranktape: " + Printable(doing);
  const std::lock_guard held(shown.lock);
  shown.text[text.copy(shown.text, sizeof shown.text - 1)] = '\0';
}

void ProgressLine::Set(const std::string& doing, size_t done, size_t count) {
  Set(absl::StrCat("[", done, "/", count, "] ", doing));
}

void ProgressLine::Erase() {
  const std::lock_guard held(shown.lock);
  if (shown.owner == getpid()) Redraw("");
}

}  // namespace ranktape
