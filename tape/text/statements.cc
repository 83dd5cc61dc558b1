// Reads one line of a program.

#include "tape/text/statements.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tape/text/keywords.h"

namespace ranktape {
namespace {

class StatementParser {
 public:
  StatementParser(Words& words, const GroupsByName& groups, Job& job)
      : words_(words), groups_(groups), job_(job) {}

  absl::StatusOr<Statement> Parse(const std::string& verb) {
    RETURN_IF_ERROR(Dispatch(verb));
    action_.site = job_.texts.Add(words_.Key({"site"}).value_or(""));
    if (statement_.end) statement_.end->site = action_.site;
    // An end is the whole process's, whichever thread brings it.
    if (statement_.end) words_.Key({"thread"});
    if (!statement_.end) RETURN_IF_ERROR(Order());
    RETURN_IF_ERROR(words_.Finish());
    return statement_;
  }

 private:
  absl::Status Order() {
    const std::string thread = words_.Key({"thread"}).value_or("main");
    if (thread != "main") action_.thread = job_.texts.Add(thread);
    if (const auto turn = words_.Key({"turn"})) {
      ASSIGN_OR_RETURN(action_.turn, words_.Placed(ParseCount(*turn, INT32_MAX)));
    }
    return absl::OkStatus();
  }

  absl::Status Dispatch(const std::string& verb) {
    if (const Operation op = OperationNamed(verb); op != Operation::kNone) return Call(op);
    std::vector<std::string> known = {"repeat", "batch"};
    for (const auto& [name, act] : kVerbs) {
      if (name == verb) return Other(act);
      if (known.back() != name) known.emplace_back(name);
    }
    for (const auto& [name, how] : kEnds) {
      if (name == verb) return Ending(how);
      known.emplace_back(name);
    }
    for (size_t i = 1; i < kOperations.size(); ++i) known.emplace_back(kOperations[i].name);
    return words_.Error("unknown action '" + Printable(verb) + "'" + Suggest(verb, known));
  }

  absl::Status Call(Operation operation) {
    action_.act = Act::kCall;
    RETURN_IF_ERROR(GroupKey());
    StreamKey();
    if (words_.Flag("graph")) action_.flags |= kInGraph;
    if (words_.Flag("lost")) action_.flags |= kLost;
    for (const auto& [word, flag] : kGuardWords) action_.flags |= words_.Flag(word) ? flag : 0;
    if (operation == Operation::kBarrier) {
      action_.operation = Operation::kAllReduce;
      action_.outer = operation;
      action_.set_count(1);
      statement_.waits = !words_.Flag("async");
      return words_.HasNext() ? Tensor() : absl::OkStatus();
    }
    action_.operation = operation;
    if (words_.Flag("continues")) action_.flags |= kContinues;
    if (IsExchange(operation) ? !words_.Flag("even")
                              : MayBeUneven(operation) && words_.Flag("uneven")) {
      action_.flags |= kUneven;
    }
    RETURN_IF_ERROR(Tensor());
    if (const auto shape = words_.Key({"shape"})) {
      RETURN_IF_ERROR(words_.Placed(CountElements(*shape)).status());
      action_.set_shape(job_.texts.Add(*shape));
    }
    if (const auto outer = words_.Key({"as"})) {
      action_.outer = OperationNamed(Lower(*outer));
      if (action_.outer == Operation::kNone) return words_.Error("as= needs the name of a call");
    }
    if (Info(operation).reduces) {
      ASSIGN_OR_RETURN(const size_t index,
                       Choose(words_.Key({"op", "reduce"}).value_or("sum"), kReductions));
      action_.reduction = static_cast<Reduction>(index);
    }
    if (const auto tag = IsPointToPoint(operation) ? words_.Key({"tag"}) : std::nullopt) {
      if (!job_.groups[action_.group].is_gloo) return words_.Error("only a gloo group has tags");
      ASSIGN_OR_RETURN(const uint64_t number, words_.Placed(ParseCount(*tag, UINT32_MAX)));
      action_.set_tag(number);
    }
    return Info(operation).peer == Peer::kNone ? absl::OkStatus() : PeerKey();
  }

