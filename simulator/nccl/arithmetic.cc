#include "simulator/nccl/arithmetic.h"

#include <nccl.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace ranktape::sim {
namespace {

// By number, since older headers lack them.
constexpr int kFloat8e4m3 = 10;
constexpr int kFloat8e5m2 = 11;

template <typename Visitor>
void VisitType(int type, Visitor visit) {
  switch (type) {
    case ncclInt8:
      return visit(int8_t{});
    case ncclUint8:
      return visit(uint8_t{});
    case ncclInt32:
      return visit(int32_t{});
    case ncclUint32:
      return visit(uint32_t{});
    case ncclInt64:
      return visit(int64_t{});
    case ncclUint64:
      return visit(uint64_t{});
    case ncclFloat16:
      return visit(__half{});
    case ncclFloat32:
      return visit(float{});
    case ncclFloat64:
      return visit(double{});
    case ncclBfloat16:
      return visit(__nv_bfloat16{});
    case kFloat8e4m3:
      return visit(__nv_fp8_e4m3{});
    case kFloat8e5m2:
      return visit(__nv_fp8_e5m2{});
    default:
      return;
  }
}

template <typename T>
using Wide = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

// Integers wrap, as on a GPU.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
T Add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <typename T>
T Times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <typename T>
Wide<T> Load(const void* data, size_t index) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const std::byte*>(data) + index * sizeof(T),
              sizeof(T));
  return static_cast<Wide<T>>(value);
}

template <typename T>
void Save(std::byte* data, size_t index, Wide<T> wide) {
  const T value(wide);
  std::memcpy(data + index * sizeof(T), &value, sizeof(T));
}

template <typename T>
void ReduceAs(int op, std::span<const std::byte* const> inputs, std::byte* output, size_t count) {
  using W = Wide<T>;
  using Divisor = std::conditional_t<std::is_integral_v<W>, int, W>;
  constexpr size_t kBlock = 1024;  // Running totals stay in the first-level cache.
  W totals[kBlock];
  for (size_t start = 0; start < count; start += kBlock) {
    const size_t length = std::min(kBlock, count - start);
    const auto fold = [&](const std::byte* input, auto combine) {
      for (size_t i = 0; i < length; ++i) totals[i] = combine(totals[i], Load<T>(input, start + i));
    };
    for (size_t i = 0; i < length; ++i) totals[i] = Load<T>(inputs[0], start + i);
    for (const std::byte* input : inputs.subspan(1)) {
      if (op == ncclProd) {
        fold(input, [](W a, W b) { return Times(a, b); });
      } else if (op == ncclMax) {
        fold(input, [](W a, W b) { return std::max(a, b); });
      } else if (op == ncclMin) {
        fold(input, [](W a, W b) { return std::min(a, b); });
      } else {
        fold(input, [](W a, W b) { return Add(a, b); });
      }
    }
    if (op == ncclAvg) {
      for (size_t i = 0; i < length; ++i) totals[i] /= static_cast<Divisor>(inputs.size());
    }
    for (size_t i = 0; i < length; ++i) Save<T>(output, start + i, totals[i]);
  }
}

}  // namespace

size_t ElementBytes(int type) {
  size_t bytes = 0;
  VisitType(type, [&]<typename T>(T) { bytes = sizeof(T); });
  return bytes;
}

void Reduce(int type, int op, std::span<const std::byte* const> inputs, std::byte* output,
            size_t bytes) {
  VisitType(type, [&]<typename T>(T) { ReduceAs<T>(op, inputs, output, bytes / sizeof(T)); });
}

void Multiply(int type, const void* factor, std::byte* data, size_t bytes) {
  VisitType(type, [&]<typename T>(T) {
    const Wide<T> by = Load<T>(factor, 0);
    for (size_t i = 0; i < bytes / sizeof(T); ++i) Save<T>(data, i, Times(Load<T>(data, i), by));
  });
}

}  // namespace ranktape::sim
