#include "recorder/preload/profiler/plugin.h"

#include <dlfcn.h>
#include <strings.h>

#include <cstdlib>
#include <utility>

#include "base/nccl_profiler.h"
#include "recorder/preload/cuda/device_calls.h"
#include "recorder/preload/loader/libraries.h"
#include "recorder/preload/profiler/device_events.h"
#include "recorder/preload/profiler/handles.h"
#include "recorder/preload/profiler/unhooked_calls.h"

namespace ranktape::preload {
namespace {

using profiler::Event;
using profiler::Plugin;

constexpr int kOwnMask = profiler::kColl | profiler::kP2p | profiler::kKernelCh;

// One communicator.
struct ProfiledGroup {
  void* theirs;  // The context of the job's own plugin.
  bool is_chained;
  bool is_unhooked;
  int16_t device;
  UnhookedCommunicator unhooked;
};

struct ProfiledEvent {
  void* theirs;  // The handle of the job's own plugin, or null.
  int type;
  bool is_unhooked;
  CallRange calls;
  const void* stream;
  void* parent;
  std::atomic<int> channels;  // Of a call: how many are working on it.
};

constinit HandlePool<ProfiledGroup, 1 << 12> profiled_groups;
// A GPU's full queue of calls, with an event for each of NCCL's channels.
constinit HandlePool<ProfiledEvent, 1 << 16> profiled_events;

// What the job's own plugin calls an event that NCCL knows by this handle.
void* TheirHandle(void* handle) {
  if (!decltype(profiled_events)::IsOurs(handle)) return handle;
  const ProfiledEvent* event = profiled_events.Find(handle);
  return event != nullptr ? event->theirs : nullptr;
}

// A call runs on the GPU from its first channel's start to its last channel's stop.
void CountChannel(ProfiledEvent& channel, int change) {
  ProfiledEvent* call = profiled_events.Find(channel.parent);
  const int before = call != nullptr ? call->channels.fetch_add(change) : change < 0 ? 1 : 0;
  if (before == 0 || before + change == 0)
    EmitDeviceEvent(change > 0 ? DeviceEvent::kStarted : DeviceEvent::kEnded, channel.calls);
}

template <int kVersion>
class Profiler {
 public:
  static void* Install(const void* theirs, bool is_unhooked) {
    chained = static_cast<const Plugin<kVersion>*>(theirs);
    // Version 3 does not say how large a communicator is.
    records_calls = is_unhooked && kVersion > 3;
    static constinit Plugin<kVersion> table{nullptr, Init, Start, Stop, RecordState, Finalize};
    table.name = chained != nullptr ? chained->name : "ranktape";
    return &table;
  }

 private:
  static int Init(void** context, int* mask) { return Attach(context, mask, {}); }
  static int Init(void** context, int* mask, const char* name, uint64_t hash, int nodes, int ranks,
                  int rank, profiler::Logger log) {
    return Attach(context, mask, {name, hash, nodes, ranks, rank, log});
  }
  static int Init(void** context, uint64_t hash, int* mask, const char* name, int nodes, int ranks,
                  int rank, profiler::Logger log) {
    return Attach(context, mask, {name, hash, nodes, ranks, rank, log});
  }

  static int Attach(void** context, int* mask, const profiler::Membership& membership) {
    void* theirs = nullptr;
    const bool is_chained =
        chained != nullptr && CallInit(*chained, &theirs, &their_mask, membership) == 0;
    nccl_mask = mask;
    UpdateMask();
    *context = profiled_groups.Take();
    ProfiledGroup* group = profiled_groups.Find(*context);
    if (group == nullptr) {
      *context = theirs;
      return 0;
    }
    const KeepErrno keep;
    group->theirs = theirs;
    group->is_chained = is_chained;
    group->is_unhooked = records_calls && session != nullptr;
    group->device = CurrentDevice();
    EmitDeviceEvent(DeviceEvent::kAttached, {.device = group->device});
    if (group->is_unhooked) group->unhooked.Join(membership, group->device, kVersion);
    return 0;
  }

