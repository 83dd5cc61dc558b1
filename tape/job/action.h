// `Action` is one thing that a rank or a helper process does: a collective, a wait for a stream, an
// allocation, a file write. A program (job.h) is a list of actions. act.h lists their kinds, and
// docs/text-tapes.md says what each means to a user.
#pragma once

#include <cstdint>
#include <limits>

#include "base/check.h"
#include "tape/format/record.h"
#include "tape/job/act.h"

namespace ranktape {

// A global rank.
using Rank = int32_t;
inline constexpr Rank kNoRank = -1;

// A rank within a group.
enum class Member : int32_t {};
constexpr int Index(Member member) { return static_cast<int>(member); }

using TextId = uint32_t;  // An index into the job's `Texts` (job.h). 0 is the empty text.

// Flags that only actions have. The others are shared with records, in tape/format/record.h.
inline constexpr Flags kInLaunch = 0x10000000;  // The wait is a launch that has no room.
inline constexpr Flags kResized = 0x20000000;
inline constexpr Flags kUneven = 0x40000000;  // The members' sizes differ by design.
inline constexpr Flags kLost = 0x80000000;    // The transport never delivers the call.

// The end time of an action that never returned.
inline constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

// What one of an action's texts holds. That decides how secrets are masked in it, and what `show
// --redact` hides.
enum class TextRole : uint8_t { kName, kPath, kException, kBadSource, kFrames };

// `act` says which fields an action has, as listed in `kActs`. A field that the act does not have
// reads as zero. Setting one fails a check: at once if it has a setter, and otherwise when the
// action is added to a program. So give an action its act first:
//
//   actions.push_back(Action{.act = Act::kWrite, .site = site}.set_path(path).set_bytes(4096));
//
// Loading a tape hashes and compares every action as bytes. So an action has no padding, and fields
// that no act has together share their storage.
struct Action {
  // The shared storage, which only the accessors below can reach.
  class Payload {
    friend struct Action;
    TextId subject_ = 0;
    TextId second_text_ = 0;
    uint32_t number_ = 0;
    int32_t code_ = 0;
    uint64_t quantity_ = 0;
  };

  Act act = Act::kStep;
  OpenMode mode = OpenMode::kRead;  // How a kOpen opens its file.
  Flags flags = 0;
  Operation operation = Operation::kNone;  // What NCCL or Gloo was asked to do.
  // The framework's name for the call, where that differs. For example, PyTorch's barrier has the
  // operation kAllReduce and the outer operation kBarrier.
  Operation outer = Operation::kNone;
  Dtype dtype = Dtype::kF32;
  Reduction reduction = Reduction::kSum;
  int32_t group = 0;  // An index into Job::groups.
  Member peer{};      // The root of a collective, or the other end of a message.
  TextId stream = 0;  // 0 is the default stream.
  TextId site = 0;    // The line of the user's code that did it, such as "train.py:41".
  TextId stack = 0;   // Frames, innermost first, one on each line.
  // Its place in an order that runs across programs: the action with turn 2 is entered after the
  // one with turn 1, whichever programs they are in. 0 means that it may come at any time.
  uint32_t turn = 0;
  TextId thread = 0;      // 0 is the main thread.
  Rank device = kNoRank;  // The rank whose GPU it uses, if that is not the program's own.
  Payload payload = {};
  uint64_t file = 0;  // Identifies the file that was opened, and stays the same when it is renamed.
  uint64_t start = 0;  // When it was entered, in nanoseconds. 0 if that is not known.
  uint64_t end = 0;  // When it returned, or kNever. An action that never returned is called "open".

