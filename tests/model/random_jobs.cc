#include "tests/model/random_jobs.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tape/format/transport.h"

namespace ranktape {
namespace {

using absl::StrCat;

template <typename List>
auto Pick(const List& list, int number) {
  return *(std::begin(list) + number % std::size(list));
}

std::string OneOf(std::initializer_list<const char*> words, int number) {
  return Pick(words, number);
}

// Every preset, and half of the time with one more rule.
std::string TransportOf(const Draw& layout) {
  return std::string(Pick(kPresets, layout[1]).name) +
         OneOf({"", ",rendezvous", "", ",eager", "", ",order", "", ",destroy", "", ",roots", "",
                ",first-use"},
               layout[4]);
}

class Builder {
 public:
  explicit Builder(const Draw& layout)
      : ranks_(2 + layout[0] % 3), transport_(TransportOf(layout)) {
    programs_.resize(ranks_);
    std::vector<int> all(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) all[rank] = rank;
    groups_ = {{"world", all}, {"twin", all}, {"ends", {ranks_ - 1, 0}}};
    Add(all, "stream old blocking");
  }

  // One of the step's moves, which is `line` of the source.
  void Move(const Draw& draw, int line) {
    site_ = StrCat(" site=job.py:", line);
    const auto [kind, a, b, c, d, e] = draw;
    const Group group = Pick(groups_, a);
    const std::string place = StrCat(" group=", group.name, " stream=", Stream(b));
    const std::vector<int>& members = group.members;
    const std::vector<int>& all = groups_[0].members;
    switch (kind % 16) {
      case 0:
      case 1:
      case 2:
        return Add(members, Collective(group, c, d, e) + place);
      case 3:
        return Add(members, "barrier" + place);
      case 4:
        return Message(group, c, d, place);
      case 5:
      case 6:
        return Ring(group, d, kind % 16 == 5, place);
      case 7:
        return Add(all, "sync");
      case 8:
        return Add(members, "sync stream=" + Stream(b));
      case 9:
        Add(members, "record ready stream=" + Stream(b));
        return Add(members, c % 2 == 0 ? "wait ready stream=" + Stream(d) : "sync event=ready");
      case 10: {
        const std::string layer = OneOf({"", " tensor", " pooled"}, c);
        Add(all, StrCat("alloc block ", OneOf({"1MiB", "8MiB"}, d), layer));
        Add(members, "all_reduce f32[32]" + place);
        return Add(all, "free block");
      }
      case 11:
        // A graph's calls connect while it is captured, which a tape does not show.
        Add(members, "all_reduce f32[4]" + place);
        Add(members, "begin_capture");
        Add(members, "end_capture");
        return Add(members, "all_reduce f32[4] graph" + place);
      case 12:
        Add(members, "post");
        Add(members, "all_gather i64[2] thread=saver" + place);
        Add(members, "sync thread=saver stream=" + Stream(b));
        return Add(members, "await");
      case 13:
        return Checkpoint(c, d);
      case 14:
        return Add(members, "split group=" + group.name);
      default:
        return Batch(members, {"all_reduce f32[8]" + place, "all_gather f16[4]" + place});
    }
  }

  void EndStep() {
    site_ = " site=job.py:90";
    Add(groups_[0].members, "step");
  }

  void Leave(int how) {
    site_ = " site=job.py:99";
    if (how % 4 > 0) Add(groups_[0].members, "barrier");
    if (how % 4 > 1) Add(groups_[0].members, OneOf({"destroy", "abort"}, how));
  }

  void Spoil(const Draw& draw) {
    const auto [kind, a, b, c, d, e] = draw;
    const int rank = a % ranks_;
    std::vector<std::string>& program = programs_[rank];
    const auto at = program.begin() + Choose(program, b, kind % 12 < 5);
    const std::string line = at == program.end() ? "" : *at;
    const bool is_call = IsCall(line);
    switch (kind % 12) {
      case 0:
        if (is_call) program.erase(at);
        return;
      case 1:
        if (is_call) program.insert(at, c % 2 == 0 ? line : "all_reduce f32[8] site=odd.py:1");
        return;
      case 2:
        if (const auto next = is_call ? std::find_if(at + 1, program.end(), IsCall) : program.end();
            next != program.end()) {
          std::iter_swap(at, next);
        }
        return;
      case 3:
        if (is_call) *at = absl::StrReplaceAll(line, {{"]", ",2]"}});
        return;
      case 4:
        if (is_call) *at = absl::StrReplaceAll(line, {{"f32", "i32"}, {"op=sum", "op=max"}});
        return;
      case 5:
      case 6:
        program.erase(at, program.end());
        program.push_back(OneOf({"exit site=odd.py:2", "exit 1 message=Bad site=odd.py:3",
                                 "die site=odd.py:4", "stall site=odd.py:5", "cut"},
                                c));
        return;
      case 7:
        return faults_.push_back(
            StrCat(OneOf({"kill", "kill when=inside", "freeze", "exit", "skip-call", "extra-call",
                          "swap-calls", "change-call", "cuda-error", "nccl-error", "abort-comm"},
                         c / 6),
                   " rank=", rank, " call=", c % 6));
      case 8:
      case 9:
        program.insert(at, "alloc spike 64MiB pooled site=job.py:80");
        return faults_.push_back(
            StrCat("oom rank=", rank, " min=64MiB then=", OneOf({"crash", "skip-step"}, kind)));
      case 10:
        return faults_.push_back(StrCat(OneOf({"read-during-write", "disk-full", "kill when=inside",
                                               "write-during-read", "io-error on=read"},
                                              c),
                                        " path=*/model.*"));
      default:
        program.insert(at, c % 2 == 0 ? "alloc huge 2GiB site=odd.py:6"
                                      : "begin_capture site=odd.py:7\n  query stream=side "
                                        "thread=watchdog site=odd.py:8\n  end_capture");
    }
  }

