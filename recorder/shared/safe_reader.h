// Reads memory of this process that may not be mapped. The recorder guesses where CPython, PyTorch
// and NCCL keep some of their fields, and a wrong guess must not crash the job. The bytes are
// copied through a pipe, so a bad address makes a system call fail and raises no signal.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ranktape {

class SafeReader {
 public:
  SafeReader();
  SafeReader(const SafeReader&) = delete;
  SafeReader& operator=(const SafeReader&) = delete;
  ~SafeReader();

  // Returns zero if the address is misaligned or cannot be read.
  template <typename T>
  T Read(uintptr_t address) const {
    T value{};
    return address % alignof(T) == 0 && Copy(address, &value, sizeof(value)) ? value : T{};
  }

 private:
  bool Copy(uintptr_t from, void* to, size_t bytes) const;

  std::array<int, 2> pipe_ = {-1, -1};
};

}  // namespace ranktape
