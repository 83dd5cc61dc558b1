// The keywords of a text tape's statements, such as `alloc` and `exit`, with what each stands for.
// The parser and the printer both read these lists, so that they cannot disagree. The names of
// collectives are in tape/format/operations.h.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "tape/format/transport.h"
#include "tape/job/job.h"

namespace ranktape {

// The rules of a tape with no `transport` line. All of NCCL's transports connect at a group's first
// call, unless that is turned off.
inline constexpr Transport kDefaultTransport = Transport{}.With(SetOf(Rule::kFirstUse));

// The first word of each statement that is not a call.
inline constexpr std::pair<std::string_view, Act> kVerbs[] = {
    {"init", Act::kInit},
    {"split", Act::kSplit},
    {"destroy", Act::kDestroy},
    {"abort", Act::kAbort},
    {"stream", Act::kStream},
    {"record", Act::kEventRecord},
    {"wait", Act::kEventWait},
    {"sync", Act::kSync},
    {"query", Act::kQuery},
    {"begin_capture", Act::kCaptureBegin},
    {"end_capture", Act::kCaptureEnd},
    {"post", Act::kPost},
    {"await", Act::kAwait},
    {"alloc", Act::kAlloc},
    {"free", Act::kFree},
    {"step", Act::kStep},
    {"open", Act::kOpen},
    {"write", Act::kWrite},
    {"read", Act::kRead},
    {"fsync", Act::kFsync},
    {"close", Act::kClose},
    {"rename", Act::kRename},
    {"remove", Act::kRemove},
    {"error", Act::kError},
    {"link", Act::kLink},
    {"state", Act::kState},
    {"thread_dies", Act::kThreadDied},
    {"store_wait", Act::kStoreWait},
    {"new_group", Act::kNewGroup},
    {"signal", Act::kSignal},
    {"handling", Act::kHandling},
    {"omitted", Act::kOmittedSteps},
    {"omitted", Act::kOmittedCalls},
};
// The verb for an act. Empty if the list has none, as for a call.
constexpr std::string_view VerbOf(Act act) {
  for (const auto& [verb, known] : kVerbs) {
    if (known == act) return verb;
  }
  return "";
}

// The statements that end a program.
inline constexpr std::pair<std::string_view, End::How> kEnds[] = {{"exit", End::How::kExited},
                                                                  {"die", End::How::kKilled},
                                                                  {"stall", End::How::kBusy},
                                                                  {"cut", End::How::kCut}};
// The words that say which allocator an `alloc` came from.
inline constexpr std::pair<std::string_view, Flags> kLayers[] = {
    {"tensor", kTensor}, {"segment", kSegment}, {"pooled", kPooled}};
// The words that say where a call lies in the job's source.
inline constexpr std::pair<std::string_view, Flags> kGuardWords[] = {{"by-rank", kByRank},
                                                                     {"in-loop", kInLoop},
                                                                     {"past-loop", kPastLoop},
                                                                     {"conditional", kConditional}};
// The names of the values of OpenMode, in order.
inline constexpr std::array<std::string_view, 4> kModes = {"read", "write", "append", "update"};
// The names of the values of StateMoment, in order.
inline constexpr std::array<std::string_view, 2> kMoments = {"loaded", "first-step"};
// What an `omitted` statement can count.
inline constexpr std::array<std::string_view, 2> kOmissions = {"steps", "calls"};

}  // namespace ranktape
