// Reads the tensors that a c10d method was given, through PyTorch's stable C interface.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "tape/format/operations.h"

namespace ranktape::pytorch {

// An at::Tensor, which is one pointer.
struct Tensor {
  const void* implementation;
};

// Call this before the others. False if this PyTorch lacks the interface.
bool FindTensorFunctions();

// The elements of the std::vector at that address.
template <typename T>
std::span<const T> Elements(const void* vector) {
  const auto* ends = static_cast<const T* const*>(vector);
  return {ends[0], ends[1]};
}

// The tensors of a parameter that `list_depth` vectors enclose. Of nested lists, the first.
std::span<const Tensor> TensorsOf(const void* argument, int list_depth);

using ShapeBuffer = std::array<char, 256>;
// Such as "[8,4]". Null if there is no shape, or it does not fit.
const char* FormatShape(const Tensor& tensor, ShapeBuffer& buffer);

// A type that NCCL lacks is counted in one that it has: a complex number as two floats, and
// anything else as bytes.
struct Extent {
  Dtype dtype = Dtype::kU8;
  uint64_t count = 0;
};
Extent ExtentOf(const Tensor& tensor);

// New tensors, which are never freed. Nothing if this PyTorch cannot make them.
std::optional<Tensor> CloneOf(const Tensor& tensor);
std::optional<Tensor> Zeros(Extent extent);

}  // namespace ranktape::pytorch
