// The hooks that create, poll and end communicators.

#include <algorithm>
#include <cstdlib>

#include "recorder/preload/cuda/device_calls.h"
#include "recorder/preload/nccl/call_faults.h"
#include "recorder/preload/nccl/communicators.h"
#include "recorder/preload/nccl/identities.h"
#include "recorder/preload/ranks.h"

namespace ranktape::preload {
namespace {

// Whether a new communicator is non-blocking. The variable outranks the job's own choice.
bool Polls(const ncclConfig_t* config, bool by_default = false) {
  const char* forced = std::getenv("NCCL_COMM_BLOCKING");
  if (forced != nullptr && (*forced == '0' || *forced == '1')) return *forced == '0';
  return config != nullptr ? config->blocking == 0 : by_default;
}

CommunicatorSpec WithoutParent(uint64_t identity, int16_t device, int member, int size,
                               ncclComm_t* out, const ncclConfig_t* config = nullptr) {
  return {.identity = identity,
          .device = device,
          .member = member,
          .size = size,
          .rank = JoinAsRank(device, member, size),
          .out = out,
          .polls = Polls(config)};
}

CommunicatorSpec ChildOf(const Communicator& parent, ncclComm_t handle, uint64_t identity,
                         ncclComm_t* out, const ncclConfig_t* config) {
  return {.identity = identity,
          .device = parent.device,
          .member = parent.member,
          .rank = parent.rank,
          .out = out,
          .parent = handle,
          .polls = Polls(config, parent.polls)};
}

template <typename Hook, typename... Arguments>
ncclResult_t Create(const Hook& hook, const CommunicatorSpec& spec, Communicator* parent,
                    Arguments... arguments) {
  const uint64_t sequence = EmitInit(spec, hook.Stack());
  Communicator* child = ExpectCommunicator(spec);
  const ncclResult_t result =
      RefusesInit(spec, hook.Stack()) ? ncclUnhandledCudaError : hook.Call(arguments...);
  AfterCreation(child, parent, sequence, result);
  return hook.Noted(result, spec.device);
}

template <typename Hook, typename... Arguments>
ncclResult_t Init(const Hook& hook, const ncclUniqueId* id, int member, const ncclConfig_t* config,
                  ncclComm_t* out, int size, Arguments... arguments) {
  if (!Recording() || out == nullptr || id == nullptr || member < 0 || member >= size) {
    return hook.Checked(out, size, arguments...);
  }
  const int16_t device = CurrentDevice();
  return Create(hook,
                WithoutParent(IdentityOfInit(*id, size, device), device, member, size, out, config),
                nullptr, out, size, arguments...);
}

uint64_t EmitAbout(const Communicator& communicator, Kind kind, Flags flags, uint32_t stack) {
  return Emit({.object = communicator.identity,
               .stack = stack,
               .kind = kind,
               .flags = flags,
               .device = communicator.device});
}

// Whatever the job was waiting for, it has given up.
void EmitAbort(Communicator& communicator, Flags flags, uint32_t stack) {
  Finish(communicator.unfinished, ncclInProgress);
  communicator.injected_error = 0;
  EmitAbout(communicator, Kind::kAbort, flags, stack);
}

}  // namespace

RANKTAPE_HOOK ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return HOOKED(ncclGetUniqueId).Checked(id);
}

RANKTAPE_HOOK ncclResult_t ncclCommGetUniqueId(ncclComm_t handle, ncclUniqueId* id) {
  return HOOKED(ncclCommGetUniqueId).Checked(handle, id);
}

RANKTAPE_HOOK ncclResult_t ncclCommInitRank(ncclComm_t* out, int size, ncclUniqueId id,
                                            int member) {
  return Init(HOOKED(ncclCommInitRank), &id, member, nullptr, out, size, id, member);
}

RANKTAPE_HOOK ncclResult_t ncclCommInitRankConfig(ncclComm_t* out, int size, ncclUniqueId id,
                                                  int member, ncclConfig_t* config) {
  return Init(HOOKED(ncclCommInitRankConfig), &id, member, config, out, size, id, member, config);
}