  absl::Status Tensor() {
    ASSIGN_OR_RETURN(const std::string text, words_.Next("a type and shape such as f32[8,1024]"));
    const size_t bracket = text.find('[');
    if (bracket == std::string::npos) {
      return words_.Error("'" + Printable(text) + "' is not a type and shape such as f32[8,1024]");
    }
    std::string name = Lower(text.substr(0, bracket));
    if (name.starts_with("torch.")) name.erase(0, name.find('.') + 1);
    if (name.starts_with("fp")) name.erase(1, 1);
    std::vector<std::string_view> names;
    for (const DtypeInfo& dtype : kDtypes) {
      if (name == dtype.long_name) name = dtype.name;
      names.push_back(dtype.name);
    }
    ASSIGN_OR_RETURN(const size_t index, Choose(name, names));
    action_.dtype = static_cast<Dtype>(index);
    ASSIGN_OR_RETURN(const uint64_t count, words_.Placed(CountElements(text.substr(bracket))));
    action_.set_count(count);
    action_.set_shape(job_.texts.Add(text.substr(bracket)));
    return absl::OkStatus();
  }

  absl::Status PeerKey() {
    const bool is_root = Info(action_.operation).peer == Peer::kRoot;
    const bool sends = action_.operation == Operation::kSend;
    const auto text = is_root ? words_.Key({"root"})
                              : words_.Key({"peer", sends ? "to" : "from", sends ? "dst" : "src"});
    if (!text) return words_.Error(is_root ? "root=RANK is missing" : "peer=RANK is missing");
    if (text->starts_with('?')) {
      const int last = job_.groups[action_.group].size() - 1;
      ASSIGN_OR_RETURN(const uint64_t member, words_.Placed(ParseCount(text->substr(1), last)));
      action_.peer = Member{static_cast<int>(member)};
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const uint64_t rank, words_.Placed(ParseCount(*text, kMaxRanks)));
    const Group& group = job_.groups[action_.group];
    action_.peer = group.MemberOf(static_cast<Rank>(rank));
    if (Index(action_.peer) >= 0) return absl::OkStatus();
    return words_.Error(absl::StrCat("rank ", rank, " is not in the group ", Printable(group.name),
                                     ", which has ranks ", FormatRanks(group.members)));
  }

  absl::Status Other(Act act) {
    action_.act = act;
    if (action_.IsFile()) return File();
    switch (act) {
      case Act::kStream: {
        ASSIGN_OR_RETURN(action_.stream, NextText("the stream's name"));
        if (words_.Flag("blocking")) action_.flags |= kBlocking;
        return absl::OkStatus();
      }
      case Act::kEventRecord:
      case Act::kEventWait:
        StreamKey();
        return Name("the event's name", &Action::set_event);
      case Act::kCaptureBegin:
        if (words_.Flag("relaxed")) action_.flags |= kMay;
        return absl::OkStatus();
      case Act::kPost:
      case Act::kAwait:
        return words_.HasNext() ? Name("a name", &Action::set_label) : absl::OkStatus();
      case Act::kQuery:
      case Act::kSync:
        if (const auto event = words_.Key({"event"})) {
          action_.flags |= kEvent;
          action_.set_event(job_.texts.Add(*event));
        } else if (!StreamKey() && act == Act::kSync) {
          action_.flags |= kDevice;
        }
        return absl::OkStatus();
      case Act::kAlloc:
        RETURN_IF_ERROR(Name("the allocation's name", &Action::set_allocation));
        RETURN_IF_ERROR(Size());
        for (const auto& [name, flag] : kLayers) {
          if (!action_.Has(kTensor) && words_.Flag(name)) action_.flags |= flag;
        }
        if (action_.Has(kPooled)) StreamKey();
        if (words_.Flag("fails")) action_.set_result(kOutOfMemory);
        return DeviceKey();
      case Act::kFree:
        StreamKey();
        return Name("the allocation's name", &Action::set_allocation);
      case Act::kError: {
        RETURN_IF_ERROR(Name("the name of a CUDA or NCCL function", &Action::set_function));
        if (job_.texts[action_.function()].starts_with("nccl")) action_.flags |= kNccl;
        ASSIGN_OR_RETURN(const uint64_t result, Number("its result", INT32_MAX));
        action_.set_result(static_cast<int32_t>(result));
        action_.set_reason(job_.texts.Add(words_.Key({"reason"}).value_or("")));
        return absl::OkStatus();
      }
      case Act::kStoreWait:
        return Name("the key", &Action::set_label);
      case Act::kNewGroup:
        RETURN_IF_ERROR(Name("the group's name", &Action::set_label));
        return Name("its ranks", &Action::set_members);
      case Act::kSignal: {
        ASSIGN_OR_RETURN(const std::string name, words_.Next("a signal such as TERM"));
        ASSIGN_OR_RETURN(const int signal, words_.Placed(ParseSignal(name)));
        action_.set_signal(signal);
        return absl::OkStatus();
      }
      case Act::kHandling:
      case Act::kThreadDied:
        return Name("the exception", &Action::set_exception);
      case Act::kState:
        return State();
      case Act::kOmittedSteps:
        return Omitted();
      case Act::kStep:
      case Act::kCaptureEnd:
        return absl::OkStatus();
      case Act::kInit:
        if (words_.Flag("nonblocking")) action_.flags |= kWaited;
        RETURN_IF_ERROR(DeviceKey());
        return GroupKey();
      default:
        return GroupKey();
    }
  }

