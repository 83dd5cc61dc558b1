// The blocking rules that depend on how the ranks are connected, with a preset for each transport.
//
// For example, a send of 4 MiB finishes without its receiver over NVLink, and waits for it over
// InfiniBand. A tape from real GPUs does not say which of the two the job used. So each rule waits
// always, maybe or never, and only "always" can prove a hang. docs/transports.md gives the source
// of each value.
//
// The blocking model and the simulator both take their numbers from this table, and each has its
// own code for them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace ranktape {

// A place where a call may wait for other ranks.
enum class Rule : uint8_t {
  kSends,     // A send waits until its receive has started.
  kRoots,     // A broadcast, reduce, gather or scatter waits for members that send it nothing.
  kFirstUse,  // A communicator's first collective blocks the thread until all have made theirs.
  kDestroy,   // Destroying a communicator blocks the thread until the other members do the same.
  kOrder,     // A collective waits for the thread's previous one, on whichever communicator.
  kDeadPeer,  // A call that needs a dead rank goes on waiting, with no error.
};
inline constexpr auto kRuleNames = std::to_array<std::string_view>(
    {"rendezvous", "roots", "first-use", "destroy", "order", "dead-peer"});

using RuleSet = uint8_t;
constexpr RuleSet SetOf(auto... rules) { return ((1U << static_cast<int>(rules)) | ... | 0U); }

enum class Applies : uint8_t { kNo, kMaybe, kAlways };

// NCCL_STEPS: how many messages one connection can hold.
inline constexpr uint32_t kBufferSlots = 8;
// One of those slots over NVLink. A send of up to this size fits any transport's buffers.
inline constexpr uint64_t kSlotBytes = 512 << 10;

enum class Preset : uint8_t {
  kAny,
  kBasic,
  kNvlink,
  kSharedMemory,
  kInfiniband,
  kSockets,
  kOverGloo
};

struct PresetInfo {
  std::string_view name;
  std::array<Applies, kRuleNames.size()> holds;  // By rule.
  // No machine lets a larger send finish alone.
  uint64_t most_bytes;
  // The simulator and the blocking model act as one machine of this kind. It buffers this much for
  // each peer, and of the rules that maybe hold, it waits for these.
  uint64_t usual_bytes;
  RuleSet usual_waits;
};

// In the order of Preset. `any` covers all of NCCL's transports, and `basic` is the simulator's
// default.
inline constexpr auto kPresets = [] {
  using enum Applies;
  using enum Rule;
  constexpr uint64_t kMiB = 1 << 20;
  constexpr RuleSet kOnOneHost = SetOf(kFirstUse, kDestroy);
  // clang-format off
  return std::to_array<PresetInfo>({
      //              sends    roots    first use destroy order   dead peer
      {"any",        {kMaybe,  kMaybe,  kMaybe,  kMaybe, kMaybe, kMaybe},  256 * kMiB, 256 * kMiB, SetOf(kDeadPeer)},
      {"basic",      {kMaybe,  kAlways, kAlways, kNo,    kNo,    kAlways}, kSlotBytes, kSlotBytes, 0},
      {"nvlink",     {kMaybe,  kMaybe,  kMaybe,  kMaybe, kMaybe, kAlways}, 256 * kMiB, 16 * kMiB,  kOnOneHost},
      {"shm",        {kMaybe,  kMaybe,  kMaybe,  kMaybe, kMaybe, kAlways}, 64 * kMiB,  2 * kMiB,   kOnOneHost},
      {"infiniband", {kMaybe,  kMaybe,  kMaybe,  kMaybe, kMaybe, kMaybe},  64 * kMiB,  2 * kMiB,   SetOf(kFirstUse, kDeadPeer)},
      {"sockets",    {kMaybe,  kMaybe,  kMaybe,  kMaybe, kMaybe, kNo},  256 * kMiB, 8 * kMiB,   SetOf(kFirstUse)},
      {"gloo",       {kAlways, kAlways, kNo,     kNo,    kNo,    kNo},  0,          0,          0},
  });
  // clang-format on
}();