RANKTAPE_HOOK ncclResult_t ncclCommInitRankScalable(ncclComm_t* out, int size, int member,
                                                    int count, ncclUniqueId* ids,
                                                    ncclConfig_t* config) {
  return Init(HOOKED(ncclCommInitRankScalable), count > 0 ? ids : nullptr, member, config, out,
              size, member, count, ids, config);
}

RANKTAPE_HOOK ncclResult_t ncclCommInitAll(ncclComm_t* out, int size, const int* devices) {
  const auto hook = HOOKED(ncclCommInitAll);
  if (!Recording() || out == nullptr || size < 1 || size > kMaxDevices) {
    return hook.Checked(out, size, devices);
  }
  const uint64_t identity = IdentityOfInitAll();
  uint64_t sequences[kMaxDevices];
  Communicator* made[kMaxDevices];
  bool is_refused = false;
  for (int i = 0; i < size; ++i) {
    const auto device = static_cast<int16_t>(devices != nullptr ? devices[i] : i);
    const CommunicatorSpec spec = WithoutParent(identity, device, i, size, out + i);
    sequences[i] = EmitInit(spec, hook.Stack());
    made[i] = ExpectCommunicator(spec);
    is_refused = is_refused || RefusesInit(spec, hook.Stack());
  }
  const ncclResult_t result = is_refused ? ncclUnhandledCudaError : hook.Call(out, size, devices);
  for (int i = 0; i < size; ++i) AfterCreation(made[i], nullptr, sequences[i], result);
  return hook.Noted(result, static_cast<int16_t>(devices != nullptr ? devices[0] : 0));
}

RANKTAPE_HOOK ncclResult_t ncclCommSplit(ncclComm_t handle, int color, int key, ncclComm_t* out,
                                         ncclConfig_t* config) {
  const auto real = REAL(ncclCommSplit);
  const Hooked hook(real, __func__, CALLER);
  Communicator* parent = Recording() && out != nullptr ? FindOrAdoptCommunicator(handle) : nullptr;
  if (parent == nullptr) return hook.Checked(handle, color, key, out, config);
  CommunicatorSpec spec = ChildOf(*parent, handle, IdentityOfSplit(*parent, color), out, config);
  spec.create_function = reinterpret_cast<void*>(real);
  const uint64_t sequence = EmitAbout(*parent, Kind::kSplit, 0, hook.Stack());
  Communicator* child = color != NCCL_SPLIT_NOCOLOR ? ExpectCommunicator(spec) : nullptr;
  const ncclResult_t result = child != nullptr && RefusesInit(spec, hook.Stack())
                                  ? ncclUnhandledCudaError
                                  : hook.Call(handle, color, key, out, config);
  AfterCreation(child, parent, sequence, result);
  return hook.Noted(result, spec.device);
}

RANKTAPE_HOOK ncclResult_t ncclCommShrink(ncclComm_t handle, int* list, int count, ncclComm_t* out,
                                          ncclConfig_t* config, int flags) {
  const auto hook = HOOKED(ncclCommShrink);
  const bool is_valid = out != nullptr && list != nullptr && count > 0;
  Communicator* parent = Recording() && is_valid ? FindOrAdoptCommunicator(handle) : nullptr;
  if (parent == nullptr || count >= parent->size ||
      std::count(list, list + count, parent->member) != 0) {
    return hook.Checked(handle, list, count, out, config, flags);
  }
  if ((flags & NCCL_SHRINK_ABORT) != 0) EmitAbort(*parent, kKeeps, hook.Stack());
  CommunicatorSpec spec =
      ChildOf(*parent, handle, IdentityOfShrink(*parent, {list, list + count}), out, config);
  spec.size = parent->size - count;
  spec.member -= std::count_if(list, list + count, [&](int m) { return m < parent->member; });
  return Create(hook, spec, parent, handle, list, count, out, config, flags);
}

