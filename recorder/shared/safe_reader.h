// Reads memory that may not be mapped, so that a guess about a layout can be checked without
// crashing the job.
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

  // Zero if the address cannot be read.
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
