// The arithmetic of the simulated NCCL's reductions, done on the CPU for each of NCCL's data types.
// In this file, `type` is an ncclDataType_t and `op` is one of the built-in values of ncclRedOp_t.
#pragma once

#include <cstddef>
#include <span>

namespace ranktape::sim {

// The size of one element, or 0 if `type` is not a data type.
size_t ElementBytes(int type);

// Combines the inputs, each of `bytes` bytes, element by element into `output`. It takes them in
// order, so that every rank and every run gets the same bits. Floats narrower than 32 bits are
// combined as 32-bit floats, and rounded once at the end.
void Reduce(int type, int op, std::span<const std::byte* const> inputs, std::byte* output,
            size_t bytes);

// Multiplies each element of `data` by `factor`, which is one element of the same type.
void Multiply(int type, const void* factor, std::byte* data, size_t bytes);

}  // namespace ranktape::sim
