#include "recorder/pytorch/stacks.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "recorder/annotate.h"
#include "recorder/pytorch/python_frames.h"

namespace ranktape::pytorch {
namespace {

// A copy, since the caller runs the CPU part of the graph meanwhile, and returns early on an error.
struct Caller {
  uint32_t thread;
  uint64_t key;
  std::vector<std::string> frames;
};

// Null while the threads in backward() are several, since nothing says whose work is whose.
std::atomic<const Caller*> latest_caller;
std::atomic<int> threads_in_backward;

thread_local int backward_depth = 0;
// The caller that went into this thread's last key, so that the frames match it.
thread_local const Caller* keyed_caller = nullptr;

bool IsAutogradThread() {
  thread_local std::optional<bool> answer;
  if (!answer) {
    std::array<char, 16> name{};
    prctl(PR_GET_NAME, name.data());
    answer = std::string_view(name.data()).starts_with("pt_autograd");
  }
  return *answer;
}

const Caller* CallerOfThisThread() {
  const Caller* caller = latest_caller;
  return caller != nullptr && IsAutogradThread() ? caller : nullptr;
}

const Caller* ThisThreadAsCaller() {
  // Never freed: autograd threads read the entries with no lock, until the process ends.
  static auto& callers = *new std::unordered_map<uint64_t, Caller>;
  const uint32_t thread = gettid();
  const uint64_t key = PythonStackKey();
  const uint64_t id = MixKey(key, thread);
  auto found = callers.find(id);
  if (found == callers.end()) found = callers.emplace(id, Caller{thread, key, PythonStack()}).first;
  return &found->second;
}

uint64_t Key() {
  const uint64_t own = PythonStackKey();
  keyed_caller = threads_in_backward > 0 ? CallerOfThisThread() : nullptr;
  return keyed_caller == nullptr ? own : MixKey(MixKey(1, own), keyed_caller->key) | 1;
}

void Frames(void (*add)(const char* frame)) {
  try {
    for (const std::string& frame : PythonStack()) add(frame.c_str());
  } catch (const std::exception&) {
    return;  // The host is out of memory, and the hook that asked must go on.
  }
  if (keyed_caller == nullptr) return;
  for (const std::string& frame : keyed_caller->frames) add(frame.c_str());
}

// Outlasts backward(), since an autograd thread may drop its last tensors a moment later.
uint32_t CallerThread() {
  const Caller* caller = CallerOfThisThread();
  return caller == nullptr ? 0 : caller->thread;
}

void ForgetOtherThreads() {
  latest_caller = nullptr;
  threads_in_backward = backward_depth > 0 ? 1 : 0;
}

}  // namespace

void InstallStackSource() {
  static constexpr ranktape_stack_source kSource = {Key, Frames, CallerThread};
  pthread_atfork(nullptr, nullptr, ForgetOtherThreads);
  ranktape_set_stack_source(&kSource);
}

// A nested pass, as in activation checkpointing, still works for the outermost caller.
void EnterBackward() {
  if (IsAutogradThread() || backward_depth++ > 0) return;
  latest_caller = nullptr;
  if (threads_in_backward++ == 0) latest_caller = ThisThreadAsCaller();
}

void LeaveBackward() {
  if (backward_depth > 0 && --backward_depth == 0) --threads_in_backward;
}

}  // namespace ranktape::pytorch