  absl::Status State() {
    RETURN_IF_ERROR(Name("the state's name", &Action::set_state_name));
    RETURN_IF_ERROR(Name("a type and shape such as f32[8,1024]", &Action::set_state_type));
    ASSIGN_OR_RETURN(const std::string moment, words_.Next("loaded or first-step"));
    ASSIGN_OR_RETURN(const size_t index, Choose(moment, kMoments));
    action_.set_moment(static_cast<StateMoment>(index));
    return absl::OkStatus();
  }

  absl::Status Omitted() {
    ASSIGN_OR_RETURN(const uint64_t omitted, Number("how many", kMaxBytes));
    ASSIGN_OR_RETURN(const std::string what, words_.Next("steps or calls"));
    ASSIGN_OR_RETURN(const size_t index, Choose(what, kOmissions));
    action_.act = index == 0 ? Act::kOmittedSteps : Act::kOmittedCalls;
    action_.set_omitted(omitted);
    return absl::OkStatus();
  }

  absl::Status File() {
    RETURN_IF_ERROR(Path("a path", &Action::set_path));
    if (action_.act == Act::kRename || action_.act == Act::kLink)
      RETURN_IF_ERROR(Path("the new path", &Action::set_new_path));
    if (action_.act == Act::kLink && words_.Flag("symbolic")) action_.flags |= kSymbolic;
    if (action_.act == Act::kRead && words_.Flag("mapped")) action_.flags |= kMapped;
    if (action_.act == Act::kWrite || action_.act == Act::kRead) RETURN_IF_ERROR(Size());
    if (action_.act == Act::kOpen) {
      ASSIGN_OR_RETURN(const std::string mode, words_.Next("read, write, append or update"));
      ASSIGN_OR_RETURN(const size_t index, Choose(mode, kModes));
      action_.mode = static_cast<OpenMode>(index);
    }
    const auto error = words_.Key({"fails"});
    if (!error) return absl::OkStatus();
    action_.set_os_error(ErrnoNamed(*error).value_or(0));
    if (action_.Failed()) return absl::OkStatus();
    return words_.Error("fails= needs an error name such as ENOSPC");
  }

  absl::Status Ending(End::How how) {
    End& end = statement_.end.emplace(End{.how = how});
    if (how == End::How::kExited && words_.HasNext()) {
      ASSIGN_OR_RETURN(end.code, Number("an exit code", 255));
    }
    if (how == End::How::kKilled) {
      const std::string signal = words_.Key({"signal"}).value_or("KILL");
      ASSIGN_OR_RETURN(end.code, words_.Placed(ParseSignal(signal)));
      if (!EndsProcess(end.code)) return words_.Error("that signal does not end a process");
    }
    if (end.IsGone()) end.message = job_.texts.Add(words_.Key({"message"}).value_or(""));
    return absl::OkStatus();
  }

