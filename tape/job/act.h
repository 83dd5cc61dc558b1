// The kinds of action, and the one table that says what each kind is and which fields it has.
// docs/text-tapes.md says what the actions mean.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "tape/format/operations.h"

namespace ranktape {

// The order of these means nothing. A new one needs a row in `kActs`.
enum class Act : uint16_t {
  kCall,        // A collective, a send or a receive.
  kBatchBegin,  // The calls up to kBatchEnd are launched together.
  kBatchEnd,
  kInit,
  kSplit,  // Its group is the parent, whose members all meet here.
  kDestroy,
  kAbort,
  kOmittedSlots,  // Calls that the tape lacks, on the channel that a kCall or kSplit would name.
  kStream,        // Declares a stream, which may be kBlocking.
  kEventRecord,
  kEventWait,
  kSync,          // Waits for the device (kDevice), for an event (kEvent), or else for a stream.
  kSeen,          // As kSync, but the host only noticed that the work was done. Or kWaited.
  kQuery,         // Asks about an event (kEvent) or a stream, and waits for nothing.
  kCaptureBegin,  // With kMay, the capture forbids nothing.
  kCaptureEnd,
  kAlloc,  // It may be kTensor, kSegment or kPooled.
  kFree,   // It has the flags of its allocation.
  kStep,
  kOmittedSteps,
  kOmittedCalls,
  kState,  // Notes the type and shape of a parameter or of an optimizer's state.
  kOther,  // An NCCL function that is not modelled, and has not come back.
  kOpen,
  kWrite,
  kRead,
  kFsync,
  kClose,
  kRename,
  kRemove,
  kLink,   // It may be kSymbolic.
  kError,  // A function of CUDA's failed, or with kNccl one of NCCL's.
  kThreadDied,
  kBadData,
  kFault,    // An injected fault fired.
  kPost,     // Another program's kAwait of the same label comes after this. With no label, what
             // another thread does next.
  kAwait,    // With no label, it comes after what the other threads did so far.
  kNothing,  // Stands for a record that came to nothing.
  kCount,    // Not an act: the number of acts.
};

// The members of `Action` that only some acts have. action.h describes each under the same name.
namespace field {

using Set = uint32_t;
inline constexpr Set kGroup = 1U << 0;
inline constexpr Set kStream = 1U << 1;
inline constexpr Set kChannel = 1U << 2;  // `operation` and `peer`.
inline constexpr Set kTerms = 1U << 3;    // `outer`, `dtype` and `reduction`.
inline constexpr Set kMode = 1U << 4;
inline constexpr Set kFile = 1U << 5;
inline constexpr Set kShape = 1U << 6;
inline constexpr Set kEventName = 1U << 7;
inline constexpr Set kAllocation = 1U << 8;
inline constexpr Set kPath = 1U << 9;
inline constexpr Set kFunction = 1U << 10;
inline constexpr Set kException = 1U << 11;
inline constexpr Set kBadSource = 1U << 12;
inline constexpr Set kStateName = 1U << 13;
inline constexpr Set kLabel = 1U << 14;
inline constexpr Set kNewPath = 1U << 15;
inline constexpr Set kStateType = 1U << 16;
inline constexpr Set kHandle = 1U << 17;
inline constexpr Set kTag = 1U << 18;
inline constexpr Set kFaultKind = 1U << 19;
inline constexpr Set kOsError = 1U << 20;
inline constexpr Set kResult = 1U << 21;
inline constexpr Set kFailure = 1U << 22;
inline constexpr Set kCount = 1U << 23;
inline constexpr Set kBytes = 1U << 24;
inline constexpr Set kOmitted = 1U << 25;
inline constexpr Set kMoment = 1U << 26;
inline constexpr Set kFaultIndex = 1U << 27;
inline constexpr Set kFinishedCalls = 1U << 28;

// The fields of each of these sets share their storage, so an act can have only one of each set.
inline constexpr Set kSubjects = kShape | kEventName | kAllocation | kPath | kFunction |
                                 kException | kBadSource | kStateName | kLabel;
inline constexpr Set kSecondTexts = kNewPath | kStateType;
inline constexpr Set kNumbers = kHandle | kTag | kFaultKind;
inline constexpr Set kCodes = kOsError | kResult | kFailure;
inline constexpr Set kQuantities =
    kCount | kBytes | kOmitted | kMoment | kFaultIndex | kFinishedCalls;

}  // namespace field

// The properties of acts.
namespace trait {

using Set = uint16_t;
// It is a call of NCCL or Gloo.
inline constexpr Set kCommunicates = 1U << 0;
// It belongs to the group in its `group`.
inline constexpr Set kInGroup = 1U << 1;
// It creates or ends a communicator.
inline constexpr Set kChangesGroups = 1U << 2;
// It must keep its place among the other work of its stream.
inline constexpr Set kKeepsStreamOrder = 1U << 3;
// It works on a file or a path.
inline constexpr Set kOnFile = 1U << 4;
// It works on a file that a kOpen opened.
inline constexpr Set kOnOpenFile = 1U << 5;
// It changes which file a path leads to.
inline constexpr Set kChangesPaths = 1U << 6;
// It does no work of its own, and at most puts threads or programs in order.
inline constexpr Set kOnlyOrders = 1U << 7;
// A helper, which has no device, can do it too.
inline constexpr Set kForHelpers = 1U << 8;

}  // namespace trait

struct ActInfo {
  Act act;
  trait::Set traits;
  field::Set fields;
};

inline constexpr auto kActs = [] {
  using namespace field;
  using namespace trait;
  constexpr trait::Set kMembership = kCommunicates | kInGroup | kChangesGroups;
  constexpr trait::Set kFileWork = kOnFile | kForHelpers;
  constexpr field::Set kTransfer = kPath | kHandle | kBytes | kOsError;
  return std::to_array<ActInfo>({
      {Act::kCall, kCommunicates | kInGroup | kKeepsStreamOrder,
       kGroup | kStream | kChannel | kTerms | kShape | kTag | kCount},
      {Act::kBatchBegin, kCommunicates, 0},
      {Act::kBatchEnd, kCommunicates, 0},
      {Act::kInit, kMembership, kGroup | kFailure},
      {Act::kSplit, kMembership, kGroup},
      {Act::kDestroy, kMembership, kGroup},
      {Act::kAbort, kMembership, kGroup},
      {Act::kOmittedSlots, kInGroup, kGroup | kChannel | kTag | kOmitted},
      {Act::kStream, kKeepsStreamOrder, kStream},
      {Act::kEventRecord, kKeepsStreamOrder, kStream | kEventName},
      {Act::kEventWait, kKeepsStreamOrder, kStream | kEventName},
      {Act::kSync, kKeepsStreamOrder, kStream | kEventName | kFailure},
      {Act::kSeen, 0, kStream | kEventName},
      {Act::kQuery, 0, kStream | kEventName},
      {Act::kCaptureBegin, 0, 0},
      {Act::kCaptureEnd, 0, 0},
      {Act::kAlloc, 0, kStream | kAllocation | kBytes | kResult},
      {Act::kFree, 0, kStream | kAllocation},
      {Act::kStep, 0, 0},
      {Act::kOmittedSteps, 0, kOmitted},
      {Act::kOmittedCalls, 0, kOmitted},
      {Act::kState, 0, kStateName | kStateType | kMoment},
      {Act::kOther, 0, kFunction},
      {Act::kOpen, kFileWork, kPath | kHandle | kMode | kFile | kOsError},
      {Act::kWrite, kFileWork | kOnOpenFile, kTransfer},
      {Act::kRead, kFileWork | kOnOpenFile, kTransfer},
      {Act::kFsync, kFileWork | kOnOpenFile, kTransfer},
      {Act::kClose, kFileWork | kOnOpenFile, kTransfer},
      {Act::kRename, kFileWork | kChangesPaths, kPath | kNewPath | kOsError},
      {Act::kRemove, kFileWork | kChangesPaths, kPath | kOsError},
      {Act::kLink, kFileWork | kChangesPaths, kPath | kNewPath | kOsError},
      {Act::kError, 0, kFunction | kResult},
      {Act::kThreadDied, kForHelpers, kException},
      {Act::kBadData, kForHelpers, kBadSource | kResult},
      {Act::kFault, kForHelpers, kFaultKind | kFaultIndex},
      {Act::kPost, kForHelpers | kOnlyOrders, kLabel},
      {Act::kAwait, kForHelpers | kOnlyOrders, kLabel},
      {Act::kNothing, kForHelpers | kOnlyOrders,
       kGroup | kStream | kChannel | kTerms | kFinishedCalls},
  });
}();
static_assert(HasRowForEach(kActs, &ActInfo::act), "kActs needs one row for each Act, in order");

constexpr bool HasOneFieldOfEachSet(const ActInfo& info) {
  using namespace field;
  const std::array sets = {kSubjects, kSecondTexts, kNumbers, kCodes, kQuantities};
  return std::ranges::all_of(sets, [&](Set set) { return std::popcount(info.fields & set) <= 1; });
}
static_assert(std::ranges::all_of(kActs, HasOneFieldOfEachSet));

constexpr const ActInfo& Info(Act act) { return kActs[static_cast<size_t>(act)]; }

}  // namespace ranktape