// What a rank can hand over before its peer has arrived.
struct PeerBuffer {
  uint64_t message_bytes = 0;  // The largest one message.
  uint64_t total_bytes = 0;
  uint32_t messages = 0;
};

// The rules that one job runs under: a preset, and what a user or an observation has changed in it.
struct Transport {
  Preset preset = Preset::kAny;
  RuleSet waits = 0;             // These rules always hold, whatever the preset says.
  bool has_small_slots = false;  // No send of more than kSlotBytes finishes alone.
  // The simulator or the blocking model ran the job, so nothing is left to "maybe".
  bool is_simulated = false;

  bool operator==(const Transport&) const = default;

  constexpr const PresetInfo& info() const { return kPresets[static_cast<size_t>(preset)]; }

  constexpr Transport With(RuleSet more) const {
    Transport stricter = *this;
    stricter.waits |= more;
    return stricter;
  }
  constexpr Transport Simulated() const {
    Transport simulated = *this;
    simulated.is_simulated = true;
    return simulated;
  }

  // Where kSends and kRoots do not always hold, they still do once their buffer is full.
  constexpr Applies operator[](Rule rule) const {
    if ((waits & SetOf(rule)) != 0) return Applies::kAlways;
    const Applies holds = info().holds[static_cast<size_t>(rule)];
    if (holds != Applies::kMaybe || !is_simulated) return holds;
    return (info().usual_waits & SetOf(rule)) != 0 ? Applies::kAlways : Applies::kNo;
  }
  constexpr bool Always(Rule rule) const { return (*this)[rule] == Applies::kAlways; }

  // A send that does not fit this always waits.
  constexpr PeerBuffer ForSends() const {
    if (Always(Rule::kSends)) return {};
    if (has_small_slots || preset == Preset::kBasic) return kSmallSlots;
    if (is_simulated) return {info().usual_bytes, info().usual_bytes, kBufferSlots};
    // A socket takes more small messages than NCCL has slots.
    return {info().most_bytes, UINT64_MAX, UINT32_MAX};
  }
  // The same for a collective that has a root.
  constexpr PeerBuffer ForRoots() const {
    if (Always(Rule::kRoots)) return {};
    return is_simulated ? kSmallSlots : PeerBuffer{info().most_bytes, UINT64_MAX, UINT32_MAX};
  }

 private:
  static constexpr PeerBuffer kSmallSlots = {kSlotBytes, kBufferSlots* kSlotBytes, kBufferSlots};
};

inline constexpr std::string_view kTransportHelp =
    "expected any, basic, nvlink, shm, infiniband, sockets or gloo, which may be followed by rules "
    "with commas: eager, rendezvous, roots, first-use, destroy, order, dead-peer";

// Applies one word that follows a preset's name. Returns false if it is no such word.
inline bool ChangeTransport(std::string_view word, Transport& transport) {
  if (word == "eager") return transport.has_small_slots = true;
  const auto* rule = std::ranges::find(kRuleNames, word);
  if (rule != kRuleNames.end()) transport.waits |= SetOf(rule - kRuleNames.begin());
  return rule != kRuleNames.end();
}

// Applies a text such as "nvlink" or "infiniband,order". Returns false if it is not one.
inline bool ApplyTransport(std::string_view text, Transport& transport) {
  const auto* preset =
      std::ranges::find(kPresets, text.substr(0, text.find(',')), &PresetInfo::name);
  if (preset == kPresets.end()) return false;
  transport.preset = static_cast<Preset>(preset - kPresets.begin());
  for (size_t comma = 0; (comma = text.find(',')) != std::string_view::npos;) {
    text.remove_prefix(comma + 1);
    if (!ChangeTransport(text.substr(0, text.find(',')), transport)) return false;
  }
  return true;
}

// The text that ApplyTransport reads. It does not say whether the transport is simulated.
inline std::string Name(const Transport& transport) {
  std::string text(transport.info().name);
  if (transport.has_small_slots) text += ",eager";
  for (size_t rule = 0; rule < kRuleNames.size(); ++rule) {
    if ((transport.waits & SetOf(rule)) != 0) text.append(",").append(kRuleNames[rule]);
  }
  return text;
}

}  // namespace ranktape
