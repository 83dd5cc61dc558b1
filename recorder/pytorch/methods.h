// Hooks the collective methods of a c10d backend, the C++ class behind a PyTorch process group.
// Both backends.h (NCCL) and gloo/calls.h build on this.
//
// The methods are found in the class's vtable by their exported signatures, which also say which
// argument holds what. A method whose parameters are not what the hooks expect is left alone.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>

#include "recorder/pytorch/arguments.h"
#include "recorder/pytorch/patch.h"
#include "tape/format/operations.h"

namespace ranktape::pytorch {

// Stands for the c10::intrusive_ptr<c10d::Work> that every method returns. All methods take only
// references and integers, so the one signature below can forward them all. The destructor makes
// the result travel through memory, as the real type does.
struct Work {
  void* pointer;
  ~Work() {}
};
using Function = Work (*)(void* backend, void*, void*, void*, void*, void*, void*);
using Arguments = std::array<void*, 6>;

inline constexpr int kNoParameter = -1;

struct TensorParameter {
  int index = kNoParameter;
  int list_depth = 0;  // How many vectors enclose the tensor.

  std::span<const Tensor> In(const Arguments& arguments) const {
    if (index == kNoParameter) return {};
    return TensorsOf(arguments[index], list_depth);
  }
};

// What a method does, and where its arguments are.
struct Method {
  Function original = nullptr;
  Operation operation = Operation::kNone;
  TensorParameter shaped_by;               // The tensor whose shape is recorded.
  TensorParameter counted_by;              // The tensor whose element count is recorded.
  std::array<TensorParameter, 2> tensors;  // All its tensor parameters.
  bool is_coalesced = false;   // Its lists hold the tensors of several calls, made as one.
  int options = kNoParameter;  // This and the fields below are indices of parameters.
  int splits = kNoParameter;   // The first of two lists, which are empty if all blocks are equal.
  int peer = kNoParameter;
  int tag = kNoParameter;

  Work Forward(void* backend, const Arguments& arguments) const {
    const auto [a, b, c, d, e, f] = arguments;
    return original(backend, a, b, c, d, e, f);
  }
};

// Describes a virtual function, or returns nothing if it is not a method that the hooks know.
std::optional<Method> Recognise(const VirtualFunction& function);

// Redirects the recognised methods of one or more classes to `kCall`.
template <Work (*kCall)(const Method&, void* backend, const Arguments&)>
class MethodHooks {
 public:
  // Returns whether it hooked any method. The caller must hold the GIL.
  static bool Install(std::span<const VirtualFunction> functions) {
    constexpr auto kHooks = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array<Function, kCapacity>{Hook<kIndex>...};
    }
    (std::make_index_sequence<kCapacity>());
    const size_t before = count_;
    for (const VirtualFunction& function : functions) {
      const std::optional<Method> method = Recognise(function);
      if (!method || count_ == kCapacity) continue;
      methods_[count_] = *method;
      if (PatchSlot(function.slot, reinterpret_cast<void*>(kHooks[count_]))) ++count_;
    }
    return count_ > before;
  }

 private:
  static constexpr size_t kCapacity = 64;

  template <size_t kIndex>
  static Work Hook(void* backend, void* a, void* b, void* c, void* d, void* e, void* f) {
    return kCall(methods_[kIndex], backend, {a, b, c, d, e, f});
  }

  static inline std::array<Method, kCapacity> methods_;
  static inline size_t count_ = 0;
};

}  // namespace ranktape::pytorch
