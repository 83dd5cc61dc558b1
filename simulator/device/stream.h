// A simulated CUDA stream: a queue of work that runs in order on the CPU.
//
// There is one mechanism for all ordering between streams. A `Marker` is a position in a stream,
// and a piece of work can wait for markers. Events, the rules of the legacy default stream, and the
// order of a communicator's calls are all built from that.
//
// Work that cannot block runs at once on the caller's thread, if nothing is ahead of it. Other work
// runs on a thread that belongs to the stream, and that is started only when it is first needed.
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
  std::shared_ptr<Stream> stream;  // If null, the marker counts as reached.
  uint64_t position = 0;
};
using Markers = std::vector<Marker>;

struct Work {
  std::function<void()> run;  // Empty for work that only waits.
  // It may wait for another rank, so it must not run on the caller's thread.
  bool may_block = false;
  Markers after;  // It starts only once these are reached.
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  enum class Kind { kLegacy, kBlocking, kNonBlocking };

  // The most work that a stream of the job's holds. NVIDIA gives no figure, and users have measured
  // about this.
  static constexpr size_t kQueueDepth = 1024;

  static std::shared_ptr<Stream> Create(int device, Kind kind, int priority = 0);
  // A non-blocking stream for the simulator's own use, such as a branch of a graph. It is never
  // full.
  static std::shared_ptr<Stream> CreateUnbounded(int device);
  static std::shared_ptr<Stream> Legacy(int device);
  // The stream whose address is `handle`. Null if there is none, or if it has been closed.
  static std::shared_ptr<Stream> Find(const void* handle);

  // A marker for the present end of each stream of the device.
  static Markers DeviceFrontier(int device);
  static bool Reached(const Markers& markers);
  static void Wait(const Markers& markers);
  // The same, for a launch that has to wait. The real runtime waits inside a function of the
  // driver, where a recorder sees it. So this waits inside the job's cudaLaunchHostFunc, which it
  // calls with WaitInHostFunction.
  static void WaitInLaunch(const Markers& markers);
  static void WaitInHostFunction(void* markers);

  // Waits until every stream is empty, or until none has moved for `quiet`. It is called as the
  // process exits. A real GPU finishes a process's last calls long before that process is gone, and
  // peers must not hang just because the simulator is slower.
  static void Drain(std::chrono::milliseconds quiet);

  Stream(int device, Kind kind, int priority, uint64_t id);

  // Queues the work, and returns the marker that is reached when it is done. It blocks only while
  // the queue is full.
  Marker Enqueue(Work work);

  // The markers that new work on this stream would wait for. They include other streams' where the
  // rules of the legacy default stream say so.
  Markers Frontier();

  // Makes the stream's handle invalid. Work that is already queued still runs.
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

  // One mutex guards these members in all streams.
  std::deque<Work> queue_;
  uint64_t issued_ = 0;
  uint64_t finished_ = 0;
  size_t depth_ = kQueueDepth;
  bool running_ = false;
  bool has_thread_ = false;
  bool closed_ = false;
  std::condition_variable runnable_;
  std::condition_variable advanced_;
};

}  // namespace ranktape::sim
