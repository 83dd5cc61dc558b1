// The binary interface between NCCL and a profiler plugin, in its versions 3 to 6 (NCCL 2.26 and
// later). NCCL installs no header for it. The recorder implements the plugin's side, and the
// simulator NCCL's.
//
// NCCL looks up a table of functions named ncclProfiler_vN, and calls `init` for each communicator.
// Each event then starts and stops, and names the event that it belongs to as its parent:
//
//   GroupApi > CollApi > Coll > KernelCh      from version 5
//   Group > Coll > KernelCh                   before
//
// Sends and receives have P2pApi and P2p in place of CollApi and Coll. Only KernelCh is about the
// GPU: it lasts while one of NCCL's channels works on the call. Its parent has stopped long before.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace ranktape::profiler {

// The types of event. A plugin asks for them with a mask.
inline constexpr int kGroup = 1 << 0;
inline constexpr int kColl = 1 << 1;
inline constexpr int kP2p = 1 << 2;
inline constexpr int kProxyOp = 1 << 3;
inline constexpr int kProxyStep = 1 << 4;
inline constexpr int kKernelCh = 1 << 6;
inline constexpr int kNetPlugin = 1 << 7;
inline constexpr int kGroupApi = 1 << 8;
inline constexpr int kCollApi = 1 << 9;
inline constexpr int kP2pApi = 1 << 10;
inline constexpr int kKernelLaunch = 1 << 11;
inline constexpr int kCopyEngine = 7 << 12;  // Three types.

// The state that a KernelCh event gets just before it stops, from version 4.
inline constexpr int kKernelChStop = 22;

// Whether a plugin with that mask gets events of this type. It also gets the ancestors of those
// that it asks for.
constexpr bool Receives(int mask, int type) {
  constexpr int kBelowCalls = kProxyOp | kProxyStep | kKernelCh | kNetPlugin;
  constexpr int kBelowGroups = kColl | kP2p | kBelowCalls;
  switch (type) {
    case kColl:
    case kP2p:
      return (mask & (type | kBelowCalls)) != 0;
    case kCollApi:
      return (mask & (type | kColl | kBelowCalls | kCopyEngine)) != 0;
    case kP2pApi:
      return (mask & (type | kP2p | kBelowCalls)) != 0;
    case kGroup:
      return (mask & (type | kBelowGroups)) != 0;
    case kGroupApi:
      return (mask & (type | kCollApi | kP2pApi | kKernelLaunch | kGroup | kBelowGroups |
                      kCopyEngine)) != 0;
    default:
      return (mask & type) != 0;
  }
}

// The descriptions of events. `function` is a name such as "AllReduce", and `dtype` one such as
// "ncclFloat32".
struct Collective {
  uint64_t number;  // Counted for each function.
  const char* function;
  const void* input;
  void* output;
  size_t count;
  int root;
  const char* dtype;
  uint8_t channels;
  uint8_t warps;
  const char* algorithm;
  const char* protocol;
  void* group;  // From version 5.
};
struct Message {
  const char* function;
  void* buffer;
  const char* dtype;
  size_t count;
  int peer;
  uint8_t channels;  // From version 4.
  void* group;       // From version 5.
};
struct CollectiveApi {
  const char* function;
  size_t count;
  const char* dtype;
  int root;
  void* stream;
  bool is_captured;
};
struct MessageApi {
  const char* function;
  size_t count;
  const char* dtype;
  void* stream;
  bool is_captured;
};
struct KernelChannel {
  uint8_t channel;
  uint64_t gpu_time;  // From version 4.
};

// Version 3 names the communicator in each call's description, and later ones in `init`.
struct CommunicatorName {
  const char* name;
  uint64_t hash;
};
template <typename Call>
struct Named : CommunicatorName, Call {};

// What NCCL passes may end after the fields that its version has.
template <int kVersion>
struct Event {
  std::conditional_t<(kVersion >= 5), uint64_t, uint8_t> type;
  void* parent;
  int rank;
  union {
    std::conditional_t<kVersion == 3, Named<Collective>, Collective> collective;
    std::conditional_t<kVersion == 3, Named<Message>, Message> message;
    CollectiveApi collective_api;
    MessageApi message_api;
    KernelChannel kernel;
    int proxy_pid;  // The process that a ProxyOp event's context and parent belong to.
  };
};

using Logger = void (*)(int level, unsigned long flags, const char* file, int line,
                        const char* format, ...);
using InitV3 = int (*)(void** context, int* mask);
using InitV4 = int (*)(void** context, int* mask, const char* name, uint64_t hash, int nodes,
                       int ranks, int rank, Logger log);
using InitV5 = int (*)(void** context, uint64_t hash, int* mask, const char* name, int nodes,
                       int ranks, int rank, Logger log);

// Each function returns an ncclResult_t.
template <int kVersion>
struct Plugin {
  const char* name;
  std::conditional_t<kVersion == 3, InitV3, std::conditional_t<kVersion == 4, InitV4, InitV5>> init;
  int (*start)(void* context, void** handle, Event<kVersion>* event);
  int (*stop)(void* handle);
  int (*record_state)(void* handle, int state, void* arguments);
  int (*finalize)(void* context);
};

// The arguments of `init`, in any version. Version 3 has none of them.
struct Membership {
  const char* name = nullptr;
  uint64_t hash = 0;
  int nodes = 0;
  int ranks = 0;
  int rank = 0;
  Logger log = nullptr;
};

template <int kVersion>
int CallInit(const Plugin<kVersion>& plugin, void** context, int* mask, const Membership& of) {
  if constexpr (kVersion == 3) {
    return plugin.init(context, mask);
  } else if constexpr (kVersion == 4) {
    return plugin.init(context, mask, of.name, of.hash, of.nodes, of.ranks, of.rank, of.log);
  } else {
    return plugin.init(context, of.hash, mask, of.name, of.nodes, of.ranks, of.rank, of.log);
  }
}

}  // namespace ranktape::profiler