  RandomJob Finish() const {
    std::string tape = StrCat("ranks ", ranks_, "\nmemory 1GiB\ntransport ", transport_, "\n");
    for (size_t i = 1; i < groups_.size(); ++i) {
      absl::StrAppend(&tape, "group ", groups_[i].name, " ", absl::StrJoin(groups_[i].members, ","),
                      "\n");
    }
    for (int rank = 0; rank < ranks_; ++rank)
      absl::StrAppend(&tape, "rank ", rank, ":\n  ", absl::StrJoin(programs_[rank], "\n  "), "\n");
    return {tape, faults_};
  }

 private:
  struct Group {
    std::string name;
    std::vector<int> members;
  };

  static std::string Stream(int number) { return OneOf({"default", "side", "old"}, number); }
  // Every transport buffers the first, most the second, and only some the third.
  static std::string Payload(int number) {
    return OneOf({"f32[8]", "f32[200000]", "f32[600000]"}, number);
  }

  static bool IsCall(const std::string& line) {
    return !line.starts_with("batch") &&
           (line.find('[') != std::string::npos || line.starts_with("barrier"));
  }

  // A place after the first line, and before the program leaves its group or ends.
  static size_t Choose(const std::vector<std::string>& program, int number, bool wants_call) {
    std::vector<size_t> places;
    bool in_capture = false;
    for (size_t i = 1; i < program.size(); ++i) {
      if (!in_capture && (!wants_call || IsCall(program[i]))) places.push_back(i);
      in_capture = program[i].starts_with("begin_capture site=job");
    }
    return places.empty() ? 1 : Pick(places, number);
  }

  static std::string Collective(const Group& group, int kind, int size, int root) {
    const std::string name = OneOf({"all_reduce", "broadcast", "all_gather", "reduce_scatter",
                                    "reduce", "all_to_all", "gather", "scatter"},
                                   kind);
    const bool has_root =
        name == "broadcast" || name == "reduce" || name == "gather" || name == "scatter";
    return StrCat(name, " ", OneOf({"f32[8]", "f32[64,64]", "bf16[128]"}, size),
                  name.find("reduce") != std::string::npos ? " op=sum" : "",
                  has_root ? StrCat(" root=", Pick(group.members, root)) : "");
  }

  void Add(const std::vector<int>& ranks, const std::string& line) {
    for (const int rank : ranks) programs_[rank].push_back(line + site_);
  }

  void Batch(const std::vector<int>& ranks, const std::vector<std::string>& lines) {
    Add(ranks, "batch:\n    " + absl::StrJoin(lines, site_ + "\n    "));
  }

  void Message(const Group& group, int sender, int size, const std::string& place) {
    const int from = Pick(group.members, sender);
    const int to = Pick(group.members, sender + 1);
    Add({from}, StrCat("send ", Payload(size), " peer=", to, place));
    Add({to}, StrCat("recv ", Payload(size), " peer=", from, place));
  }

  // Outside a batch, every member sends first. That works only while sends are eager.
  void Ring(const Group& group, int size, bool in_batch, const std::string& place) {
    const int count = static_cast<int>(group.members.size());
    for (int i = 0; i < count; ++i) {
      const std::vector<std::string> lines = {
          StrCat("send ", Payload(size), " peer=", Pick(group.members, i + 1), place),
          StrCat("recv ", Payload(size), " peer=", Pick(group.members, i + count - 1), place)};
      Batch({group.members[i]}, lines);
      if (in_batch) continue;
      for (const std::string& line : lines) Add({group.members[i]}, line);
    }
  }

  void Checkpoint(int form, int reader) {
    const bool in_place = form % 2 == 0;
    Add({0}, in_place ? "write out/model.pt 64KiB" : "write out/model.tmp 64KiB");
    if (!in_place) Add({0}, "rename out/model.tmp out/model.pt");
    if (form % 4 < 3) Add(groups_[0].members, "barrier");
    Add({reader % ranks_}, "read out/model.pt 64KiB");
  }

  int ranks_;
  std::string transport_;
  std::vector<Group> groups_;
  std::vector<std::vector<std::string>> programs_;
  std::vector<std::string> faults_;
  std::string site_;
};

}  // namespace

RandomJob MakeJob(const Draw& layout, const std::vector<Draw>& moves,
                  const std::vector<Draw>& flaws) {
  Builder builder(layout);
  for (int step = 0; step <= layout[2] % 4; ++step) {
    for (size_t i = 0; i < moves.size(); ++i) builder.Move(moves[i], 10 + static_cast<int>(i));
    builder.EndStep();
  }
  builder.Leave(layout[3]);
  for (const Draw& flaw : flaws) builder.Spoil(flaw);
  return builder.Finish();
}

}  // namespace ranktape
