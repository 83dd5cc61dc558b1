// Reads the calling thread's Python frames straight from CPython's structures.
//
// Hooks run with PyTorch's locks held, where taking the GIL could deadlock. None is needed: a
// thread's frames change only when that thread runs Python, and they keep their code objects alive.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ranktape::pytorch {

// A frame as Python itself reports it. The first three are the addresses of objects.
struct KnownFrame {
  uintptr_t code;
  uintptr_t file;
  uintptr_t function;
  int64_t first_line;
  int64_t offset;  // Of the current instruction, in bytes; negative if it is not known.
};

// Starts reading frames of CPython 3.`minor`, if its layout gives exactly `known`, which are this
// thread's innermost frames. Until then, every stack is empty.
bool EnablePythonFrames(int minor, std::span<const KnownFrame> known);
// Stops for good, and waits for readers. An interpreter that shuts down frees the frames of
// threads that are still running.
void DisablePythonFrames();

// A hash of the stack, or 0 if it is empty.
uint64_t PythonStackKey();
// Innermost first, as "file:line\tfunction".
std::vector<std::string> PythonStack();

constexpr uint64_t MixKey(uint64_t key, uint64_t value) {
  key = (key ^ value) * 0x9e3779b97f4a7c15;
  return key ^ (key >> 32);
}

}  // namespace ranktape::pytorch
