// Reductions over NCCL's data types. `type` is an ncclDataType_t and `op` a built-in ncclRedOp_t.
#pragma once

#include <cstddef>
#include <span>

namespace ranktape::sim {

// Zero if `type` is not a data type.
size_t ElementBytes(int type);

// Combines the inputs in order, so that every rank and every run gets the same bits. Floats
// narrower than 32 bits are combined as floats and rounded once.
void Reduce(int type, int op, std::span<const std::byte* const> inputs, std::byte* output,
            size_t bytes);

void Multiply(int type, const void* factor, std::byte* data, size_t bytes);

}  // namespace ranktape::sim
