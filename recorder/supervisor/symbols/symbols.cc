#include "recorder/supervisor/symbols/symbols.h"

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>

#include "recorder/shared/session.h"
#include "recorder/supervisor/symbols/source_lines.h"

namespace ranktape {
namespace {

// A job that keeps loading new libraries has ever-new frames.
constexpr size_t kMaxRemembered = 50'000;

}  // namespace

struct Symbols::Work {
  void Run() {
    SourceLines lines;
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return is_over || !queue.empty(); });
      if (is_over) return;
      const std::string frame = queue.front();
      lock.unlock();
      std::string found = lines.Of(frame);
      lock.lock();
      answers[frame] = std::move(found);
      queue.pop_front();
      if (queue.empty()) changed.notify_all();
    }
  }

  bool Replace(std::vector<Definition>& definitions) {
    bool has_all = true;
    for (Definition& definition : definitions) {
      if (!definition.text.starts_with(kNativeFrame)) continue;
      const auto [answer, is_new] = answers.try_emplace(definition.text);
      if (is_new && queue.empty()) busy_since = std::chrono::steady_clock::now();
      if (is_new) queue.push_back(definition.text);
      const std::optional<std::string>& lines = answer->second;
      if (lines) definition.text = *lines;
      has_all = has_all && lines;
    }
    return has_all;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> queue;
  std::unordered_map<std::string, std::optional<std::string>> answers;
  std::chrono::steady_clock::time_point busy_since;
  bool is_over = false;
};

Symbols::Symbols() : work_(std::make_shared<Work>()) {
  // The thread inherits this mask, so signals still go to the one that waits for them.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  std::thread([work = work_] { work->Run(); }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Symbols::~Symbols() {
  const std::lock_guard lock(work_->mutex);
  work_->is_over = true;
  work_->changed.notify_all();
}

bool Symbols::Resolve(std::vector<Definition>& definitions, uint64_t patience) {
  Work& work = *work_;
  std::unique_lock lock(work.mutex);
  const bool has_all = work.Replace(definitions);
  if (has_all && work.answers.size() > kMaxRemembered && work.queue.empty()) work.answers.clear();
  if (has_all) return true;
  work.changed.notify_all();
  if (patience == 0) return false;
  work.changed.wait_until(lock, work.busy_since + std::chrono::nanoseconds(patience),
                          [&] { return work.queue.empty(); });
  return work.Replace(definitions);
}

}  // namespace ranktape
