// The data that a replay worker puts into an NCCL call, and the result that it must get out. Every
// member can compute both alone. The data depends on the call's number, so a call that NCCL pairs
// with the wrong one gives a wrong result, even if their sizes match.
//
// Each block of a buffer repeats a short sequence. For a call that only moves data, that is
// arbitrary bytes. For a reduction, two members give each element a small integer, and the others
// give the identity, such as 0 for a sum. The result is then exact in every data type, in whatever
// order NCCL combines the members.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tape/format/operations.h"

namespace ranktape {

// One member's view of one call.
struct CallPattern {
  Operation operation = Operation::kAllReduce;
  Dtype dtype = Dtype::kF32;
  Reduction reduction = Reduction::kSum;
  uint64_t count = 0;  // The elements in one block.
  int group_size = 1;
  int member = 0;
  int peer = 0;         // The root, or the other end of a message.
  uint32_t number = 0;  // From NumberCalls: equal for calls that are meant for each other.

  uint64_t BlockBytes() const { return count * Info(dtype).bytes; }
  uint64_t InputBytes() const { return Bytes(Info(operation).input); }
  uint64_t OutputBytes() const { return Bytes(Info(operation).output); }

  // FillInput writes the input, and IsOutput says whether the output is right. Each takes a piece
  // of the buffer that starts `offset` bytes into it and holds whole elements.
  void FillInput(uint64_t offset, std::span<std::byte> piece) const;
  bool IsOutput(uint64_t offset, std::span<const std::byte> piece) const;

 private:
  uint64_t Bytes(Blocks blocks) const {
    return BlockBytes() * CountBlocks(blocks, group_size, member == peer);
  }
};

// These convert between a finite, non-negative number and its bits in a data type. Encoding rounds
// down.
uint64_t EncodeElement(Dtype dtype, double value);
double DecodeElement(Dtype dtype, uint64_t bits);

}  // namespace ranktape
