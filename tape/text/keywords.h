// The words of a text tape's programs, for those who read them and those who write them.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "tape/job/job.h"

namespace ranktape {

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
    {"omitted", Act::kOmittedSteps},
    {"omitted", Act::kOmittedCalls},
};
// Empty for an act that a text tape does not write with a verb of this list.
constexpr std::string_view VerbOf(Act act) {
  for (const auto& [verb, known] : kVerbs) {
    if (known == act) return verb;
  }
  return "";
}

inline constexpr std::pair<std::string_view, End::How> kEnds[] = {{"exit", End::How::kExited},
                                                                  {"die", End::How::kKilled},
                                                                  {"stall", End::How::kBusy},
                                                                  {"cut", End::How::kCut}};
inline constexpr std::pair<std::string_view, Flags> kLayers[] = {
    {"tensor", kTensor}, {"segment", kSegment}, {"pooled", kPooled}};
inline constexpr std::array<std::string_view, 4> kModes = {"read", "write", "append", "update"};
inline constexpr std::array<std::string_view, 2> kMoments = {"loaded", "first-step"};
inline constexpr std::array<std::string_view, 2> kOmissions = {"steps", "calls"};

}  // namespace ranktape
