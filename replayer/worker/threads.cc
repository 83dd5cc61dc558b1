#include "replayer/worker/threads.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "replayer/worker/annotations.h"

namespace ranktape {
namespace {

using Clock = std::chrono::steady_clock;

// Nothing says when a call has begun to block. One that takes this long is taken to have.
constexpr std::chrono::milliseconds kBlocked(200);

bool CanBlock(const Action& action) {
  return action.HasGroup() || action.act == Act::kSync ||
         (action.act == Act::kFree && !action.Has(kTensor | kPooled));
}

class ThreadScheduler {
 public:
  ThreadScheduler(ScriptReader& script, std::vector<size_t> counts, const Actions& streams,
                  const std::function<void(const Instruction&)>& perform)
      : script_(script),
        unread_(std::move(counts)),
        streams_(streams),
        perform_(perform),
        queues_(unread_.size()) {}

  void Run() {
    std::unique_lock lock(mutex_);
    ReadAhead();
    Follow(0, lock);
    changed_.wait(lock, [&] { return threads_ == 0; });
  }

 private:
  struct Running {
    const Instruction* instruction;
    Clock::time_point since;
  };
  struct Lane {
    std::deque<size_t> slots;  // Of its instructions that have been read.
    bool is_started = false;
  };

  // Reads only until each rank has its next instruction. Threads start late and end early, since a
  // job may have made thousands.
  void ReadAhead() {
    for (size_t slot = 0; slot < queues_.size(); ++slot) {
      while (queues_[slot].empty() && unread_[slot] > 0) {
        const Instruction& instruction = *script_.Next();
        --unread_[instruction.slot];
        ++waiting_;
        queues_[instruction.slot].push_back(instruction);
        lanes_[instruction.action.thread].slots.push_back(instruction.slot);
      }
      if (!queues_[slot].empty()) Start(queues_[slot].front().action.thread);
    }
  }

  void Start(TextId name) {
    if (name == 0 || std::exchange(lanes_[name].is_started, true)) return;
    ++threads_;
    const Quiet quiet;
    std::thread([this, name] {
      std::unique_lock lock(mutex_);
      Follow(name, lock);
      lanes_.erase(name);
      --threads_;
      changed_.notify_all();
    }).detach();
  }

  // Nothing while the thread's next instruction is not its rank's, or waits for one that it cannot
  // overtake.
  std::optional<Clock::time_point> EarliestEntry(TextId name, const Lane& lane) const {
    if (lane.slots.empty()) return std::nullopt;
    const Instruction& next = queues_[lane.slots.front()].front();
    if (next.action.thread != name) return std::nullopt;
    Clock::time_point earliest;
    for (const auto& [thread, other] : running_) {
      const Action& blocked = other.instruction->action;
      if (other.instruction->slot != next.slot) continue;
      if (!CanBlock(blocked) || !MayOvertake(blocked, next.action, streams_)) return std::nullopt;
      earliest = std::max(earliest, other.since + kBlocked);
    }
    return earliest;
  }

  void Follow(TextId name, std::unique_lock<std::mutex>& lock) {
    for (Lane& lane = lanes_[name]; waiting_ > 0;) {
      const std::optional<Clock::time_point> entry = EarliestEntry(name, lane);
      if (!entry || Clock::now() < *entry) {
        entry ? void(changed_.wait_until(lock, *entry)) : changed_.wait(lock);
        continue;
      }
      const Instruction instruction = queues_[lane.slots.front()].front();
      queues_[instruction.slot].pop_front();
      lane.slots.pop_front();
      --waiting_;
      ReadAhead();
      running_[name] = {&instruction, Clock::now()};
      changed_.notify_all();
      lock.unlock();
      perform_(instruction);
      lock.lock();
      running_.erase(name);
      changed_.notify_all();
      if (instruction.ends_thread) return;
    }
  }

  ScriptReader& script_;
  std::vector<size_t> unread_;  // By slot.
  const Actions& streams_;
  const std::function<void(const Instruction&)>& perform_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::deque<Instruction>> queues_;  // By slot.
  size_t waiting_ = 0;                           // In all of them.
  std::map<TextId, Lane> lanes_;                 // By thread.
  int threads_ = 0;
  std::map<TextId, Running> running_;
};

}  // namespace

void RunOnThreads(ScriptReader& script, std::vector<size_t> counts, const Actions& streams,
                  const std::function<void(const Instruction&)>& perform) {
  ThreadScheduler(script, std::move(counts), streams, perform).Run();
}

}  // namespace ranktape
