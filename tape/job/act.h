// The kinds of action that a program can take, such as a collective, an allocation or a file write.
// The table `kActs` at the end gives each kind its properties and says which fields of `Action`
// (action.h) it uses. Other code asks the table, for example whether an act works on a file, and so
// needs no list of acts of its own. docs/text-tapes.md says what the actions mean to a user.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "tape/format/operations.h"

namespace ranktape {

// The kind of an action. The order of these means nothing. A new one needs a row in `kActs`.
//
// Flags such as kBlocking and kDevice are those of tape/format/record.h.
enum class Act : uint16_t {
  kCall,        // A collective, a send or a receive.
  kBatchBegin,  // ncclGroupStart: the calls up to kBatchEnd are launched together.
  kBatchEnd,    // ncclGroupEnd.
  kInit,        // The rank joins a group: it creates its communicator.
  kSplit,       // ncclCommSplit. Its `group` is the parent, all of whose members must call it.
  kDestroy,
  kAbort,
  // Stands for calls that the tape leaves out, so that later ones still pair with those of the
  // peers. Its group, operation and peer say which sequence of calls or splits they belong to.
  kOmittedSlots,
  kStream,       // Declares a CUDA stream. With kBlocking it synchronises with the default stream.
  kEventRecord,  // cudaEventRecord.
  kEventWait,    // cudaStreamWaitEvent.
  kSync,         // The thread waits for the device (kDevice), an event (kEvent) or else a stream.
  // A poll found the work done. It names the work as kSync does. With kWaited, the thread was
  // polling in order to wait.
  kSeen,
  kQuery,         // Asks about an event (kEvent) or a stream, and waits for nothing.
  kCaptureBegin,  // Begins to capture a CUDA graph. With kMay, the capture forbids no call.
  kCaptureEnd,
  kAlloc,         // Allocates device memory. It may have kTensor, kSegment or kPooled.
  kFree,          // Frees it, and has the same flags.
  kStep,          // An optimizer step has finished.
  kOmittedSteps,  // Adds to the rank's count of steps, for history that is left out.
  kOmittedCalls,  // Adds to its count of calls likewise.
  kState,         // Notes the type and shape of a parameter or of an optimizer's state.
  kOther,         // An NCCL function that ranktape has no rule for, and that has not returned.
  kStoreWait,     // A wait in the framework's key-value store that never succeeded.
  kNewGroup,      // The rank takes part in creating a process group, as a member or not.
  kSignal,        // A signal arrived, and the program's own handler took it.
  kHandling,      // The program makes its next call while it handles an exception.
  kOpen,
  kWrite,
  kRead,
  kFsync,
  kClose,
  kRename,
  kRemove,
  kLink,        // Makes a hard link, or with kSymbolic a symbolic one.
  kError,       // A CUDA function failed, or with kNccl an NCCL function.
  kThreadDied,  // An exception ended a thread, but not the process.
  kBadData,     // A replay found wrong data in a call's output or in a file.
  kFault,       // An injected fault fired.
  // Lets another program's kAwait of the same label go on. With no label, it only says that what
  // another thread of this program does next comes after this point.
  kPost,
  // Waits for the kPost of the same label. With no label, it comes after all that the program's
  // other threads have done so far.
  kAwait,
  kNothing,  // A placeholder for a record that turned out to have no effect.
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
inline constexpr Set kMembers = 1U << 29;
inline constexpr Set kReason = 1U << 30;
inline constexpr Set kSignalNumber = 1U << 31;

// The fields of each of these sets share their storage, so an act can have only one of each set.
inline constexpr Set kSubjects = kShape | kEventName | kAllocation | kPath | kFunction |
                                 kException | kBadSource | kStateName | kLabel;
inline constexpr Set kSecondTexts = kNewPath | kStateType | kMembers | kReason;
inline constexpr Set kNumbers = kHandle | kTag | kFaultKind | kSignalNumber;
inline constexpr Set kCodes = kOsError | kResult | kFailure;
inline constexpr Set kQuantities =
    kCount | kBytes | kOmitted | kMoment | kFaultIndex | kFinishedCalls;

}  // namespace field

// The properties that an act can have. Action::Is tests them.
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
// A helper (a process that is not a rank, and so has no device) can do it too.
inline constexpr Set kForHelpers = 1U << 8;

}  // namespace trait

// One row of `kActs`.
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
      {Act::kStoreWait, 0, kLabel | kFailure},
      {Act::kNewGroup, 0, kLabel | kMembers},
      {Act::kSignal, 0, kSignalNumber},
      {Act::kHandling, 0, kException},
      {Act::kOpen, kFileWork, kPath | kHandle | kMode | kFile | kOsError},
      {Act::kWrite, kFileWork | kOnOpenFile, kTransfer},
      {Act::kRead, kFileWork | kOnOpenFile, kTransfer},
      {Act::kFsync, kFileWork | kOnOpenFile, kTransfer},
      {Act::kClose, kFileWork | kOnOpenFile, kTransfer},
      {Act::kRename, kFileWork | kChangesPaths, kPath | kNewPath | kOsError},
      {Act::kRemove, kFileWork | kChangesPaths, kPath | kOsError},
      {Act::kLink, kFileWork | kChangesPaths, kPath | kNewPath | kOsError},
      {Act::kError, 0, kFunction | kResult | kReason},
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
