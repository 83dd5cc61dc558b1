#include "recorder/supervisor/symbols/python_stack.h"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <map>

#include "recorder/shared/python_frames.h"

namespace ranktape {
namespace {

// A running thread changes its frames under us, and a reading that shows it is thrown away. The
// pauses are for one that lost its processor half-way through a change.
constexpr int kAttempts = 400;
constexpr int kAttemptsPerPause = 8;
constexpr useconds_t kPause = 2000;
constexpr int kMaxPythonThreads = 64;

// Copies each block once, which also keeps neighbouring frames from the same instant.
class ProcessMemory {
 public:
  explicit ProcessMemory(int pid) : pid_(pid) {}

  template <typename T>
  T Read(uintptr_t address) {
    T value{};
    if (address % alignof(T) != 0) {
      failed_ = true;
      return value;
    }
    const uintptr_t offset = address % kBlock;
    const auto [block, is_new] = blocks_.try_emplace(address - offset);
    if (is_new) {
      const iovec to{block->second.data(), kBlock};
      const iovec from{reinterpret_cast<void*>(block->first), kBlock};
      if (process_vm_readv(pid_, &to, 1, &from, 1, 0) != kBlock) failed_ = true;
    }
    std::memcpy(&value, block->second.data() + offset, sizeof value);
    return value;
  }

  bool failed() const { return failed_; }

 private:
  static constexpr ssize_t kBlock = 4096;

  int pid_;
  std::map<uintptr_t, std::array<char, kBlock>> blocks_;
  bool failed_ = false;
};

std::vector<std::string> ReadOnce(int pid, const python::Layout& layout, const Record& record) {
  ProcessMemory memory(pid);
  const python::Interpreter interpreter(layout, memory);
  std::vector<python::Frame> frames;
  interpreter.Walk(record.object, [&](const python::Frame& frame) { frames.push_back(frame); });
  std::vector<std::string> stack;
  for (const python::Frame& frame : frames) {
    if (!interpreter.IsSound(frame, record.amount)) return {};
    if (!interpreter.IsShown(frame)) continue;
    python::FrameText text;
    interpreter.Describe(frame, text);
    stack.emplace_back(text.data());
  }
  if (memory.failed()) return {};
  return stack;
}

}  // namespace

std::vector<std::string> ReadPythonStack(int pid, const Record& interpreter) {
  const python::Layout* layout = python::LayoutOf(interpreter.stream);
  if (layout == nullptr || interpreter.kind != Kind::kInterpreter) return {};
  ProcessMemory memory(pid);
  bool has_frames = false;
  python::Interpreter(*layout, memory).Walk(interpreter.object, [&](auto&&) { has_frames = true; });
  if (!has_frames) return {};
  // A sound reading can still join the halves of two stacks, but hardly twice in the same way.
  std::map<std::vector<std::string>, int> seen;
  for (int attempt = 1; attempt <= kAttempts; ++attempt) {
    std::vector<std::string> stack = ReadOnce(pid, *layout, interpreter);
    if (!stack.empty() && ++seen[stack] == 2) return stack;
    if (attempt % kAttemptsPerPause == 0) usleep(kPause);
  }
  return seen.empty() ? std::vector<std::string>() : seen.begin()->first;
}

// In every release, a thread's state begins with a pointer to that of the next newer thread.
std::vector<std::vector<std::string>> ReadOtherPythonStacks(int pid, const Record& interpreter) {
  std::vector<std::vector<std::string>> stacks;
  Record other = interpreter;
  for (int count = 0; count < kMaxPythonThreads; ++count) {
    other.object = ProcessMemory(pid).Read<uintptr_t>(other.object);
    if (other.object == 0) break;
    if (auto stack = ReadPythonStack(pid, other); !stack.empty())
      stacks.push_back(std::move(stack));
  }
  return stacks;
}

}  // namespace ranktape
