#include "recorder/pytorch/backends.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>

#include "recorder/pytorch/address_map.h"
#include "recorder/pytorch/methods.h"
#include "recorder/shared/annotate.h"
#include "recorder/shared/safe_reader.h"

namespace ranktape::pytorch {
namespace {

constexpr auto kVtables = std::to_array<std::string_view>({
    "_ZTVN4c10d16ProcessGroupNCCLE",
    "_ZTVN4c10d5nccl216ProcessGroupNCCLE",
});

AddressMap<std::string> group_names;

Work Call(const Method& method, void* backend, const Arguments& arguments) {
  const std::span<const Tensor> tensors = method.shaped_by.In(arguments);
  const std::string* group = group_names.Find(backend);
  ShapeBuffer shape;
  // The names are string literals, so they end with a null.
  ranktape_begin_call(Info(method.operation).name.data(),
                      tensors.empty() ? nullptr : FormatShape(tensors[0], shape),
                      group == nullptr ? nullptr : group->c_str());
  const struct EndCall {
    ~EndCall() { ranktape_end_call(); }
  } end_call;
  return method.Forward(backend, arguments);
}

bool HookClass(const void* address) {
  const Vtable vtable = VtableAround(address);
  return FindTensorFunctions() && std::ranges::count(kVtables, vtable.symbol) > 0 &&
         MethodHooks<Call>::Install(vtable.functions);
}

}  // namespace

bool WatchBackend(uintptr_t holder, const char* group) {
  static auto& is_hooked = *new std::map<const void*, bool>;
  const SafeReader reader;
  const auto backend = reader.Read<uintptr_t>(holder);
  const auto [entry, is_new] = is_hooked.try_emplace(reader.Read<const void*>(backend));
  if (is_new) entry->second = HookClass(entry->first);
  if (entry->second) group_names.Add(reinterpret_cast<const void*>(backend), group);
  return entry->second;
}

}  // namespace ranktape::pytorch