  // The shape of the tensor that the framework gave to a call, such as "[8,1024]".
  TextId shape() const { return Get(field::kShape, payload.subject_); }
  Action& set_shape(TextId value) { return Put(field::kShape, payload.subject_, value); }
  // The name of the CUDA event that is recorded, waited for or asked about.
  TextId event() const { return Get(field::kEventName, payload.subject_); }
  Action& set_event(TextId value) { return Put(field::kEventName, payload.subject_, value); }
  // The name that an allocation and its free have in common.
  TextId allocation() const { return Get(field::kAllocation, payload.subject_); }
  Action& set_allocation(TextId value) { return Put(field::kAllocation, payload.subject_, value); }
  // The path of a file. For a rename or a link, it is the path that existed before.
  TextId path() const { return Get(field::kPath, payload.subject_); }
  Action& set_path(TextId value) { return Put(field::kPath, payload.subject_, value); }
  // The name of the CUDA or NCCL function that failed or has not come back.
  TextId function() const { return Get(field::kFunction, payload.subject_); }
  Action& set_function(TextId value) { return Put(field::kFunction, payload.subject_, value); }
  // The type and message of the exception that ended a thread, or that is being handled.
  TextId exception() const { return Get(field::kException, payload.subject_); }
  Action& set_exception(TextId value) { return Put(field::kException, payload.subject_, value); }
  // The path or the operation that wrong data came from.
  TextId bad_source() const { return Get(field::kBadSource, payload.subject_); }
  Action& set_bad_source(TextId value) { return Put(field::kBadSource, payload.subject_, value); }
  // The name of a parameter or of an optimizer's state.
  TextId state_name() const { return Get(field::kStateName, payload.subject_); }
  Action& set_state_name(TextId value) { return Put(field::kStateName, payload.subject_, value); }
  // The name that pairs a kPost with a kAwait, the key of a kStoreWait, or a kNewGroup's name.
  TextId label() const { return Get(field::kLabel, payload.subject_); }
  Action& set_label(TextId value) { return Put(field::kLabel, payload.subject_, value); }
  // The path that a rename or a link creates.
  TextId new_path() const { return Get(field::kNewPath, payload.second_text_); }
  Action& set_new_path(TextId value) { return Put(field::kNewPath, payload.second_text_, value); }
  // The type and shape of a state, such as "f32[8,1024]".
  TextId state_type() const { return Get(field::kStateType, payload.second_text_); }
  Action& set_state_type(TextId value) {
    return Put(field::kStateType, payload.second_text_, value);
  }
  // The global ranks of a new group, such as "0-3,8".
  TextId members() const { return Get(field::kMembers, payload.second_text_); }
  Action& set_members(TextId value) { return Put(field::kMembers, payload.second_text_, value); }
  // NCCL's own words for an error.
  TextId reason() const { return Get(field::kReason, payload.second_text_); }
  Action& set_reason(TextId value) { return Put(field::kReason, payload.second_text_, value); }
  // The signal that was handled.
  int signal() const { return static_cast<int>(Get(field::kSignalNumber, payload.number_)); }
  Action& set_signal(int value) {
    return Put(field::kSignalNumber, payload.number_, static_cast<uint32_t>(value));
  }
  // The number that a kOpen and the later actions on that open file have in common.
  uint32_t handle() const { return Get(field::kHandle, payload.number_); }
  Action& set_handle(uint32_t value) { return Put(field::kHandle, payload.number_, value); }
  // The tag of a Gloo message.
  uint32_t tag() const { return Get(field::kTag, payload.number_); }
  Action& set_tag(uint32_t value) { return Put(field::kTag, payload.number_, value); }
  // The kind of the fault that fired.
  FaultKind fault_kind() const {
    return static_cast<FaultKind>(Get(field::kFaultKind, payload.number_));
  }
  Action& set_fault_kind(FaultKind value) {
    return Put(field::kFaultKind, payload.number_, static_cast<uint32_t>(value));
  }
  // The errno with which a file action failed.
  int32_t os_error() const { return Get(field::kOsError, payload.code_); }
  Action& set_os_error(int32_t value) { return Put(field::kOsError, payload.code_, value); }
  // The error code that CUDA or NCCL returned, such as kOutOfMemory.
  int32_t result() const { return Get(field::kResult, payload.code_); }
  Action& set_result(int32_t value) { return Put(field::kResult, payload.code_, value); }
  // How a wait for Gloo or for the store failed.
  GlooFailure failure() const {
    return static_cast<GlooFailure>(Get(field::kFailure, payload.code_));
  }
  Action& set_failure(GlooFailure value) {
    return Put(field::kFailure, payload.code_, static_cast<int32_t>(value));
  }
  // The number of elements in one block of a call, as NCCL counts them. For an all_gather, that is
  // one member's share. tape/format/operations.h says how many blocks each buffer has.
  uint64_t count() const { return Get(field::kCount, payload.quantity_); }
  Action& set_count(uint64_t value) { return Put(field::kCount, payload.quantity_, value); }
  // The number of bytes that were allocated, written or read.
  uint64_t bytes() const { return Get(field::kBytes, payload.quantity_); }
  Action& set_bytes(uint64_t value) { return Put(field::kBytes, payload.quantity_, value); }
  // The number of steps or calls that the tape leaves out here.
  uint64_t omitted() const { return Get(field::kOmitted, payload.quantity_); }
  Action& set_omitted(uint64_t value) { return Put(field::kOmitted, payload.quantity_, value); }
  // When a state was noted.
  StateMoment moment() const {
    return static_cast<StateMoment>(Get(field::kMoment, payload.quantity_));
  }
  Action& set_moment(StateMoment value) {
    return Put(field::kMoment, payload.quantity_, static_cast<uint64_t>(value));
  }
  // The index of the fault in the run's plan.
  uint64_t fault_index() const { return Get(field::kFaultIndex, payload.quantity_); }
  Action& set_fault_index(uint64_t value) {
    return Put(field::kFaultIndex, payload.quantity_, value);
  }
  // Used only in a replay worker's script: how many of the rank's calls finish before it dies.
  uint64_t finished_calls() const { return Get(field::kFinishedCalls, payload.quantity_); }
  Action& set_finished_calls(uint64_t value) {
    return Put(field::kFinishedCalls, payload.quantity_, value);
  }

