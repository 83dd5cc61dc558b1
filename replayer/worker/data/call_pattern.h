// What one member puts into a call, and what it must get out.
//
// Each block repeats a short period. Data that is only moved is arbitrary bytes. In a reduction,
// two members give each element a small integer and the rest give the identity, so the result is
// exact in every dtype and any order. Both depend on the call's number, so that a call that is
// paired with the wrong one gives wrong data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tape/format/operations.h"

namespace ranktape {

struct CallPattern {
  Operation operation = Operation::kAllReduce;
  Dtype dtype = Dtype::kF32;
  Reduction reduction = Reduction::kSum;
  uint64_t count = 0;  // Elements in a block.
  int group_size = 1;
  int member = 0;
  int peer = 0;
  uint32_t number = 0;  // From NumberCalls.

  uint64_t BlockBytes() const { return count * Info(dtype).bytes; }
  uint64_t InputBytes() const { return Bytes(Info(operation).input); }
  uint64_t OutputBytes() const { return Bytes(Info(operation).output); }

  // These take a piece of the buffer, of whole elements, that starts `offset` bytes into it.
  void FillInput(uint64_t offset, std::span<std::byte> piece) const;
  bool IsOutput(uint64_t offset, std::span<const std::byte> piece) const;

 private:
  uint64_t Bytes(Blocks blocks) const {
    return BlockBytes() * CountBlocks(blocks, group_size, member == peer);
  }
};

// Between a finite number that is not negative and its bits in a dtype. Encoding rounds down.
uint64_t EncodeElement(Dtype dtype, double value);
double DecodeElement(Dtype dtype, uint64_t bits);

}  // namespace ranktape
