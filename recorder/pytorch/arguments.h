// Reads the shapes and types of the tensors that were passed to a method of a c10d backend. It uses
// PyTorch's stable C interface, because one build of the adapter serves every PyTorch release and
// cannot include PyTorch's headers.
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

// Returns the tensors of an argument. `list_depth` is 0 for a Tensor, 1 for a vector of them, and 2
// for a vector of vectors, of which only the first inner vector is returned.
std::span<const Tensor> TensorsOf(const void* argument, int list_depth);

using ShapeBuffer = std::array<char, 256>;
// Returns a text such as "[8,4]", or null if the tensor has no shape or the text does not fit.
const char* FormatShape(const Tensor& tensor, ShapeBuffer& buffer);

// A tensor's element type and count. A type that NCCL lacks is counted in one that it has: a
// complex number as two floats, and anything else as bytes.
struct Extent {
  Dtype dtype = Dtype::kU8;
  uint64_t count = 0;
};
Extent ExtentOf(const Tensor& tensor);

// These make new tensors, which are never freed. They return nothing if this PyTorch cannot do so.
std::optional<Tensor> CloneOf(const Tensor& tensor);
std::optional<Tensor> Zeros(Extent extent);

}  // namespace ranktape::pytorch