  // These three are for code that treats all acts alike. Each gives whichever field of
  // field::kSubjects, field::kCodes or field::kQuantities the act has, or zero.
  TextId Subject() const { return payload.subject_; }
  int32_t Code() const { return payload.code_; }
  uint64_t Quantity() const { return payload.quantity_; }

  // Calls `visit(TextId&, TextRole)` for every text, empty or not. This is the only list of them.
  template <typename Visit>
  void ForEachText(Visit visit) {
    const TextRole role = Uses(field::kPath)        ? TextRole::kPath
                          : Uses(field::kException) ? TextRole::kException
                          : Uses(field::kBadSource) ? TextRole::kBadSource
                                                    : TextRole::kName;
    visit(payload.subject_, role);
    visit(payload.second_text_, Uses(field::kReason) ? TextRole::kException : role);
    visit(stream, TextRole::kName);
    visit(thread, TextRole::kName);
    visit(site, TextRole::kFrames);
    visit(stack, TextRole::kFrames);
  }

  // Turns it into a kNothing.
  void Cancel() {
    act = Act::kNothing;
    payload = {};
  }

  // Whether its act has any of these fields.
  bool Uses(field::Set fields) const { return (Info(act).fields & fields) != 0; }
  // Whether every field that its act does not have is still at its default.
  bool UsesOnlyItsFields() const {
    const Action blank;
    const auto allows = [&](field::Set fields, bool is_blank) { return is_blank || Uses(fields); };
    return allows(field::kGroup, group == 0) && allows(field::kStream, stream == 0) &&
           allows(field::kChannel, operation == blank.operation && peer == blank.peer) &&
           allows(field::kTerms,
                  outer == blank.outer && dtype == blank.dtype && reduction == blank.reduction) &&
           allows(field::kMode, mode == blank.mode) && allows(field::kFile, file == 0) &&
           allows(field::kSubjects, payload.subject_ == 0) &&
           allows(field::kSecondTexts, payload.second_text_ == 0) &&
           allows(field::kNumbers, payload.number_ == 0) &&
           allows(field::kCodes, payload.code_ == 0) &&
           allows(field::kQuantities, payload.quantity_ == 0);
  }

  // Whether its act has any of these traits.
  bool Is(trait::Set traits) const { return (Info(act).traits & traits) != 0; }
  bool Has(Flags flag) const { return (flags & flag) != 0; }
  bool IsOpen() const { return end == kNever; }
  bool Failed() const { return Code() != 0; }
  bool IsFile() const { return Is(trait::kOnFile); }
  bool UsesOpenFile() const { return Is(trait::kOnOpenFile); }
  bool HasGroup() const { return Is(trait::kInGroup); }
  bool OnlyOrders() const { return Is(trait::kOnlyOrders); }
  bool IsFault(FaultKind kind) const { return act == Act::kFault && fault_kind() == kind; }
  // Whether it is a successful allocation or free of a tensor. The framework's caching allocator
  // serves those, so CUDA sees no call.
  bool MovesTensor() const {
    return (act == Act::kAlloc || act == Act::kFree) && Has(kTensor) && !Failed();
  }
  // Whether it advances the call numbers that users see. A framework call that makes several NCCL
  // calls counts once.
  bool CountsAsCall() const { return act == Act::kCall && !Has(kContinues); }
  // Whether the call is a collective of no elements. NCCL drops such a call without telling the
  // other members, so it pairs with nothing.
  bool IsEmptyCollective() const {
    return count() == 0 && !IsPointToPoint(operation) && !Has(kUneven);
  }
  // The size of one block of the call.
  uint64_t CallBytes() const { return count() * Info(dtype).bytes; }
  // The name that users know the call by.
  Operation Shown() const { return outer == Operation::kNone ? operation : outer; }

 private:
  template <typename T>
  T Get(field::Set which, T stored) const {
    return Uses(which) ? stored : 0;
  }
  template <typename T>
  Action& Put(field::Set which, T& stored, T value) {
    RANKTAPE_CHECK(Uses(which));
    stored = value;
    return *this;
  }
};
static_assert(sizeof(Action) == 96);

}  // namespace ranktape
