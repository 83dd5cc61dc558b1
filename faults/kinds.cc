#include "faults/kinds.h"

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/words.h"
#include "tape/job/job.h"

namespace ranktape {
namespace {

constexpr uint64_t kMaxPosition = INT64_MAX;

// Empty names are left out.
template <typename Names>
absl::StatusOr<int> Choose(const std::string& value, const char* what, const Names& names) {
  std::vector<std::string> known;
  for (size_t i = 0; i < std::size(names); ++i) {
    if (names[i].empty()) continue;
    if (Lower(value) == names[i]) return static_cast<int>(i);
    known.emplace_back(names[i]);
  }
  return BadInput(
      absl::StrCat("unknown ", what, " '", Printable(value), "'", Suggest(Lower(value), known)));
}

template <auto kField, uint64_t kLeast = 0, uint64_t kMost = kMaxPosition>
constexpr FaultKey Count(std::string_view name) {
  return {name,
          [](const std::string& value, PlannedFault& planned) -> absl::Status {
            ASSIGN_OR_RETURN(const uint64_t count, ParseCount(value, kMost));
            planned.fault.*kField = count;
            return count + 1 > kLeast ? absl::OkStatus() : BadInput("0 is too few");
          },
          [](const Fault& fault) { return absl::StrCat(fault.*kField); }};
}

template <uint64_t Fault::*kField, bool kMayBeZero = false>
constexpr FaultKey Size(std::string_view name) {
  return {name,
          [](const std::string& value, PlannedFault& planned) -> absl::Status {
            ASSIGN_OR_RETURN(planned.fault.*kField, ParseBytes(value));
            return kMayBeZero || planned.fault.*kField > 0 ? absl::OkStatus()
                                                           : BadInput("the size must be above 0");
          },
          [](const Fault& fault) { return FormatBytes(fault.*kField); }};
}

constexpr FaultKey Duration(std::string_view name) {
  return {name,
          [](const std::string& value, PlannedFault& planned) -> absl::Status {
            ASSIGN_OR_RETURN(planned.fault.wait_ns, ParseDuration(value));
            return absl::OkStatus();
          },
          [](const Fault& fault) {
            return fault.wait_ns % kSecond == 0
                       ? absl::StrCat(fault.wait_ns / kSecond, "s")
                       : absl::StrCat((fault.wait_ns - 1) / kMillisecond + 1, "ms");
          }};
}

template <auto kField, const auto& kNames>
constexpr FaultKey Choice(std::string_view name) {
  return {name,
          [](const std::string& value, PlannedFault& planned) -> absl::Status {
            using Value = std::remove_reference_t<decltype(planned.fault.*kField)>;
            ASSIGN_OR_RETURN(const int index,
                             Choose(value, std::is_enum_v<Value> ? "reaction" : "value", kNames));
            planned.fault.*kField = static_cast<Value>(index);
            return absl::OkStatus();
          },
          [](const Fault& fault) { return std::string(kNames[static_cast<int>(fault.*kField)]); }};
}

constexpr FaultKey Command(std::string_view name) {
  return {name,
          [](const std::string& value, PlannedFault& planned) {
            planned.command = value;
            return absl::OkStatus();
          },
          [](const Fault&) { return std::string(); }};
}

absl::Status Store(const std::string& value, std::span<char> text, const char* needs) {
  if (value.empty() || value.size() >= text.size())
    return BadInput(absl::StrCat(needs, " of 1 to ", text.size() - 1, " bytes"));
  if (value.find('\0') != value.npos) return BadInput("a name cannot hold a NUL byte");
  text[value.copy(text.data(), value.size())] = '\0';
  return absl::OkStatus();
}

absl::Status ParseRankKey(const std::string& value, PlannedFault& planned) {
  Fault& fault = planned.fault;
  ASSIGN_OR_RETURN(const auto ranges, ParseRanks(value));
  if (ranges.size() > Fault::kMaxRanges)
    return BadInput(absl::StrCat("rank= takes at most ", Fault::kMaxRanges, " ranges"));
  for (const auto& [first, last] : ranges) {
    fault.ranges[fault.range_count][0] = first;
    fault.ranges[fault.range_count++][1] = last;
  }
  return absl::OkStatus();
}

std::string PrintRankKey(const Fault& fault) {
  std::string text;
  for (int i = 0; i < fault.range_count; ++i) {
    const auto [first, last] = fault.ranges[i];
    absl::StrAppend(&text, i == 0 ? "" : ",", first);
    if (last != first) absl::StrAppend(&text, "-", last);
  }
  return text;
}

constexpr std::string_view kReactions[] = {"crash", "skip-step", "retry", "skip-and-hold"};
constexpr std::string_view kMoments[] = {"before", "inside"};
constexpr std::string_view kDirections[] = {"write", "read"};
constexpr std::string_view kChanges[] = {"open", "rename", "link", "remove"};
constexpr std::string_view kReceivers[] = {"rank", "launcher"};
constexpr std::string_view kAccesses[] = {"read", "mmap"};
constexpr std::string_view kTimings[] = {"now", "async"};
// By NCCL's numbers.
constexpr std::string_view kNcclResults[] = {
    "", "cuda", "system", "internal", "invalid-argument", "invalid-usage", "remote"};
constexpr std::string_view kCudaErrors[] = {"illegal-address", "timeout", "assert",
                                            "launch-failure", "ecc"};
constexpr int kCudaResults[] = {700, 702, 710, 719, 214};

constexpr FaultKey kRank = {"rank", ParseRankKey, PrintRankKey};
constexpr FaultKey kAttempt = Count<&Fault::attempt, 0, INT32_MAX>("attempt");
constexpr FaultKey kStep = Count<&Fault::step>("step");
constexpr FaultKey kCall = {
    "call",
    [](const std::string& value, PlannedFault& planned) {
      planned.fault.has_call = true;
      return Count<&Fault::call>("").parse(value, planned);
    },
    [](const Fault& fault) { return fault.has_call ? absl::StrCat(fault.call) : ""; }};
constexpr FaultKey kPath = {"path",
                            [](const std::string& value, PlannedFault& planned) {
                              return Store(value, planned.fault.path, "path= needs a pattern");
                            },
                            [](const Fault& fault) { return Quote(fault.path); }};
constexpr FaultKey kSite = {"site",
                            [](const std::string& value, PlannedFault& planned) {
                              return Store(value, planned.fault.site, "site= needs a FILE:LINE");
                            },
                            [](const Fault& fault) { return Quote(fault.site); }};
constexpr FaultKey kGroup = {"group",
                             [](const std::string& value, PlannedFault& planned) {
                               return Store(value, planned.fault.group, "group= needs a name");
                             },
                             [](const Fault& fault) { return Quote(fault.group); }};
constexpr FaultKey kOp = {
    "op",
    [](const std::string& value, PlannedFault& planned) -> absl::Status {
      std::vector<std::string_view> names(kOperations.size());
      std::ranges::transform(kOperations, names.begin(), &OperationInfo::name);
      ASSIGN_OR_RETURN(const int index, Choose(value, "call", names));
      planned.fault.operation = static_cast<Operation>(index);
      return absl::OkStatus();
    },
    [](const Fault& fault) { return std::string(Info(fault.operation).name); }};
constexpr FaultKey kNth = Count<&Fault::nth>("nth");
constexpr FaultKey kEvery = {"every",
                             [](const std::string& value, PlannedFault& planned) {
                               planned.fault.times = Fault::kAlways;
                               return Count<&Fault::every, 1>("").parse(value, planned);
                             },
                             Count<&Fault::every>("").print};
constexpr FaultKey kTimes = {
    "times",
    [](const std::string& value, PlannedFault& planned) {
      planned.fault.times = Fault::kAlways;
      return Lower(value) == "always" ? absl::OkStatus()
                                      : Count<&Fault::times, 1>("").parse(value, planned);
    },
    [](const Fault& fault) {
      return fault.times == Fault::kAlways ? "always" : absl::StrCat(fault.times);
    }};

constexpr FaultKey kMin = Size<&Fault::min_bytes, true>("min");
constexpr FaultKey kSize = Size<&Fault::size>("size");
constexpr FaultKey kLargest = Size<&Fault::size, true>("largest");
constexpr FaultKey kCapacity = Size<&Fault::capacity>("capacity");
constexpr FaultKey kThen = Choice<&Fault::then, kReactions>("then");
constexpr FaultKey kSignal = {
    "signal",
    [](const std::string& value, PlannedFault& planned) -> absl::Status {
      ASSIGN_OR_RETURN(planned.fault.code, ParseSignal(value));
      if (planned.fault.code == SIGSTOP) planned.fault.kind = FaultKind::kFreeze;
      if (planned.fault.code == SIGSTOP || EndsProcess(planned.fault.code)) return absl::OkStatus();
      return BadInput("the signal " + value + " does not end a process");
    },
    [](const Fault& fault) { return SignalName(fault.code); }};
constexpr FaultKey kExitCode = Count<&Fault::code, 0, 255>("code");
constexpr FaultKey kWhen = Choice<&Fault::inside, kMoments>("when");
constexpr FaultKey kHelperName = {"helper",
                                  [](const std::string& value, PlannedFault& planned) {
                                    return Store(value, planned.fault.helper,
                                                 "helper= needs a pattern");
                                  },
                                  [](const Fault& fault) { return Quote(fault.helper); }};
constexpr FaultKey kPerHost = Count<&Fault::per_host, 1, kMaxRanks>("per-host");
constexpr FaultKey kByte = Size<&Fault::byte, true>("byte");
constexpr FaultKey kOn = Choice<&Fault::on_read, kDirections>("on");
constexpr FaultKey kBefore = Choice<&Fault::before, kChanges>("before");
constexpr FaultKey kTo = Choice<&Fault::to_launcher, kReceivers>("to");
constexpr FaultKey kVia = Choice<&Fault::mapped, kAccesses>("via");
constexpr FaultKey kReader = Command("reader");
constexpr FaultKey kWriter = Command("writer");
constexpr FaultKey kWait = Duration("wait");
constexpr FaultKey kFor = Duration("for");
constexpr FaultKey kErrno = {
    "error",
    [](const std::string& value, PlannedFault& planned) {
      const int error = planned.fault.code = ErrnoNamed(value).value_or(0);
      // After these two, programs call again.
      return error != 0 && error != EINTR && error != EAGAIN
                 ? absl::OkStatus()
                 : BadInput("error= needs the name of a lasting error, such as EIO");
    },
    [](const Fault& fault) { return ErrnoName(fault.code); }};
constexpr FaultKey kElements = Count<&Fault::count, 1, uint64_t{1} << 32>("count");
constexpr FaultKey kDtype = {
    "dtype",
    [](const std::string& value, PlannedFault& planned) -> absl::Status {
      std::vector<std::string_view> names(kDtypes.size());
      std::ranges::transform(kDtypes, names.begin(), [&](const DtypeInfo& dtype) {
        return dtype.long_name == Lower(value) ? dtype.long_name : dtype.name;
      });
      ASSIGN_OR_RETURN(const int index, Choose(value, "type", names));
      planned.fault.dtype = static_cast<Dtype>(index);
      planned.fault.has_dtype = true;
      return absl::OkStatus();
    },
    [](const Fault& fault) { return std::string(fault.has_dtype ? Info(fault.dtype).name : ""); }};
constexpr FaultKey kCudaError = {
    "error",
    [](const std::string& value, PlannedFault& planned) -> absl::Status {
      ASSIGN_OR_RETURN(const int index, Choose(value, "error", kCudaErrors));
      planned.fault.code = kCudaResults[index];
      return absl::OkStatus();
    },
    [](const Fault& fault) {
      return std::string(kCudaErrors[std::ranges::find(kCudaResults, fault.code) - kCudaResults]);
    }};
constexpr FaultKey kNcclError = Choice<&Fault::code, kNcclResults>("error");
constexpr FaultKey kTiming = Choice<&Fault::is_async, kTimings>("when");

}  // namespace

std::span<const FaultKey* const> PositionKeys() {
  static constexpr const FaultKey* kKeys[] = {&kRank,  &kAttempt, &kStep, &kCall,  &kPath, &kSite,
                                              &kGroup, &kOp,      &kNth,  &kEvery, &kTimes};
  return kKeys;
}

// A hold waits long enough for a monitor's next poll, and less than any usual collective timeout.
std::span<const KindInfo> FaultTable() {
  // clang-format off
  static const std::vector<KindInfo> table = {
      {FaultKind::kOom, "oom", "Memory", "The next allocation of at least `min` bytes fails.",
       "rank=1 step=3 min=4MiB", {&kMin, &kThen}},
      {FaultKind::kCapacity, "capacity", "Memory",
       "Allocations fail that would take the rank's live bytes past `size`.",
       "rank=1 size=6MiB", {&kSize, &kThen}, "times=always", "size"},
      {FaultKind::kFragment, "fragment", "Memory", "No free piece is left that is larger than `largest`.",
       "rank=1 step=3 largest=1MiB", {&kLargest, &kThen}, "times=always", "largest"},
      {FaultKind::kLeak, "leak", "Memory", "Each step leaves `size` bytes less of the capacity.",
       "rank=1 size=8MiB capacity=32MiB", {&kSize, &kCapacity, &kThen}, "times=always",
       "size"},
      {FaultKind::kInitOom, "init-oom", "Memory", "NCCL runs out of memory while it makes a communicator.",
       "rank=1", {&kSize}, "size=512MiB"},
      {FaultKind::kKill, "kill", "Death", "A signal ends the rank's process, or a helper's.",
       "rank=2 call=3 signal=KILL", {&kSignal, &kWhen, &kByte, &kOn, &kBefore, &kHelperName, &kTo}, "signal=KILL"},
      {FaultKind::kFreeze, "freeze", "Death", "The process is stopped, and stays.", "rank=2 step=3",
       {&kWhen, &kByte, &kOn, &kBefore, &kHelperName}},
      {FaultKind::kExit, "exit", "Death", "The process exits early.", "rank=2 step=3",
       {&kExitCode, &kWhen, &kByte, &kOn, &kBefore, &kHelperName}},
      {FaultKind::kKillHost, "kill-host", "Death", "All processes on the rank's host die at once.",
       "rank=1 call=3 per-host=2", {&kPerHost, &kWhen, &kByte, &kOn, &kBefore}},
      {FaultKind::kReadDuringWrite, "read-during-write", "Files",
       "A writer is held part-way until another process has read the file.",
       "path='*/latest.*' nth=1", {&kByte, &kVia, &kReader, &kWait}, "path=* wait=5s"},
      {FaultKind::kWriteDuringRead, "write-during-read", "Files",
       "A reader is held part-way until another process has written the file.",
       "path='*/latest.*'", {&kByte, &kWriter, &kWait}, "wait=5s", "path"},
      {FaultKind::kRemoveBeforeOpen, "remove-before-open", "Files",
       "Opening a file that is there fails as if it had just been removed.", "path='*/latest.*'",
       {}, "", "path"},
      {FaultKind::kDiskFull, "disk-full", "Files", "Writing the file fails with ENOSPC.",
       "path='*/latest.*' nth=1 byte=1KiB", {&kByte}, "path=* byte=0"},
      {FaultKind::kIoError, "io-error", "Files", "Writing or reading the file fails.",
       "path='*/latest.*' on=write", {&kErrno, &kOn, &kByte}, "error=EIO byte=0", "path"},
      {FaultKind::kSlowWrite, "slow-write", "Files", "A writer pauses part-way.",
       "path='*/latest.*' for=200ms", {&kFor, &kByte}, "path=* for=5s"},
      {FaultKind::kStraggler, "straggler", "Calls", "The rank comes late to a call.",
       "rank=1 call=3 for=200ms", {&kFor}, "for=5s"},
      {FaultKind::kSkipCall, "skip-call", "Calls", "The rank leaves a call out.",
       "rank=1 step=3 op=all_reduce"},
      {FaultKind::kExtraCall, "extra-call", "Calls", "The rank makes a call twice.",
       "rank=1 step=3 op=all_reduce"},
      {FaultKind::kSwapCalls, "swap-calls", "Calls", "The rank makes a call only after its next one.",
       "rank=1 call=3"},
      {FaultKind::kChangeCall, "change-call", "Calls", "The rank makes a call with another size or type.",
       "rank=1 call=3 dtype=f16", {&kElements, &kDtype}},
      {FaultKind::kCudaError, "cuda-error", "Device and library",
       "A kernel fails, and with it all later calls on the device.", "rank=1 step=3",
       {&kCudaError}, "error=illegal-address"},
      {FaultKind::kNcclError, "nccl-error", "Device and library",
       "A call fails, at once or in the background.", "rank=1 call=3 when=async",
       {&kNcclError, &kTiming}, "error=system"},
      {FaultKind::kAbortComm, "abort-comm", "Device and library",
       "The rank's communicator is aborted, so this and all later calls on it fail.",
       "rank=1 step=3 group=world"},
      {FaultKind::kNoNccl, "no-nccl", "Device and library", "dlopen does not find libnccl. Live only.",
       "rank=1", {}, "times=always"},
  };
  // clang-format on
  return table;
}

const KindInfo& Info(FaultKind kind) {
  return *std::ranges::find(FaultTable(), kind, &KindInfo::kind);
}

}  // namespace ranktape
