#include "recorder/pytorch/gloo/calls.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>

#include "recorder/pytorch/address_map.h"
#include "recorder/pytorch/gloo/faults.h"
#include "recorder/pytorch/gloo/waits.h"
#include "recorder/pytorch/methods.h"
#include "recorder/shared/gloo_calls.h"
#include "recorder/shared/safe_reader.h"

namespace ranktape::pytorch {
namespace {

constexpr char kVtable[] = "_ZTVN4c10d16ProcessGroupGlooE";
constexpr std::string_view kDestructor = "c10d::ProcessGroupGloo::~ProcessGroupGloo()";
constexpr std::string_view kMonitoredBarrier =
    "c10d::ProcessGroupGloo::monitoredBarrier(c10d::BarrierOptions const&, bool)";
// By c10d's RedOpType. The rest are bitwise or scaled.
constexpr std::array kReductionsByType = {Reduction::kSum, Reduction::kAvg, Reduction::kProd,
                                          Reduction::kMin, Reduction::kMax};

struct Group {
  uint64_t identity;
  int size;
  std::atomic<uint32_t> calls{0};
  std::atomic<bool> is_gone{false};
};

AddressMap<Group> groups;
OptionsLayout layout;
bool has_faults;
void** hooked_vtable;
void (*original_delete)(void* backend);
void (*original_monitored_barrier)(void* backend, const void* options, bool wait_for_all);

Group* FindGroup(const void* backend) {
  Group* group = groups.Find(backend);
  return group == nullptr || group->is_gone ? nullptr : group;
}

Group* GroupOfCall(const void* backend) {
  Group* group = FindGroup(backend);
  if (static std::atomic<bool> has_said; group == nullptr && !has_said.exchange(true)) {
    ranktape_adapter_gap("calls on a Gloo group of unknown origin are not recorded");
  }
  return group;
}

template <typename T>
T Field(const void* object, int offset) {
  T value;
  std::memcpy(&value, static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

int Integer(const void* argument) { return static_cast<int>(reinterpret_cast<intptr_t>(argument)); }

int PeerOf(const Method& method, const Arguments& arguments) {
  if (IsPointToPoint(method.operation))
    return method.peer == kNoParameter ? -1 : Integer(arguments[method.peer]);
  const int offset = layout.root[static_cast<size_t>(method.operation)];
  return offset < 0 ? 0 : static_cast<int>(Field<int64_t>(arguments[method.options], offset));
}

// Blocks that happen to be equal on this rank need not be on the others.
bool HasEqualBlocks(const Method& method, const Arguments& arguments) {
  return method.splits != kNoParameter && Elements<int64_t>(arguments[method.splits]).empty() &&
         Elements<int64_t>(arguments[method.splits + 1]).empty();
}

GlooCall Describe(const Method& method, const Arguments& arguments, int size, ShapeBuffer& shape) {
  GlooCall call{.operation = method.operation, .peer = PeerOf(method, arguments)};
  if (method.tag != kNoParameter) call.tag = Integer(arguments[method.tag]);
  if (Info(method.operation).reduces) {
    const auto type = Field<uint8_t>(arguments[method.options], layout.reduction);
    call.reduction = type < kReductionsByType.size() ? kReductionsByType[type] : Reduction::kCustom;
  }
  std::span<const Tensor> counted = method.counted_by.In(arguments);
  if (counted.empty()) return call;
  if (!method.is_coalesced) counted = counted.first(1);
  for (const Tensor& tensor : counted) {
    const Extent extent = ExtentOf(tensor);
    call.dtype = extent.dtype;
    call.count += extent.count;
  }
  if (IsExchange(method.operation)) {
    call.count = HasEqualBlocks(method, arguments) ? call.count / size : 0;
  }
  const std::span<const Tensor> shaped = method.shaped_by.In(arguments);
  if (counted.size() == 1 && !shaped.empty()) call.shape = FormatShape(shaped[0], shape);
  return call;
}

bool IsSynchronous(const Method& method, const Arguments& arguments) {
  const int offset = layout.is_async[static_cast<size_t>(method.operation)];
  return offset >= 0 && Field<uint8_t>(arguments[method.options], offset) == 0;
}

Issued Issue(Group& group, GlooCall call, bool is_synchronous) {
  call.group = group.identity;
  call.number = group.calls.fetch_add(1, std::memory_order_relaxed);
  uint32_t stack = 0;
  const uint64_t sequence = ranktape_gloo_call(&call, &stack);
  return {.sequence = sequence, .operation = call.operation, .stack = is_synchronous ? stack : 0};
}

Work Make(const Method& method, void* backend, Group& group, const Arguments& arguments) {
  ShapeBuffer shape;
  Issuing issuing(Issue(group, Describe(method, arguments, group.size, shape),
                        IsSynchronous(method, arguments)));
  try {
    const Work work = method.Forward(backend, arguments);
    issuing.Returned(work.pointer);
    return work;
  } catch (const std::exception& error) {
    --group.calls;
    issuing.Threw(error);
    throw;
  }
}

// Work that only a fault has asked for is never waited for, nor freed.
[[gnu::noinline]] Work MakeUnderFaults(const Method& method, void* backend, Group& group,
                                       const Arguments& arguments) {
  struct PutOff {
    const Method& method;
    void* backend;
    ScratchArguments arguments;
  };
  // Any thread may make the next call.
  static std::mutex lock;
  static auto& put_off = *new std::vector<std::unique_ptr<PutOff>>;
  ShapeBuffer shape;
  GlooCall call = Describe(method, arguments, group.size, shape);
  call.group = group.identity;
  const Fault* fault =
      ranktape_gloo_offer_call(&call, group.size, InapplicableFaults(method, arguments));
  const auto is = [&](FaultKind kind) { return fault != nullptr && fault->kind == kind; };
  if (is(FaultKind::kSwapCalls)) {
    const std::lock_guard held(lock);
    put_off.emplace_back(new PutOff{method, backend, {method, arguments}});
  }
  if (is(FaultKind::kSwapCalls) || is(FaultKind::kSkipCall)) return IdleWork(method, arguments);
  std::optional<ScratchArguments> other;
  if (is(FaultKind::kExtraCall)) other.emplace(method, arguments);
  if (is(FaultKind::kChangeCall)) other.emplace(method, arguments, fault, call.count);
  const Work work =
      Make(method, backend, group, is(FaultKind::kChangeCall) ? other->get() : arguments);
  if (is(FaultKind::kExtraCall)) Make(method, backend, group, other->get());
  const auto take = [&] {
    const std::lock_guard held(lock);
    return std::exchange(put_off, {});
  };
  for (const auto& earlier : take()) {
    if (Group* own = FindGroup(earlier->backend))
      Make(earlier->method, earlier->backend, *own, earlier->arguments.get());
  }
  ranktape_gloo_call_made();
  return work;
}

Work Call(const Method& method, void* backend, const Arguments& arguments) {
  if (IsInsideGloo()) return method.Forward(backend, arguments);
  Group* group =
      has_faults && NoteIfSingleton(method, backend, arguments) ? nullptr : GroupOfCall(backend);
  if (group == nullptr) {
    const InsideGloo inside;
    return method.Forward(backend, arguments);
  }
  return (has_faults ? MakeUnderFaults : Make)(method, backend, *group, arguments);
}

// It has no work to wait for: the method itself blocks.
void MonitoredBarrier(void* backend, const void* options, bool wait_for_all) {
  Group* group = IsInsideGloo() ? nullptr : GroupOfCall(backend);
  if (group == nullptr) return original_monitored_barrier(backend, options, wait_for_all);
  const GlooCall barrier{.group = group->identity, .operation = Operation::kBarrier};
  const Fault* fault = ranktape_gloo_offer_call(&barrier, group->size,
                                                kCallChanges & ~KindsOf(FaultKind::kSkipCall));
  if (fault != nullptr && fault->kind == FaultKind::kSkipCall) return;
  const Issued call = Issue(*group, barrier, true);
  ranktape_gloo_returned(call.sequence, GlooFailure::kNone, nullptr);
  ranktape_gloo_call_made();
  RecordWait(call, [&] {
    original_monitored_barrier(backend, options, wait_for_all);
    return true;
  });
}

// Blocks until the group's calls have finished.
void Delete(void* backend) {
  Group* group = FindGroup(backend);
  if (group == nullptr) return original_delete(backend);
  group->is_gone = true;
  const uint64_t sequence = ranktape_gloo_leave(group->identity);
  original_delete(backend);
  ranktape_gloo_returned(sequence, GlooFailure::kNone, nullptr);
}

const void* BackendAt(uintptr_t holder) {
  const SafeReader reader;
  const auto backend = reader.Read<uintptr_t>(holder);
  const bool is_gloo = hooked_vtable != nullptr && reader.Read<void**>(backend) == hooked_vtable;
  return is_gloo ? reinterpret_cast<const void*>(backend) : nullptr;
}

}  // namespace

bool HookGloo(const OptionsLayout& measured) {
  static const bool is_hooked = [&] {
    layout = measured;
    has_faults = ranktape_adapter_has_faults(~FaultKinds{0});
    void* library = LoadedLibrary("libtorch_cpu.so");
    if (library == nullptr || !FindTensorFunctions()) return false;
    const std::vector<VirtualFunction> functions = VtableAround(dlsym(library, kVtable)).functions;
    const auto barrier =
        std::ranges::find(functions, kMonitoredBarrier, &VirtualFunction::signature);
    if (barrier == functions.end() || functions.size() <= kDeleteSlot ||
        functions[kDeleteSlot].signature != kDestructor || !HookWaits(library) ||
        !HookSlot(functions[kDeleteSlot].slot, Delete, original_delete) ||
        !HookSlot(barrier->slot, MonitoredBarrier, original_monitored_barrier) ||
        !MethodHooks<Call>::Install(functions)) {
      return false;
    }
    hooked_vtable = functions[0].slot;
    return true;
  }();
  return is_hooked;
}

bool WatchGlooGroup(uintptr_t holder, uint64_t identity, int size) {
  const void* backend = BackendAt(holder);
  if (backend == nullptr || size < 1) return false;
  groups.Add(backend, identity, size);
  return true;
}

void UseAsSingletonGroup(uintptr_t holder) {
  SetSingletonGroup(const_cast<void*>(BackendAt(holder)));
}

bool IsWatchedGlooGroup(uintptr_t holder) { return FindGroup(BackendAt(holder)) != nullptr; }

}  // namespace ranktape::pytorch
