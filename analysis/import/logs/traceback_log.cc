// Reads Python tracebacks and torchrun's failure report from a log. They say which exception or
// signal ended each rank, and for a failed allocation, how full the GPU was.

#include <algorithm>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "analysis/import/logs/log_text.h"
#include "analysis/import/logs/logs.h"
#include "base/words.h"
#include "tape/job/exception_messages.h"

namespace ranktape {
namespace {

// The figures of a failed allocation follow these words of PyTorch's allocator.
constexpr std::string_view kOom = "CUDA out of memory. Tried to allocate ";
constexpr std::string_view kTraceback = "Traceback (most recent call last)";
constexpr std::string_view kRootCause = "Root Cause (first observed failure)";
constexpr size_t kLongestException = 200;

// "20.00 MiB" after one of the keys.
uint64_t SizeAfter(std::string_view text, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    const std::string_view rest = After(text, key).value_or("");
    const size_t unit = rest.find(' ');
    const size_t end = rest.find_first_not_of("KMGTiBbytes", unit + 1);
    if (const auto bytes = ParseBytes(rest.substr(0, end)); bytes.ok()) return *bytes;
  }
  return 0;
}

// The message's totals stand for the allocations, in its wording since 2.1 or before.
void AddOom(std::string_view message, const End& end, RankEvidence& shown, Evidence& evidence) {
  const uint64_t live = SizeAfter(message, {"Of the allocated memory ", "total capacity; "});
  const uint64_t cached = SizeAfter(message, {"allocated by PyTorch, and ", "CUDA Graphs), and "});
  const uint64_t reserved = std::max(live + cached, SizeAfter(message, {" free; "}));
  const std::string_view device = After(message, "(GPU ").value_or("");
  const uint64_t capacity = std::max(
      SizeAfter(message, {"total capacity of ", "total capacty of "}), SizeAfter(device, {"; "}));
  evidence.capacity = std::max(evidence.capacity, capacity);
  const auto add = [&](const char* name, Flags kind, uint64_t bytes, bool fails) {
    if (bytes == 0 && !fails) return;
    shown.memory.push_back(Action{
        .act = Act::kAlloc, .flags = kind, .stack = fails ? end.stack : 0, .start = kNever - 1}
                               .set_allocation(evidence.texts.Add(name))
                               .set_result(fails ? kOutOfMemory : 0)
                               .set_bytes(std::min(bytes, kMaxBytes)));
  };
  // The context, NCCL and other programs.
  if (const size_t at = message.find(" is free"); at != message.npos) {
    const uint64_t known = reserved + SizeAfter(message, {" of which "});
    add("outside", 0, capacity - std::min(capacity, known), false);
  }
  add("reserved", kSegment, reserved, false);
  add("allocated", kTensor, live, false);
  add("refused", kTensor, SizeAfter(message, {kOom}), true);
}

std::string_view Trimmed(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

// "torch.OutOfMemoryError: ..." or "StopIteration"
bool IsException(std::string_view text) {
  const std::string_view type = text.substr(0, text.find(':'));
  const auto is_part = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '_'; };
  return std::ranges::any_of(type, absl::ascii_isupper) && std::ranges::all_of(type, is_part);
}

// Whether the rank may have failed only because it had waited, or because another had failed. A log
// does not show the call behind a communication error, so any such error may be a peer's doing.
bool IsSymptom(std::string_view exception) {
  return MessageIs(exception, MessageKind::kPeerFailed) ||
         MessageIs(exception, MessageKind::kCommunicationError) ||
         MessageIs(exception, MessageKind::kInterrupted);
}

class TracebackReader {
 public:
  explicit TracebackReader(Evidence& evidence) : evidence_(evidence) {}