RANKTAPE_HOOK ncclResult_t ncclCommGrow(ncclComm_t handle, int size, const ncclUniqueId* id,
                                        int member, ncclComm_t* out, ncclConfig_t* config) {
  const auto hook = HOOKED(ncclCommGrow);
  const bool records = Recording() && out != nullptr;
  Communicator* parent = records ? FindOrAdoptCommunicator(handle) : nullptr;
  CommunicatorSpec spec;
  if (parent != nullptr && size > parent->size) {
    spec = ChildOf(*parent, handle, IdentityOfGrow(*parent, size), out, config);
    spec.size = size;
    if (id != nullptr) TieIdentities(spec.identity, IdentityOfJoining(*id), spec.device);
  } else if (records && handle == nullptr && id != nullptr && member >= 0 && member < size) {
    spec = WithoutParent(IdentityOfJoining(*id), CurrentDevice(), member, size, out, config);
    spec.joined_by_growing = true;
  } else {
    return hook.Checked(handle, size, id, member, out, config);
  }
  return Create(hook, spec, parent, handle, size, id, member, out, config);
}

RANKTAPE_HOOK ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  const auto hook = HOOKED(ncclCommFinalize);
  Communicator* communicator = Recording() ? FindOrAdoptCommunicator(handle) : nullptr;
  if (communicator == nullptr) return hook.Call(handle);
  const uint64_t sequence = EmitAbout(*communicator, Kind::kDestroy, kKeeps, hook.Stack());
  const ncclResult_t result = hook.Call(handle);
  AfterCall(*communicator, sequence, result);
  return hook.Noted(result, communicator->device);
}

RANKTAPE_HOOK ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  const auto hook = HOOKED(ncclCommDestroy);
  Communicator* communicator = Recording() ? FindEvenIfCreating(handle) : nullptr;
  if (communicator == nullptr || !BeginRemoval(*communicator)) return hook.Call(handle);
  Finish(communicator->unfinished, ncclInProgress);
  const int16_t device = communicator->device;
  const uint64_t sequence = EmitAbout(*communicator, Kind::kDestroy, 0, hook.Stack());
  // It stays in the table meanwhile, since a watchdog may abort it.
  const ncclResult_t result = hook.Call(handle);
  EmitReturned(sequence, result);
  // NCCL refuses one that is still busy.
  EndRemoval(*communicator, result != ncclInvalidArgument);
  return hook.Noted(result, device);
}

RANKTAPE_HOOK ncclResult_t ncclCommAbort(ncclComm_t handle) {
  const auto hook = HOOKED(ncclCommAbort);
  if (Communicator* communicator = Recording() ? FindEvenIfCreating(handle) : nullptr) {
    EmitAbort(*communicator, 0, hook.Stack());
    if (BeginRemoval(*communicator)) EndRemoval(*communicator, true);
  }
  return hook.Call(handle);
}

RANKTAPE_HOOK ncclResult_t ncclCommRevoke(ncclComm_t handle, int flags) {
  const auto hook = HOOKED(ncclCommRevoke);
  if (Communicator* communicator = Recording() ? FindEvenIfCreating(handle) : nullptr) {
    EmitAbort(*communicator, kKeeps, hook.Stack());
  }
  return hook.Checked(handle, flags);
}

RANKTAPE_HOOK ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  const auto hook = HOOKED(ncclCommGetAsyncError);
  if (!Recording()) return hook.Call(handle, state);
  Communicator* communicator = FindCommunicator(handle);
  // A watchdog's answer says nothing of a call that another thread makes meanwhile.
  const uint64_t awaited = communicator != nullptr ? communicator->unfinished.load() : 0;
  const ncclResult_t result = hook.Call(handle, state);
  if (result == ncclSuccess && communicator != nullptr && communicator->injected_error != 0)
    *state = static_cast<ncclResult_t>(communicator->injected_error.load());
  if (result != ncclSuccess || *state == ncclInProgress) return result;
  Finish(awaited, *state);
  if (communicator == nullptr) {
    communicator = FindStoredLate(handle);
    if (communicator == nullptr) return result;
    Finish(communicator->unfinished, *state);
  }
  if (*state == ncclSuccess) {
    AdoptChildren(handle);
  } else if (!communicator->has_failed.exchange(true)) {
    hook.Noted(*state, communicator->device);
  }
  return result;
}

}  // namespace ranktape::preload