  // A plugin keeps the address of its mask, and may change it at any time.
  static void UpdateMask() {
    const int wanted = __atomic_load_n(&their_mask, __ATOMIC_RELAXED) | kOwnMask;
    if (__atomic_load_n(nccl_mask, __ATOMIC_RELAXED) != wanted)
      __atomic_store_n(nccl_mask, wanted, __ATOMIC_RELAXED);
  }

  static int Start(void* context, void** handle, Event<kVersion>* event) {
    ProfiledGroup* group = profiled_groups.Find(context);
    const auto type = static_cast<int>(event->type);
    const bool is_shared = profiler::Receives(kOwnMask, type);
    const bool is_for_them = chained != nullptr && (group == nullptr || group->is_chained) &&
                             (!is_shared || profiler::Receives(their_mask, type));
    *handle = nullptr;
    if (is_for_them) StartTheirs(group != nullptr ? group->theirs : context, handle, *event);
    if (chained != nullptr) UpdateMask();
    if (group == nullptr || !is_shared || type == profiler::kGroupApi || IsCaptured(*group, *event))
      return 0;
    void* ours = profiled_events.Take();
    if (ProfiledEvent* own = profiled_events.Find(ours)) {
      own->theirs = std::exchange(*handle, ours);
      Begin(*group, *event, *own);
    }
    return 0;
  }

  static void StartTheirs(void* context, void** handle, Event<kVersion>& event) {
    void** group = kVersion < 5                    ? nullptr
                   : event.type == profiler::kColl ? &event.collective.group
                   : event.type == profiler::kP2p  ? &event.message.group
                                                   : nullptr;
    if (group != nullptr) *group = TheirHandle(*group);
    void* const parent = std::exchange(event.parent, TheirHandle(event.parent));
    chained->start(context, handle, &event);
    event.parent = parent;
  }

  // Such an event is the parent of the calls of every later launch, so it must not go stale.
  static bool IsCaptured(const ProfiledGroup& group, const Event<kVersion>& event) {
    const auto type = static_cast<int>(event.type);
    const bool is_captured = (type == profiler::kCollApi && event.collective_api.is_captured) ||
                             (type == profiler::kP2pApi && event.message_api.is_captured);
    if (is_captured && group.is_unhooked) NoteUnhookedCapture();
    return is_captured;
  }

  static void Begin(ProfiledGroup& group, const Event<kVersion>& event, ProfiledEvent& own) {
    const KeepErrno keep;
    const ProfiledEvent* parent = profiled_events.Find(event.parent);
    own.type = static_cast<int>(event.type);
    own.is_unhooked = group.is_unhooked;
    own.parent = event.parent;
    own.channels = 0;
    own.calls = parent != nullptr ? parent->calls : CallRange{};
    own.stream = own.type == profiler::kP2pApi ? event.message_api.stream : nullptr;
    if (group.is_unhooked) {
      RecordUnhooked(group.unhooked, event, parent, own);
    } else if (own.type == profiler::kCollApi || own.type == profiler::kP2pApi) {
      own.calls = CallBeingIssued();
    } else if (own.type == profiler::kGroup && kVersion < 5) {
      own.calls = BatchBeingLaunched();
    }
    if (own.calls.communicator == 0) own.calls = {.device = group.device};
    if (own.type == profiler::kKernelCh) CountChannel(own, 1);
    if ((own.type == profiler::kColl || own.type == profiler::kP2p) && own.calls.communicator != 0)
      EmitDeviceEvent(DeviceEvent::kQueued, own.calls);
  }