  // Only PyTorch's hook for uncaught exceptions puts the rank before a traceback.
  void Read(const LogLine& line) {
    const std::string_view text = Trimmed(line.text);
    State& state = states_[line.rank];
    const std::optional<std::string_view> file = After(text, "File \"");
    if (Holds(text, kTraceback)) {
      state.frames.emplace();
    } else if (text.starts_with("During handling of") || text.starts_with("The above exception")) {
      state.is_chained = true;
    } else if (file && state.frames) {
      state.frames->push_back(absl::StrCat(Printable(file->substr(0, file->find('"'))), ":",
                                           NumberAfter(*file, ", line ").value_or(0), "\t",
                                           Printable(After(*file, ", in ").value_or(""))));
    } else if (Holds(text, kOom)) {
      const bool was_raised =
          state.frames ||
          (IsException(text) && text.substr(0, text.find(':')).ends_with("Error")) ||
          text.starts_with(kOom);
      was_raised ? Fail(line.rank, text, state)
                 : Suspect({.kind = Caveat::Kind::kUnexplainedException,
                            .quote = std::string(text.substr(0, text.find(". Tried")))});
    } else if (state.frames && line.text.size() - text.size() <= 1 && IsException(text)) {
      Fail(line.rank, text, state);
    }
  }

  // torchrun names the rank that it first saw gone. That is sure only of a death that no launcher
  // and no watchdog brings about first.
  void ReadRootCause(std::string_view text) {
    constexpr size_t kLongestReport = 1024;
    const std::string_view report = After(text, kRootCause).value_or("").substr(0, kLongestReport);
    const auto rank = NumberAfter(After(report, "rank ").value_or(""), ": ");
    const auto signal =
        NumberAfter(After(report, "exitcode").value_or("").substr(0, 16), ": -").value_or(0);
    if (!report.empty()) Suspect({Caveat::Kind::kUnexplainedRankFailure});
    if (!rank || *rank >= kMaxRanks || (signal != SIGKILL && signal != SIGSEGV && signal != SIGBUS))
      return;
    std::optional<End>& end = evidence_.ranks[static_cast<Rank>(*rank)].end;
    if (!end || !end->Failed())
      end = End{.how = End::How::kKilled, .code = static_cast<int>(signal), .time = ++order_};
  }

 private:
  struct State {
    std::optional<std::vector<std::string>> frames;  // Of the open traceback, outermost first.
    bool is_chained = false;
  };

  void Suspect(Caveat sign) {
    if (!evidence_.trouble) evidence_.trouble = std::move(sign);
  }

  void Fail(Rank rank, std::string_view exception, State& state) {
    const std::vector<std::string> frames =
        std::exchange(state.frames, std::nullopt).value_or(std::vector<std::string>());
    const bool is_chained = std::exchange(state.is_chained, false);
    const bool is_oom = Holds(exception, kOom);
    const std::string_view message =
        exception.substr(0, is_oom ? exception.find(". Tried") : kLongestException);
    if (!is_oom && (rank == kNoRank || IsSymptom(exception))) {
      if (rank != kNoRank) evidence_.Skip(Skipped::kExceptionsOfWaitingRanks);
      return Suspect({.kind = Caveat::Kind::kUnexplainedException,
                      .ranks = rank == kNoRank ? std::vector<Rank>() : std::vector{rank},
                      .quote = std::string(message)});
    }
    if (rank == kNoRank && evidence_.nameless) return;
    RankEvidence& shown = rank == kNoRank ? evidence_.nameless.emplace() : evidence_.ranks[rank];
    const bool had_oom =
        std::ranges::any_of(shown.memory, [](const Action& action) { return action.Failed(); });
    if (shown.end && shown.end->Failed() && (!is_chained || had_oom)) return;
    if (frames.empty() && shown.has_timed_out) return;
    std::string stack;
    for (size_t i = frames.size(); i-- > 0 && frames.size() - i <= kMaxFrames;)
      absl::StrAppend(&stack, stack.empty() ? "" : "\n", frames[i]);
    shown.end = End{.code = 1,
                    .message = evidence_.texts.Add(message),
                    .stack = evidence_.texts.Add(stack),
                    .time = ++order_};
    if (!is_oom || had_oom) return;
    shown.memory.clear();
    AddOom(exception, *shown.end, shown, evidence_);
  }

  Evidence& evidence_;
  std::map<Rank, State> states_;
  uint64_t order_ = 0;
};

}  // namespace

bool HasFailures(std::string_view text) {
  return Holds(text, kOom) || Holds(text, kRootCause) ||
         (Holds(text, kTraceback) && Holds(text, "[rank"));
}

void ReadFailures(std::string_view text, Evidence& evidence) {
  TracebackReader reader(evidence);
  ForEachLine(text, [&](const LogLine& line) { reader.Read(line); });
  reader.ReadRootCause(text);
}

}  // namespace ranktape
