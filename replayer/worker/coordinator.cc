#include "replayer/worker/coordinator.h"

#include <cstdio>

#include "recorder/shared/proc_stat.h"
#include "replayer/worker/annotations.h"
#include "tape/format/record.h"

namespace ranktape {
namespace {

constexpr int kCannotRun = 3;
// Long enough for a peer to write a large piece of a checkpoint on a busy machine.
constexpr uint64_t kTurnPatience = 10 * kSecond;
constexpr long kLookAgain = 100 * kMillisecond;
constexpr long kLookAtOtherHosts = 2 * kMillisecond;
constexpr useconds_t kPollMicroseconds = 500;
constexpr useconds_t kOtherHostsPollMicroseconds = 10'000;

// Empty if there is no such link.
std::string TargetOf(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t size = readlink(path.c_str(), target, sizeof target);
  return {target, size < 0 ? 0 : static_cast<size_t>(size)};
}

}  // namespace

Coordinator::Coordinator(const std::string& folder, size_t scripts)
    : shared_(folder + kSharedFolder) {
  const Quiet quiet;
  auto control =
      MapFile<ControlBlock>(folder + "/control", Access::kWrite, ControlBlock::Bytes(scripts));
  if (!control.ok()) GiveUp(MessageOf(control.status()));
  control_ = *std::move(control);
}

std::string Coordinator::ShareWithGroup(int group, const std::function<std::string()>& make) const {
  const Quiet quiet;
  const std::string path = shared_ + "/group-" + std::to_string(group);
  const bool is_first = symlink("claimed", (path + "-claim").c_str()) == 0;
  if (is_first ? symlink(make().c_str(), path.c_str()) != 0 : errno != EEXIST)
    GiveUp(WithErrno("cannot create " + path));
  for (;; usleep(kPollMicroseconds)) {
    if (std::string text = TargetOf(path); !text.empty()) return text;
    if (control_->tasks == 1) continue;
    usleep(kOtherHostsPollMicroseconds);
    RefreshFolder(shared_);
  }
}

uint32_t Coordinator::TurnsDone() const {
  if (control_->tasks == 1) return control_->turns_done;
  for (uint32_t done = control_->turns_done; !TargetOf(TurnPath(done + 1)).empty();
       done = control_->turns_done)
    control_->turns_done.compare_exchange_strong(done, done + 1);
  return control_->turns_done;
}

void Coordinator::AwaitTurn(uint32_t turn) const {
  uint32_t seen = TurnsDone();
  uint64_t deadline = Now() + kTurnPatience;
  for (uint64_t now = Now(); seen < turn - 1 && now < deadline; now = Now()) {
    const timespec pause{.tv_nsec = control_->tasks == 1 ? kLookAgain : kLookAtOtherHosts};
    syscall(SYS_futex, &control_->turns_done, FUTEX_WAIT, seen, &pause, nullptr, 0);
    if (control_->tasks > 1) {
      const Quiet quiet;
      RefreshFolder(shared_);
    }
    // A fault may have ended a worker in its turn.
    if (const uint64_t begun = control_->turn_begun; begun >> 32 == seen + 1) {
      const ProcStat holder = ReadProcStat(static_cast<int>(begun & UINT32_MAX));
      if (holder.is_dead || holder.is_stopped) FinishTurn(seen + 1);
    }
    const uint32_t before = std::exchange(seen, TurnsDone());
    if (seen != before) deadline = Now() + kTurnPatience;
  }
  control_->turn_begun = uint64_t{turn} << 32 | getpid();
}

void Coordinator::FinishTurn(uint32_t turn) const {
  uint32_t done = control_->turns_done;
  while (done < turn && !control_->turns_done.compare_exchange_weak(done, turn)) {
  }
  WakeAll(control_->turns_done);
  const Quiet quiet;
  while (control_->tasks > 1 && done < turn) {
    if (symlink("done", TurnPath(++done).c_str()) != 0 && errno != EEXIST)
      GiveUp(WithErrno("cannot create " + TurnPath(done)));
  }
}

void Coordinator::AwaitEnding() const {
  while (control_->ending == 0)
    syscall(SYS_futex, &control_->ending, FUTEX_WAIT, 0, nullptr, nullptr, 0);
}

void Coordinator::GiveUp(const std::string& why) const {
  if (control_ == nullptr) {
    std::fprintf(stderr, "ranktape-worker: %s\n", why.c_str());
    _exit(kCannotRun);
  }
  ParkIfEnding();
  if (control_->failed.exchange(1) == 0) {
    std::snprintf(control_->failure, sizeof(control_->failure), "%s", why.c_str());
    const Quiet quiet;
    if (symlink(control_->failure, (shared_ + kFailureLink).c_str()) != 0 && errno != EEXIST)
      std::fprintf(stderr, "ranktape-worker: %s\n", control_->failure);
  }
  _exit(kCannotRun);
}

}  // namespace ranktape
