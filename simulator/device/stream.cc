#include "simulator/device/stream.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "simulator/device/threads.h"

namespace ranktape::sim {
namespace {

struct State {
  std::mutex mutex;
  // Open streams, and closed ones until their work is done.
  std::map<const void*, std::shared_ptr<Stream>> streams;
  std::map<int, std::shared_ptr<Stream>> legacy;
  uint64_t created = 0;
  uint64_t issued = 0;
  uint64_t finished = 0;
  std::condition_variable advanced;

  std::shared_ptr<Stream> Add(int device, Stream::Kind kind, int priority) {
    auto stream = std::make_shared<Stream>(device, kind, priority, ++created);
    streams.emplace(stream.get(), stream);
    return stream;
  }
};

// Never destroyed: stuck streams outlive main.
State& GetState() {
  static auto* const state = new State;
  return *state;
}

}  // namespace

Stream::Stream(int device, Kind kind, int priority, uint64_t id)
    : device_(device), kind_(kind), priority_(priority), id_(id) {}

std::shared_ptr<Stream> Stream::Create(int device, Kind kind, int priority) {
  const std::lock_guard lock(GetState().mutex);
  return GetState().Add(device, kind, priority);
}

std::shared_ptr<Stream> Stream::CreateUnbounded(int device) {
  const std::lock_guard lock(GetState().mutex);
  std::shared_ptr<Stream> stream = GetState().Add(device, Kind::kNonBlocking, 0);
  stream->depth_ = SIZE_MAX;
  return stream;
}

std::shared_ptr<Stream> Stream::Legacy(int device) {
  const std::lock_guard lock(GetState().mutex);
  std::shared_ptr<Stream>& stream = GetState().legacy[device];
  if (stream == nullptr) stream = GetState().Add(device, Kind::kLegacy, 0);
  return stream;
}

std::shared_ptr<Stream> Stream::Find(const void* handle) {
  const std::lock_guard lock(GetState().mutex);
  const auto found = GetState().streams.find(handle);
  return found == GetState().streams.end() || found->second->closed_ ? nullptr : found->second;
}

Markers Stream::DeviceFrontier(int device) {
  const std::lock_guard lock(GetState().mutex);
  Markers markers;
  for (const auto& [handle, stream] : GetState().streams) {
    if (stream->device_ == device) stream->AddEnd(markers);
  }
  return markers;
}

bool Stream::Reached(const Markers& markers) {
  const std::lock_guard lock(GetState().mutex);
  return ReachedLocked(markers);
}

void Stream::Wait(const Markers& markers) {
  if (Reached(markers)) return;
  BlockThread([&] {
    std::unique_lock lock(GetState().mutex);
    WaitLocked(lock, markers);
  });
}

void Stream::WaitInLaunch(const Markers& markers) {
  if (Reached(markers)) return;
  using Launch = int (*)(void* stream, void (*function)(void*), void* data);
  static const auto launch = reinterpret_cast<Launch>(dlsym(RTLD_DEFAULT, "cudaLaunchHostFunc"));
  if (launch != nullptr) launch(nullptr, WaitInHostFunction, const_cast<Markers*>(&markers));
  Wait(markers);
}

void Stream::WaitInHostFunction(void* markers) { Wait(*static_cast<const Markers*>(markers)); }

void Stream::Drain(std::chrono::milliseconds quiet) {
  State& state = GetState();
  std::unique_lock lock(state.mutex);
  // Other threads may go on issuing work, so the goal is fixed first.
  const uint64_t goal = state.issued;
  while (state.finished < goal) {
    const uint64_t seen = state.finished;
    if (!state.advanced.wait_for(lock, quiet, [&] { return state.finished != seen; })) return;
  }
}

Marker Stream::Enqueue(Work work) {
  std::unique_lock lock(GetState().mutex);
  while (queue_.size() >= depth_) {
    const Marker room = {shared_from_this(), finished_ + 1};
    lock.unlock();
    WaitInLaunch({room});
    lock.lock();
  }
  AddImplicitWaits(work.after);
  const bool at_once = !Busy() && !work.may_block && ReachedLocked(work.after);
  ++GetState().issued;
  Marker end = {shared_from_this(), ++issued_};
  if (at_once) {
    Run(lock, std::move(work));
  } else {
    queue_.push_back(std::move(work));
    if (!std::exchange(has_thread_, true)) {
      StartThread("sim-stream", [self = shared_from_this()] { self->Serve(); });
    }
  }
  if (!queue_.empty() || closed_) runnable_.notify_one();
  return end;
}

Markers Stream::Frontier() {
  const std::lock_guard lock(GetState().mutex);
  Markers markers;
  AddEnd(markers);
  AddImplicitWaits(markers);
  return markers;
}

void Stream::Close() {
  const std::shared_ptr<Stream> self = shared_from_this();
  const std::lock_guard lock(GetState().mutex);
  closed_ = true;
  if (!Busy()) GetState().streams.erase(this);
  runnable_.notify_one();
}

bool Stream::ReachedLocked(const Markers& markers) {
  return std::all_of(markers.begin(), markers.end(), [](const Marker& marker) {
    return marker.stream == nullptr || marker.stream->finished_ >= marker.position;
  });
}

void Stream::WaitLocked(std::unique_lock<std::mutex>& lock, const Markers& markers) {
  for (const Marker& marker : markers) {
    if (marker.stream == nullptr) continue;
    marker.stream->advanced_.wait(lock,
                                  [&] { return marker.stream->finished_ >= marker.position; });
  }
}

void Stream::AddEnd(Markers& markers) {
  if (Busy()) markers.push_back({shared_from_this(), issued_});
}

void Stream::AddImplicitWaits(Markers& markers) const {
  if (kind_ == Kind::kNonBlocking) return;
  const Kind other = kind_ == Kind::kLegacy ? Kind::kBlocking : Kind::kLegacy;
  for (const auto& [handle, stream] : GetState().streams) {
    if (stream->device_ == device_ && stream->kind_ == other) stream->AddEnd(markers);
  }
}

void Stream::Run(std::unique_lock<std::mutex>& lock, Work work) {
  running_ = true;
  WaitLocked(lock, work.after);
  if (work.run) {
    lock.unlock();
    work.run();
    work.run = nullptr;  // What it captured may take locks as it is destroyed.
    lock.lock();
  }
  running_ = false;
  ++finished_;
  ++GetState().finished;
  advanced_.notify_all();
  GetState().advanced.notify_all();
  if (closed_ && !Busy()) GetState().streams.erase(this);
}

void Stream::Serve() {
  std::unique_lock lock(GetState().mutex);
  while (true) {
    runnable_.wait(lock, [&] { return !running_ && (!queue_.empty() || closed_); });
    if (queue_.empty()) break;
    Work work = std::move(queue_.front());
    queue_.pop_front();
    Run(lock, std::move(work));
  }
  has_thread_ = false;
}

}  // namespace ranktape::sim
