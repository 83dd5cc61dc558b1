#include "simulator/nccl/profiler.h"

#include <dlfcn.h>
#include <strings.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "simulator/device/context.h"
#include "simulator/nccl/arithmetic.h"

namespace ranktape::sim {
namespace {

using profiler::Membership;

constexpr uint8_t kChannels = 2;
// By CallKind, and by ncclDataType_t.
constexpr const char* kFunctionNames[] = {"AllReduce",     "Reduce",   "Broadcast", "AllGather",
                                          "ReduceScatter", "AlltoAll", "Gather",    "Scatter",
                                          "Send",          "Recv"};
constexpr const char* kTypeNames[] = {"ncclInt8",     "Unknown",        "ncclInt32",
                                      "ncclUint32",   "ncclInt64",      "ncclUint64",
                                      "ncclFloat16",  "ncclFloat32",    "ncclFloat64",
                                      "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};

int event_mask = 0;  // The plugin sets it, for all communicators.

bool IsWanted(int type) {
  return profiler::Receives(__atomic_load_n(&event_mask, __ATOMIC_RELAXED), type);
}

uint64_t GpuTime() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

// NCCL makes an all-to-all, a gather and a scatter of sends and receives.
bool IsMadeOfMessages(const Call& call) {
  return call.point_to_point() || call.kind == CallKind::kAllToAll ||
         call.kind == CallKind::kGather || call.kind == CallKind::kScatter;
}

std::vector<Call> MessagesOf(const Call& call, const Membership& own) {
  if (call.point_to_point()) return {call};
  const CallShape shape = ShapeOf(call.kind);
  const auto sends = [&](int from, int to) {
    return (!shape.only_root_reads || from == call.peer) &&
           (!shape.only_root_writes || to == call.peer);
  };
  std::vector<Call> messages;
  for (int peer = 0; peer < own.ranks; ++peer) {
    for (const CallKind kind : {CallKind::kSend, CallKind::kRecv}) {
      if (kind == CallKind::kSend ? !sends(own.rank, peer) : !sends(peer, own.rank)) continue;
      Call& message = messages.emplace_back(call);
      message.kind = kind;
      message.peer = peer;
    }
  }
  return messages;
}

template <int kVersion>
class ProfilerOfVersion final : public Profiler {
 public:
  using Event = profiler::Event<kVersion>;

  static std::unique_ptr<Profiler> Attach(const void* table, const Membership& membership) {
    const auto& plugin = *static_cast<const profiler::Plugin<kVersion>*>(table);
    void* context = nullptr;
    if (CallInit(plugin, &context, &event_mask, membership) != 0) return nullptr;
    return std::make_unique<ProfilerOfVersion>(plugin, context, membership);
  }

  ProfilerOfVersion(const profiler::Plugin<kVersion>& plugin, void* context, const Membership& own)
      : plugin_(plugin), context_(context), own_(own) {}
  ~ProfilerOfVersion() override {
    if (context_ != nullptr) plugin_.finalize(context_);
  }

  void* NoteCall(const Call& call, void* stream, bool is_captured, void*& group) const override {
    if (kVersion < 5 || IsLocal(call)) return nullptr;
    if (group == nullptr) group = Start(Blank(profiler::kGroupApi, nullptr));
    Event event = Blank(IsMadeOfMessages(call) ? profiler::kP2pApi : profiler::kCollApi, group);
    if (IsMadeOfMessages(call)) {
      event.message_api = {NameOf(call), call.count, kTypeNames[call.type], stream, is_captured};
    } else {
      event.collective_api = {NameOf(call), call.count, kTypeNames[call.type],
                              call.peer,    stream,     is_captured};
    }
    void* handle = Start(event);
    Stop(handle);
    return handle;
  }

  std::vector<void*> NoteLaunch(const std::vector<const Call*>& calls) const override {
    void* group = Start(Blank(profiler::kGroup, nullptr));
    std::vector<void*> launched;
    for (const Call* call : calls) {
      if (IsLocal(*call)) continue;
      if (!IsMadeOfMessages(*call)) {
        launched.push_back(StartCollective(*call, group));
        continue;
      }
      for (const Call& message : MessagesOf(*call, own_))
        launched.push_back(StartMessage(message, group));
    }
    for (void* handle : launched) Stop(handle);
    Stop(group);
    return launched;
  }

  std::vector<void*> StartKernels(const std::vector<void*>& launched) const override {
    std::vector<void*> kernels;
    for (void* call : launched) {
      for (uint8_t channel = 0; channel < kChannels; ++channel) {
        Event event = Blank(profiler::kKernelCh, call);
        event.kernel = {channel, GpuTime()};
        kernels.push_back(Start(event));
      }
    }
    return kernels;
  }

  void StopKernels(const std::vector<void*>& kernels) const override {
    for (void* handle : kernels) {
      uint64_t time = GpuTime();
      if (kVersion >= 4 && handle != nullptr)
        plugin_.record_state(handle, profiler::kKernelChStop, &time);
      Stop(handle);
    }
  }

  void Stop(void* event) const override {
    if (event != nullptr) plugin_.stop(event);
  }

 private:
  static const char* NameOf(const Call& call) {
    return kFunctionNames[static_cast<int>(call.kind)];
  }
  // With one rank, a collective is a copy, and has no events.
  bool IsLocal(const Call& call) const { return own_.ranks == 1 && !call.point_to_point(); }

  Event Blank(int type, void* parent) const {
    Event event;
    std::memset(&event, 0, sizeof event);
    event.type = type;
    event.parent = parent;
    event.rank = own_.rank;
    return event;
  }

  void* Start(Event event) const {
    void* handle = nullptr;
    if (IsWanted(static_cast<int>(event.type))) plugin_.start(context_, &handle, &event);
    return handle;
  }

  void* StartCollective(const Call& call, void* group) const {
    Event event = Blank(profiler::kColl, kVersion >= 5 ? call.profiled : group);
    // NCCL moves these as bytes.
    const bool is_typed = ShapeOf(call.kind).reduces;
    static_cast<profiler::Collective&>(event.collective) = {
        .number = numbers_[static_cast<int>(call.kind)]++,
        .function = NameOf(call),
        .input = call.input,
        .output = call.output,
        .count = is_typed ? call.count : call.piece_bytes(),
        .root = call.peer,
        .dtype = kTypeNames[is_typed ? call.type : 0],
        .channels = kChannels,
        .warps = 1,
        .algorithm = "RING",
        .protocol = "SIMPLE",
        .group = group};
    if constexpr (kVersion == 3) event.collective.hash = own_.hash;
    return Start(event);
  }

  void* StartMessage(const Call& call, void* group) const {
    Event event = Blank(profiler::kP2p, kVersion >= 5 ? call.profiled : group);
    static_cast<profiler::Message&>(event.message) = {
        .function = NameOf(call),
        .buffer = call.kind == CallKind::kSend ? const_cast<std::byte*>(call.input) : call.output,
        .dtype = kTypeNames[call.type],
        .count = call.count,
        .peer = call.peer,
        .channels = kChannels,
        .group = group};
    if constexpr (kVersion == 3) event.message.hash = own_.hash;
    return Start(event);
  }

  const profiler::Plugin<kVersion>& plugin_;
  void* const context_;
  const Membership own_;
  mutable std::atomic<uint64_t> numbers_[std::size(kFunctionNames)]{};
};

void DropLog(int, unsigned long, const char*, int, const char*, ...) {}

struct LoadedPlugin {
  const void* table = nullptr;
  std::unique_ptr<Profiler> (*attach)(const void*, const Membership&) = nullptr;
};

LoadedPlugin LoadPlugin() {
  const char* given = std::getenv("NCCL_PROFILER_PLUGIN");
  const std::string name = given != nullptr && *given != '\0' ? given : "libnccl-profiler.so";
  if (strcasecmp(name.c_str(), "none") == 0) return {};
  void* library = dlopen(name.c_str(), RTLD_NOW);
  if (library == nullptr && name.find('/') == std::string::npos)
    library = dlopen(("libnccl-profiler-" + name + ".so").c_str(), RTLD_NOW);
  if (library == nullptr) {
    dlerror();
    return {};
  }
  if (const void* table = dlsym(library, "ncclProfiler_v6"))
    return {table, ProfilerOfVersion<6>::Attach};
  if (const void* table = dlsym(library, "ncclProfiler_v5"))
    return {table, ProfilerOfVersion<5>::Attach};
  if (const void* table = dlsym(library, "ncclProfiler_v4"))
    return {table, ProfilerOfVersion<4>::Attach};
  if (const void* table = dlsym(library, "ncclProfiler_v3"))
    return {table, ProfilerOfVersion<3>::Attach};
  dlerror();
  return {};
}

}  // namespace

std::unique_ptr<Profiler> Profiler::Attach(int device, const Membership& membership) {
  static const LoadedPlugin plugin = LoadPlugin();
  if (plugin.table == nullptr) return nullptr;
  Membership with_log = membership;
  with_log.log = DropLog;
  // NCCL has selected the communicator's device when it calls the plugin.
  const int before = std::exchange(ThisThread().device, device);
  std::unique_ptr<Profiler> attached = plugin.attach(plugin.table, with_log);
  ThisThread().device = before;
  return attached;
}

}  // namespace ranktape::sim