  // From version 5, a collective is best known when the job makes it. A message's peer is known
  // only when NCCL launches it.
  static void RecordUnhooked(UnhookedCommunicator& communicator, const Event<kVersion>& event,
                             const ProfiledEvent* parent, ProfiledEvent& own) {
    if (own.type == profiler::kGroup) {
      BeginUnhookedBatch();
    } else if (own.type == profiler::kCollApi) {
      const profiler::CollectiveApi& call = event.collective_api;
      own.calls =
          communicator.RecordCall({call.function, call.dtype, call.count, call.root, call.stream});
    } else if (own.type == profiler::kColl && kVersion < 5) {
      const profiler::Collective& call = event.collective;
      own.calls = communicator.RecordCall(
          {call.function, call.dtype, call.count, call.root, communicator.UnknownStream()});
    } else if (own.type == profiler::kP2p && parent != nullptr) {
      const profiler::Message& call = event.message;
      own.calls =
          communicator.RecordCall({call.function, call.dtype, call.count, call.peer,
                                   kVersion < 5 ? communicator.UnknownStream() : parent->stream});
    }
  }

  static int Stop(void* handle) {
    if (void* theirs = TheirHandle(handle); theirs != nullptr && chained != nullptr)
      chained->stop(theirs);
    ProfiledEvent* event = profiled_events.Find(handle);
    if (event == nullptr) return 0;
    const KeepErrno keep;
    if (event->type == profiler::kKernelCh) CountChannel(*event, -1);
    if (event->type == profiler::kGroup && event->is_unhooked) EndUnhookedBatch();
    profiled_events.Release(handle);
    return 0;
  }

  static int RecordState(void* handle, int state, void* arguments) {
    void* theirs = TheirHandle(handle);
    return theirs != nullptr && chained != nullptr ? chained->record_state(theirs, state, arguments)
                                                   : 0;
  }

  static int Finalize(void* context) {
    const ProfiledGroup* group = profiled_groups.Find(context);
    void* theirs = group == nullptr ? context : group->is_chained ? group->theirs : nullptr;
    if (theirs != nullptr && chained != nullptr) chained->finalize(theirs);
    profiled_groups.Release(context);
    return 0;
  }

  static constinit inline const Plugin<kVersion>* chained = nullptr;
  static constinit inline int their_mask = 0;
  static constinit inline int* nccl_mask = nullptr;
  static constinit inline bool records_calls = false;
};

// NCCL falls back on a library of this name, and then on the network plugin.
bool HasDefaultProfiler() {
  if (void* library = REAL(dlopen)("libnccl-profiler.so", RTLD_LAZY)) {
    REAL(dlclose)(library);
    return true;
  }
  REAL(dlerror)();
  return static_cast<bool>(FindModule([](const Module& module) {
    if (After(module.Name(), "libnccl-net") == nullptr) return false;
    char name[] = "ncclProfiler_v1";
    for (char& digit = name[sizeof name - 2]; digit <= '9'; ++digit) {
      if (module.Find(name) != nullptr) return true;
    }
    return false;
  }));
}

}  // namespace

char* ProfilerToLoad(char* value) {
  const KeepErrno keep;
  const bool is_unset = value == nullptr || *value == '\0';
  if (is_unset ? HasDefaultProfiler() : strcasecmp(value, "none") != 0) return value;
  return const_cast<char*>(OwnModule().path());
}

void* ProfilerTable(void* library, const char* name, void* found, void* caller) {
  if (found == nullptr) {
    link_map* map = nullptr;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0 || Module(*map) != OwnModule()) return nullptr;
  }
  const bool is_unhooked = !IsHookedNccl(ModuleAt(caller));
  switch (std::strtol(After(name, "ncclProfiler_v"), nullptr, 10)) {
    case 3:
      return Profiler<3>::Install(found, is_unhooked);
    case 4:
      return Profiler<4>::Install(found, is_unhooked);
    case 5:
      return Profiler<5>::Install(found, is_unhooked);
    case 6:
      return Profiler<6>::Install(found, is_unhooked);
    default:
      if (found != nullptr) {
        Emit({.text = TextId("there are no device events: the job's own profiler plugin has a "
                             "version that ranktape cannot stand in front of"),
              .kind = Kind::kNotice});
      }
      return found;
  }
}

}  // namespace ranktape::preload
