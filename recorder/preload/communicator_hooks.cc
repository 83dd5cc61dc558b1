// The hooks that create and end communicators.

#include <unistd.h>

#include <cstdlib>

#include "recorder/preload/annotations.h"
#include "recorder/preload/communicators.h"
#include "recorder/preload/device_calls.h"
#include "recorder/preload/ranks.h"

namespace ranktape::preload {
namespace {

constexpr size_t kMaxCommunicators = 4096;
// In one batch. Every thread of the job pays for this on its stack.
constexpr int kMaxCreating = 32;

// A communicator whose handle NCCL has not given out yet.
struct Creating {
  ncclComm_t* out;
  uint64_t identity;
  int16_t device;
  bool is_split;  // Its size and rank are known only once it exists.
};

struct Batch {
  int depth;
  int count;
  Creating creating[kMaxCreating];
};

Communicator table[kMaxCommunicators];
std::atomic<size_t> table_size{0};
constinit thread_local Batch batch __attribute__((tls_model("initial-exec"))){};

uint64_t Mix(uint64_t a, uint64_t b) {
  const uint64_t both[] = {a, b};
  return Hash(both, sizeof both);
}

Communicator* Register(ncclComm_t handle, uint64_t identity, int16_t device) {
  // The table's own address marks a slot that is being filled.
  const auto filling = reinterpret_cast<ncclComm_t>(table);
  for (size_t i = 0; i < kMaxCommunicators; ++i) {
    Communicator& slot = table[i];
    if (ncclComm_t empty = nullptr; !slot.handle.compare_exchange_strong(empty, filling)) continue;
    slot.identity = identity;
    slot.device = device;
    slot.calls = slot.splits = 0;
    slot.is_named = slot.has_failed = false;
    slot.handle = handle;
    for (size_t size = table_size; size <= i && !table_size.compare_exchange_weak(size, i + 1);) {
    }
    return &slot;
  }
  return nullptr;
}

uint64_t EmitInit(uint64_t identity, int member, int size, int16_t device, uint32_t stack) {
  thread.makes_calls = true;
  const uint64_t sequence = Emit({.object = identity,
                                  .amount = static_cast<uint64_t>(size),
                                  .stack = stack,
                                  .peer = member,
                                  .number = static_cast<uint32_t>(JoinAsRank(device, member, size)),
                                  .kind = Kind::kInit,
                                  .device = device});
  const uint32_t name = annotations.next_group != 0 ? annotations.next_group : annotations.group;
  if (name != 0)
    Emit({.object = identity, .text = name, .kind = Kind::kGroupName, .device = device});
  annotations.next_group = 0;
  return sequence;
}

Communicator* Adopt(const Creating& created, ncclComm_t handle) {
  if (created.is_split) {
    int member = 0;
    int size = 0;
    if (Muted(REAL(ncclCommUserRank), handle, &member) != ncclSuccess ||
        Muted(REAL(ncclCommCount), handle, &size) != ncclSuccess) {
      return nullptr;
    }
    EmitReturned(EmitInit(created.identity, member, size, created.device, WholeStack()), 0);
  }
  return Register(handle, created.identity, created.device);
}

ncclResult_t Expect(ncclResult_t result, const Creating& creating) {
  if (result != ncclSuccess && result != ncclInProgress) return result;
  if (batch.count < kMaxCreating) batch.creating[batch.count++] = creating;
  if (!InBatch()) AdoptCreated();
  return result;
}

// With NCCL_COMM_ID set, every id is the same. The ranks of a communicator agree on how many they
// have made from it.
uint64_t IdentityOf(const ncclUniqueId& id, int16_t device) {
  static std::atomic<uint32_t> made[kMaxDevices];
  const uint64_t hash = Hash(&id, sizeof id);
  return std::getenv("NCCL_COMM_ID") != nullptr ? Mix(hash, made[device & (kMaxDevices - 1)]++)
                                                : hash;
}

template <typename Hook, typename... Arguments>
ncclResult_t Init(const Hook& hook, const ncclUniqueId* id, int member, ncclComm_t* out, int size,
                  Arguments... arguments) {
  if (!Recording() || out == nullptr || id == nullptr || member < 0 || member >= size) {
    return hook.Checked(out, size, arguments...);
  }
  const int16_t device = CurrentDevice();
  const uint64_t identity = IdentityOf(*id, device);
  const uint64_t sequence = EmitInit(identity, member, size, device, hook.Stack());
  const ncclResult_t result = hook.Checked(out, size, arguments...);
  EmitReturned(sequence, result);
  return Expect(result, {out, identity, device, false});
}

template <typename Hook>
ncclResult_t End(const Hook& hook, ncclComm_t handle, Kind kind, Flags flags) {
  Communicator* communicator = Recording() ? FindCommunicator(handle) : nullptr;
  if (communicator == nullptr) return hook.Call(handle);
  const Record record{.object = communicator->identity,
                      .stack = hook.Stack(),
                      .kind = kind,
                      .flags = flags,
                      .device = communicator->device};
  if (flags != kKeeps) communicator->handle = nullptr;
  if (kind == Kind::kDestroy) return hook.Opening(record, handle);
  Emit(record);
  return hook.Call(handle);
}

// A non-blocking split writes its handle at some later time. The first unknown handle that the job
// then uses is taken to be that one.
Creating late_split;
std::atomic<bool> has_late_split{false};

}  // namespace

Communicator* FindCommunicator(ncclComm_t handle) {
  if (handle == nullptr) return nullptr;
  for (size_t i = 0, size = table_size; i < size; ++i) {
    if (table[i].handle.load(std::memory_order_acquire) == handle) return &table[i];
  }
  return nullptr;
}

Communicator* FindOrAdoptCommunicator(ncclComm_t handle) {
  Communicator* communicator = FindCommunicator(handle);
  if (communicator != nullptr || handle == nullptr) return communicator;
  if (has_late_split.exchange(false)) return Adopt(late_split, handle);
  static std::atomic<bool> has_said{false};
  if (!has_said.exchange(true)) {
    Emit({.text = TextId("calls on a communicator of unknown origin are not on the tape"),
          .kind = Kind::kNotice,
          .flags = kGap});
  }
  return nullptr;
}

void NameCommunicator(Communicator& communicator, uint32_t name) {
  if (name == 0 || communicator.is_named.exchange(true)) return;
  Emit({.object = communicator.identity,
        .text = name,
        .kind = Kind::kGroupName,
        .device = communicator.device});
}

void BeginBatch() { ++batch.depth; }
bool EndBatch() { return batch.depth > 0 && --batch.depth == 0; }
bool InBatch() { return batch.depth > 0; }

void AdoptCreated() {
  for (int i = 0; i < batch.count; ++i) {
    const Creating& creating = batch.creating[i];
    if (*creating.out != nullptr) {
      Adopt(creating, *creating.out);
    } else if (creating.is_split) {
      late_split = creating;
      has_late_split = true;
    }
  }
  batch.count = 0;
}

RANKTAPE_HOOK ncclResult_t ncclCommInitRank(ncclComm_t* out, int size, ncclUniqueId id,
                                            int member) {
  return Init(HOOKED(ncclCommInitRank), &id, member, out, size, id, member);
}

RANKTAPE_HOOK ncclResult_t ncclCommInitRankConfig(ncclComm_t* out, int size, ncclUniqueId id,
                                                  int member, ncclConfig_t* config) {
  return Init(HOOKED(ncclCommInitRankConfig), &id, member, out, size, id, member, config);
}

RANKTAPE_HOOK ncclResult_t ncclCommInitRankScalable(ncclComm_t* out, int size, int member,
                                                    int count, ncclUniqueId* ids,
                                                    ncclConfig_t* config) {
  return Init(HOOKED(ncclCommInitRankScalable), count > 0 ? ids : nullptr, member, out, size,
              member, count, ids, config);
}

RANKTAPE_HOOK ncclResult_t ncclCommInitAll(ncclComm_t* out, int size, const int* devices) {
  const auto hook = HOOKED(ncclCommInitAll);
  if (!Recording() || out == nullptr || size < 1 || size > kMaxDevices)
    return hook.Checked(out, size, devices);
  const uint64_t identity = Mix(getpid(), Now());
  const auto device = [&](int i) {
    return static_cast<int16_t>(devices != nullptr ? devices[i] : i);
  };
  uint64_t sequences[kMaxDevices];
  for (int i = 0; i < size; ++i)
    sequences[i] = EmitInit(identity, i, size, device(i), hook.Stack());
  const ncclResult_t result = hook.Checked(out, size, devices);
  for (int i = 0; i < size; ++i) {
    EmitReturned(sequences[i], result);
    Expect(result, {out + i, identity, device(i), false});
  }
  return result;
}

RANKTAPE_HOOK ncclResult_t ncclCommSplit(ncclComm_t handle, int color, int key, ncclComm_t* out,
                                         ncclConfig_t* config) {
  const auto hook = HOOKED(ncclCommSplit);
  Communicator* parent = Recording() && out != nullptr ? FindOrAdoptCommunicator(handle) : nullptr;
  if (parent == nullptr) return hook.Checked(handle, color, key, out, config);
  const uint64_t identity = Mix(Mix(parent->identity, parent->splits++), color);
  const ncclResult_t result = hook.Opening({.object = parent->identity,
                                            .stack = hook.Stack(),
                                            .kind = Kind::kSplit,
                                            .device = parent->device},
                                           handle, color, key, out, config);
  return color == NCCL_SPLIT_NOCOLOR ? result
                                     : Expect(result, {out, identity, parent->device, true});
}

RANKTAPE_HOOK ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  return End(HOOKED(ncclCommFinalize), handle, Kind::kDestroy, kKeeps);
}
RANKTAPE_HOOK ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return End(HOOKED(ncclCommDestroy), handle, Kind::kDestroy, 0);
}
RANKTAPE_HOOK ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return End(HOOKED(ncclCommAbort), handle, Kind::kAbort, 0);
}

RANKTAPE_HOOK ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  const ncclResult_t result = HOOKED(ncclCommGetAsyncError).Call(handle, state);
  if (result != ncclSuccess || *state == ncclSuccess || *state == ncclInProgress || !Recording())
    return result;
  Communicator* communicator = FindCommunicator(handle);
  if (communicator != nullptr && !communicator->has_failed.exchange(true)) {
    NoteResult(__func__, *state, CALLER, communicator->device);
  }
  return result;
}

}  // namespace ranktape::preload
