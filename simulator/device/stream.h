// A stream: a queue of work that runs in order, on a thread of its own when it has to.
//
// Every kind of ordering (events, the legacy default stream, a communicator's calls) is a Marker
// that later work waits for. Work that cannot block runs at once on the caller's thread if nothing
// is ahead of it, so most streams never start a thread.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace ranktape::sim {

class Stream;

// A position in a stream. It is reached once all the work before it has finished.
struct Marker {
  std::shared_ptr<Stream> stream;  // Null for a marker that was always reached.
  uint64_t position = 0;
};
using Markers = std::vector<Marker>;

struct Work {
  std::function<void()> run;  // Empty for work that only waits.
  bool may_block = false;
  Markers after;
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  enum class Kind { kLegacy, kBlocking, kNonBlocking };

  // Deep enough that a job behind a stuck call blocks in its next synchronisation, not in a launch.
  static constexpr size_t kQueueDepth = 65536;

  static std::shared_ptr<Stream> Create(int device, Kind kind, int priority = 0);
  static std::shared_ptr<Stream> Legacy(int device);
  // Null unless `handle` is the address of a stream that is still open.
  static std::shared_ptr<Stream> Find(const void* handle);

  // The ends of all the streams of a device.
  static Markers DeviceFrontier(int device);
  static bool Reached(const Markers& markers);
  static void Wait(const Markers& markers);

  // Waits until every stream is empty or none has moved for `quiet`. A GPU finishes a process's
  // last calls long before that process is gone; its peers must not hang because we are slower.
  static void Drain(std::chrono::milliseconds quiet);

  Stream(int device, Kind kind, int priority, uint64_t id);

  // Returns the position just after `work`. Blocks only while the queue is full.
  Marker Enqueue(Work work);

  // What new work here would wait for, the rules of the legacy default stream included.
  Markers Frontier();

  // Invalidates the handle. Queued work still runs.
  void Close();

  int device() const { return device_; }
  Kind kind() const { return kind_; }
  int priority() const { return priority_; }
  uint64_t id() const { return id_; }

 private:
  static bool ReachedLocked(const Markers& markers);
  static void WaitLocked(std::unique_lock<std::mutex>& lock, const Markers& markers);
  bool Busy() const { return finished_ < issued_; }
  void AddEnd(Markers& markers);
  void AddImplicitWaits(Markers& markers) const;
  void Run(std::unique_lock<std::mutex>& lock, Work work);
  void Serve();

  const int device_;
  const Kind kind_;
  const int priority_;
  const uint64_t id_;

  // One mutex guards these in all streams.
  std::deque<Work> queue_;
  uint64_t issued_ = 0;
  uint64_t finished_ = 0;
  bool running_ = false;
  bool has_thread_ = false;
  bool closed_ = false;
  std::condition_variable runnable_;
  std::condition_variable advanced_;
};

}  // namespace ranktape::sim