  absl::Status GroupKey() {
    const auto name = words_.Key({"group"});
    if (!name) return absl::OkStatus();
    const auto group = groups_.find(*name);
    if (group == groups_.end()) {
      return words_.Error("unknown group '" + Printable(*name) +
                          "'; declare it first with: group NAME RANKS");
    }
    action_.group = group->second;
    return absl::OkStatus();
  }

  absl::Status DeviceKey() {
    const auto rank = words_.Key({"device", "gpu"});
    if (!rank) return absl::OkStatus();
    ASSIGN_OR_RETURN(action_.device, words_.Placed(ParseCount(*rank, kMaxRanks)));
    if (action_.device < job_.ranks) return absl::OkStatus();
    return words_.Error("device= names a GPU by its rank, and there is no rank " + *rank);
  }

  bool StreamKey() {
    const auto name = words_.Key({"stream"});
    if (name && *name != "default") action_.stream = job_.texts.Add(*name);
    return name.has_value();
  }

  absl::StatusOr<TextId> NextText(std::string_view what) {
    ASSIGN_OR_RETURN(const std::string name, words_.Next(what));
    if (name.empty()) return words_.Error("expected " + std::string(what));
    return job_.texts.Add(name);
  }

  using TextSetter = Action& (Action::*)(TextId);

  absl::Status Name(std::string_view what, TextSetter set) {
    ASSIGN_OR_RETURN(const TextId id, NextText(what));
    (action_.*set)(id);
    return absl::OkStatus();
  }

  absl::Status Path(std::string_view what, TextSetter set) {
    ASSIGN_OR_RETURN(TextId id, NextText(what));
    while (job_.texts[id].starts_with("./") && job_.texts[id].size() > 2)
      id = job_.texts.Add(job_.texts[id].substr(2));
    (action_.*set)(id);
    return absl::OkStatus();
  }

  absl::Status Size() {
    ASSIGN_OR_RETURN(const std::string size, words_.Next("a size such as 4MiB"));
    ASSIGN_OR_RETURN(const uint64_t bytes, words_.Placed(ParseBytes(size)));
    action_.set_bytes(bytes);
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Number(std::string_view what, uint64_t limit) {
    ASSIGN_OR_RETURN(const std::string text, words_.Next(what));
    return words_.Placed(ParseCount(text, limit));
  }

  template <typename Names>
  absl::StatusOr<size_t> Choose(const std::string& word, const Names& names) {
    const auto found = std::find(names.begin(), names.end(), Lower(word));
    if (found != names.end()) return found - names.begin();
    return words_.Error("unknown word '" + Printable(word) + "'" +
                        Suggest(word, {names.begin(), names.end()}));
  }

  Words& words_;
  const GroupsByName& groups_;
  Job& job_;
  Statement statement_;
  Action& action_ = statement_.action;
};

}  // namespace

absl::StatusOr<uint64_t> CountElements(const std::string& shape) {
  if (!shape.starts_with('[') || !shape.ends_with(']')) {
    return BadInput("'" + Printable(shape) + "' is not a shape such as [8,1024]");
  }
  uint64_t count = 1;
  if (shape.size() == 2) return count;
  const std::vector<std::string> sizes = absl::StrSplit(shape.substr(1, shape.size() - 2), ',');
  for (const std::string& text : sizes) {
    ASSIGN_OR_RETURN(const uint64_t size, ParseCount(text, kMaxBytes));
    if (__builtin_mul_overflow(count, size, &count) || count > kMaxBytes / sizeof(double)) {
      return BadInput("the shape " + shape + " has too many elements");
    }
  }
  return count;
}

absl::StatusOr<Statement> ParseStatement(const std::string& verb, Words& words,
                                         const GroupsByName& groups, Job& job) {
  return StatementParser(words, groups, job).Parse(verb);
}

}  // namespace ranktape
