#include "recorder/pytorch/gloo/faults.h"

#include <stdexcept>

#include "recorder/pytorch/gloo/waits.h"
#include "recorder/shared/safe_reader.h"

namespace ranktape::pytorch {
namespace {

void* singleton_group;
const Method* singleton_barrier;
const ScratchArguments* singleton_barrier_arguments;

}  // namespace

void SetSingletonGroup(void* backend) { singleton_group = backend; }

bool NoteIfSingleton(const Method& method, const void* backend, const Arguments& arguments) {
  if (backend != singleton_group) return false;
  if (singleton_barrier == nullptr) {
    singleton_barrier_arguments = new ScratchArguments(method, arguments);
    singleton_barrier = &method;
  }
  return true;
}

FaultKinds InapplicableFaults(const Method& method, const Arguments& arguments) {
  const std::span<const Tensor> counted = method.counted_by.In(arguments);
  const bool has_one_size =
      !counted.empty() && ExtentOf(counted[0]).count > 0 && !method.is_coalesced &&
      (method.splits == kNoParameter || Elements<int64_t>(arguments[method.splits + 1]).empty());
  return (has_one_size ? 0 : KindsOf(FaultKind::kChangeCall)) |
         (singleton_barrier != nullptr ? 0 : KindsOf(FaultKind::kSkipCall, FaultKind::kSwapCalls));
}

Work IdleWork(const Method& method, const Arguments& arguments) {
  const InsideGloo inside;
  // DDP takes its gradients from the work.
  if (method.operation == Operation::kAllReduce) return method.Forward(singleton_group, arguments);
  return singleton_barrier->Forward(singleton_group, singleton_barrier_arguments->get());
}

ScratchArguments::ScratchArguments(const Method& method, const Arguments& arguments,
                                   const Fault* change, uint64_t count)
    : change_(change), count_(count), arguments_(arguments) {
  const InsideGloo inside;
  for (const TensorParameter& tensors : method.tensors) {
    if (tensors.index != kNoParameter)
      arguments_[tensors.index] = Mirror(arguments[tensors.index], tensors.list_depth);
  }
  for (int i = 0; method.splits != kNoParameter && i < std::ssize(splits_); ++i) {
    const std::span<const int64_t> own = Elements<int64_t>(arguments[method.splits + i]);
    splits_[i].assign(own.begin(), own.end());
    arguments_[method.splits + i] = &splits_[i];
  }
  if (method.options == kNoParameter) return;
  // Their size is not known, and what Gloo reads of them is plain data.
  const SafeReader reader;
  for (size_t i = 0; i < options_.size(); ++i)
    options_[i] = reader.Read<uint64_t>(reinterpret_cast<uintptr_t>(arguments[method.options]) +
                                        i * sizeof(uint64_t));
  arguments_[method.options] = options_.data();
}

void* ScratchArguments::Mirror(const void* argument, int list_depth) {
  if (list_depth == 2) {
    auto& nested = nested_lists_.emplace_back();
    for (const auto& list : Elements<std::array<void*, 3>>(argument))
      nested.push_back(*static_cast<std::vector<Tensor>*>(Mirror(&list, 1)));
    return &nested;
  }
  std::vector<Tensor>& list = lists_.emplace_back();
  for (const Tensor& own : TensorsOf(argument, list_depth)) {
    const Extent extent = ExtentOf(own);
    const std::optional<Tensor> made =
        change_ == nullptr ? CloneOf(own)
                           : Zeros({change_->has_dtype ? change_->dtype : extent.dtype,
                                    extent.count / count_ * change_->CountFor(count_)});
    if (!made) throw std::runtime_error("ranktape cannot make the tensors that its fault needs");
    list.push_back(*made);
  }
  return list_depth == 0 ? static_cast<void*>(list.data()) : &list;
}

}  // namespace ranktape::pytorch
