// Writes one line of a program.

#include <csignal>

#include "absl/strings/str_cat.h"
#include "tape/text/keywords.h"
#include "tape/text/statements.h"
#include "tape/text/text.h"

namespace ranktape {
namespace {

std::string Key(const Job& job, const char* key, TextId value) {
  return value == 0 ? "" : absl::StrCat(" ", key, "=", Quote(job.texts[value]));
}

std::string GroupKey(const Job& job, const Action& action) {
  return action.group == 0 ? "" : " group=" + Quote(job.groups[action.group].name);
}

// Whether the framework's shape describes just what NCCL was given.
bool ShapeFits(const Job& job, const Action& call) {
  const absl::StatusOr<uint64_t> count = CountElements(job.texts[call.shape()]);
  return count.ok() && *count == call.count();
}

std::string PrintTensor(const Job& job, const Action& call) {
  return std::string(Info(call.dtype).name) +
         (ShapeFits(job, call) ? job.texts[call.shape()] : absl::StrCat("[", call.count(), "]"));
}

std::string PrintCall(const Job& job, const Action& call) {
  const OperationInfo& info = Info(call.operation);
  std::string place = GroupKey(job, call) + Key(job, "stream", call.stream) +
                      (call.Has(kInGraph) ? " graph" : "") + (call.Has(kLost) ? " lost" : "");
  for (const auto& [word, flag] : kGuardWords) {
    if (call.Has(flag)) place += " " + std::string(word);
  }
  if (call.outer == Operation::kBarrier && call.operation == Operation::kAllReduce &&
      call.reduction == Reduction::kSum && !call.Has(kContinues)) {
    const bool usual = call.dtype == Dtype::kF32 && call.count() == 1;
    return "barrier " + (usual ? "" : PrintTensor(job, call) + " ") + "async" + place;
  }
  std::string text = std::string(info.name) + " " + PrintTensor(job, call);
  if (info.peer != Peer::kNone) {
    const Rank peer = job.groups[call.group].members[Index(call.peer)];
    absl::StrAppend(&text,
                    info.peer == Peer::kRoot ? " root=" : " peer=", peer == kNoRank ? "?" : "",
                    peer == kNoRank ? Index(call.peer) : peer);
  }
  if (info.reduces && call.reduction != Reduction::kSum) {
    text += " op=" + std::string(Name(call.reduction));
  }
  if (call.tag() != 0) absl::StrAppend(&text, " tag=", call.tag());
  text += place;
  if (call.Has(kUneven) != IsExchange(call.operation))
    text += call.Has(kUneven) ? " uneven" : " even";
  if (!ShapeFits(job, call) && CountElements(job.texts[call.shape()]).ok()) {
    text += " shape=" + job.texts[call.shape()];
  }
  if (call.Shown() != call.operation) text += " as=" + std::string(Info(call.outer).name);
  return call.Has(kContinues) ? text + " continues" : text;
}

std::string PrintArguments(const Job& job, const Action& action) {
  const std::string name = " " + Quote(job.texts[action.Subject()]);
  const std::string size = " " + FormatBytes(action.bytes());
  const std::string stream = Key(job, "stream", action.stream);
  const std::string device =
      action.device == kNoRank ? "" : absl::StrCat(" device=", action.device);
  switch (action.act) {
    case Act::kStream:
      return " " + Quote(job.texts[action.stream]) + (action.Has(kBlocking) ? " blocking" : "");
    case Act::kCaptureBegin:
      return action.Has(kMay) ? " relaxed" : "";
    case Act::kPost:
    case Act::kAwait:
      return action.label() == 0 ? "" : name;
    case Act::kQuery:
    case Act::kSync:
      if (action.Has(kDevice)) return "";
      if (action.Has(kEvent)) return Key(job, "event", action.event());
      return stream.empty() ? " stream=default" : stream;
    case Act::kAlloc: {
      std::string text = name + size;
      for (const auto& [layer, flag] : kLayers) {
        if (action.Has(flag)) text += " " + std::string(layer);
      }
      return text + device + stream + (action.Failed() ? " fails" : "");
    }
    case Act::kOpen:
      return name + " " + std::string(kModes[static_cast<int>(action.mode)]);
    case Act::kWrite:
    case Act::kRead:
      return name + size + (action.Has(kMapped) ? " mapped" : "");
    case Act::kRename:
    case Act::kLink:
      return name + " " + Quote(job.texts[action.new_path()]) +
             (action.Has(kSymbolic) ? " symbolic" : "");
    case Act::kState:
      return name + " " + Quote(job.texts[action.state_type()]) + " " +
             std::string(kMoments[static_cast<int>(action.moment())]);
    case Act::kOmittedSteps:
    case Act::kOmittedCalls:
      return absl::StrCat(" ", action.omitted(),
                          action.act == Act::kOmittedSteps ? " steps" : " calls");
    case Act::kError:
      return absl::StrCat(name, " ", action.result(), Key(job, "reason", action.reason()));
    case Act::kNewGroup:
      return name + " " + Quote(job.texts[action.members()]);
    case Act::kSignal:
      return " " + SignalName(action.signal());
    case Act::kStep:
    case Act::kCaptureEnd:
      return "";
    case Act::kInit:
      return GroupKey(job, action) + device + (action.Has(kWaited) ? " nonblocking" : "");
    case Act::kSplit:
    case Act::kDestroy:
    case Act::kAbort:
      return GroupKey(job, action);
    default:
      return name + stream;
  }
}

}  // namespace

std::string DescribeCall(const Job& job, const Action& call) {
  std::string name(Info(call.Shown()).name);
  return call.outer == Operation::kBarrier ? name : name + " " + PrintTensor(job, call);
}

std::string PrintAction(const Job& job, const Action& action) {
  const std::string place = Key(job, "thread", action.thread) +
                            (action.turn != 0 ? absl::StrCat(" turn=", action.turn) : "") +
                            Key(job, "site", action.site);
  if (action.act == Act::kCall) return PrintCall(job, action) + place;
  // The job went on without what it had waited for.
  if (action.failure() != GlooFailure::kNone && action.act != Act::kInit) return "";
  for (const auto& [verb, act] : kVerbs) {
    if (act != action.act) continue;
    std::string text = std::string(verb) + PrintArguments(job, action);
    if (action.IsFile() && action.Failed()) text += " fails=" + ErrnoName(action.os_error());
    return text + place;
  }
  return "";
}

std::string PrintEnd(const Job& job, const End& end) {
  const std::string details = Key(job, "message", end.message) + Key(job, "site", end.site);
  switch (end.how) {
    case End::How::kExited:
      return end.code == 0 && end.site == 0 ? "" : absl::StrCat("exit ", end.code, details);
    case End::How::kKilled:
      return "die signal=" + SignalName(EndsProcess(end.code) ? end.code : SIGKILL) + details;
    case End::How::kBusy:
      return "stall" + Key(job, "site", end.site);
    default:
      return "cut";
  }
}

}  // namespace ranktape
