// Reads a text tape's declarations and blocks, and deals the actions out to the programs.

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/limits.h"
#include "tape/text/keywords.h"
#include "tape/text/programs.h"
#include "tape/text/text.h"

namespace ranktape {
namespace {

// With `repeat` unrolled, over all programs: about 3 GiB of memory.
constexpr uint64_t kMaxActions = 192'000'000;
// No two uses of a file are alike, so each takes the room of several other actions.
constexpr uint64_t kFileWeight = 6;
// Each takes some hundred bytes while the tape is read.
constexpr int64_t kMaxTextLines = 20'000'000;
constexpr int kMaxDepth = 32;
constexpr int kTabWidth = 8;

struct Line {
  int number = 0;
  int indent = 0;
  Words words;
};

// A statement, or a block of them.
struct Node {
  int line = 0;
  Statement statement;
  bool is_block = false;
  bool is_batch = false;
  uint64_t repeat = 1;
  std::vector<Node> children;
};

// How many statements the nodes unroll to, up to just over the limit.
uint64_t Unrolled(const std::vector<Node>& nodes) {
  uint64_t count = 0;
  for (const Node& node : nodes) {
    const uint64_t body = node.is_block                    ? 1 + Unrolled(node.children)
                          : node.statement.action.IsFile() ? kFileWeight
                                                           : 1;
    count = std::min(count + std::max<uint64_t>(node.repeat * body, 1), kMaxActions + 1);
  }
  return count;
}

class Parser {
 public:
  explicit Parser(std::string file) : file_(std::move(file)) {}

  absl::StatusOr<Job> Parse(std::string_view text) {
    RETURN_IF_ERROR(SplitLines(text));
    while (next_ < lines_.size()) {
      Line& line = lines_[next_++];
      RETURN_IF_ERROR(At(line.number, Declaration(line)));
    }
    if (job_.groups.empty()) return At(1, BadInput("not a tape: it must start with: ranks N"));
    lines_ = {};
    // Only now, so that a tape past a limit is refused before it has cost anything.
    for (const auto& [programs, nodes] : blocks_) {
      for (const int program : programs) RETURN_IF_ERROR(Deal(nodes, program));
    }
    JoinImplicitGroups();
    return std::move(job_);
  }

 private:
  // Adds the place to an error that has none yet.
  absl::Status At(int line, const absl::Status& status) const {
    if (status.ok() || absl::StartsWith(status.message(), file_ + ":")) return status;
    absl::string_view message = status.message();
    const char* gap = absl::ConsumePrefix(&message, "column ") ? ":" : ": ";
    return BadInput(absl::StrCat(file_, ":", line, gap, message));
  }

  absl::Status SplitLines(std::string_view text) {
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    if (text.find('\0') != text.npos) {
      return At(1, BadInput("not a tape: a text tape is UTF-8, and this file is binary or UTF-16 "
                            "with no byte-order mark"));
    }
    const char line_end = text.find('\n') == text.npos ? '\r' : '\n';
    if (std::ranges::count(text, line_end) > kMaxTextLines)
      return At(1, BadInput(absl::StrCat("the tape has more than ", kMaxTextLines, " lines")));
    int number = 0;
    const absl::string_view all(text.data(), text.size());
    for (const absl::string_view item : absl::StrSplit(all, line_end)) {
      const std::string raw = WithPlainSpaces({item.data(), item.size()});
      absl::StatusOr<Words> words = Words::Split(raw);
      RETURN_IF_ERROR(At(++number, words.status()));
      if (words->empty()) continue;
      int indent = 0;
      for (size_t i = 0; raw[i] == ' ' || raw[i] == '\t'; ++i) {
        indent += raw[i] == ' ' ? 1 : kTabWidth - indent % kTabWidth;
      }
      lines_.push_back({number, indent, *std::move(words)});
    }
    return absl::OkStatus();
  }

  absl::Status Declaration(Line& line) {
    Words& words = line.words;
    const bool colon = words.TakeColon();
    ASSIGN_OR_RETURN(std::string verb, words.Next("a declaration such as: ranks 4"));
    verb = Lower(verb);
    if (job_.groups.empty()) {
      if (verb != "ranks") return words.Error("not a tape: it must start with: ranks N");
      ASSIGN_OR_RETURN(const uint64_t count, words.Placed(ParseCount(words.Rest(), kMaxRanks)));
      job_.SetRanks(static_cast<int>(count));
      job_.transport = kDefaultTransport;
      builders_.resize(count);
      groups_["world"] = 0;
    } else if (verb == "rank" || verb == "helper" || (verb == "ranks" && colon)) {
      if (!colon) return words.Error("a block starts with a line that ends in a colon");
      return Block(line, verb == "helper");
    } else if (verb == "group") {
      RETURN_IF_ERROR(DeclareGroup(words));
    } else if (verb == "process") {
      RETURN_IF_ERROR(DeclareProcess(words));
    } else if (verb == "memory") {
      ASSIGN_OR_RETURN(job_.capacity, words.Placed(ParseBytes(words.Rest())));
    } else if (verb == "sends") {
      const std::string rule = Lower(words.Rest());
      if (rule != "eager" && rule != "rendezvous")
        return words.Error("expected eager or rendezvous");
      ChangeTransport(rule, job_.transport);
    } else if (verb == "transport") {
      job_.transport.waits &= ~kDefaultTransport.waits;
      if (!ApplyTransport(Lower(words.Rest()), job_.transport))
        return words.Error(std::string(kTransportHelp));
    } else if (verb == "ranks") {
      return words.Error("the number of ranks is given twice");
    } else {
      return words.Error(
          "'" + Printable(verb) + "' is not indented under a rank block" +
          Suggest(verb, {"rank", "helper", "group", "process", "memory", "sends", "transport"}));
    }
    return words.Finish();
  }

  absl::StatusOr<std::vector<Rank>> RankList(Words& words, bool allow_unknown) {
    std::vector<Rank> ranks;
    std::vector<bool> seen(job_.ranks);
    for (const absl::string_view piece : absl::StrSplit(words.Rest(), ',')) {
      const std::string item(piece);
      if (allow_unknown && item == "?") {
        ranks.push_back(kNoRank);
        continue;
      }
      ASSIGN_OR_RETURN(const auto ranges, words.Placed(ParseRanks(item)));
      for (Rank rank = ranges[0].first; rank <= ranges[0].second; ++rank) {
        if (rank >= job_.ranks) {
          return words.Error(absl::StrCat("there is no rank ", ranges[0].second, ": the tape has ",
                                          job_.ranks, " ranks, counted from 0"));
        }
        if (seen[rank]) return words.Error(absl::StrCat("rank ", rank, " is listed twice"));
        seen[rank] = true;
        ranks.push_back(rank);
      }
    }
    if (ranks.size() > kMaxRanks)
      return words.Error(absl::StrCat("the list has more than ", kMaxRanks, " ranks"));
    if ((listed_ += ranks.size()) <= kMaxMembers) return ranks;
    return words.Error(
        absl::StrCat("the tape's groups and blocks list more than ", kMaxMembers, " ranks in all"));
  }

  absl::Status DeclareGroup(Words& words) {
    ASSIGN_OR_RETURN(const std::string name, words.Next("the group's name"));
    absl::Status exists = words.Error("the group " + Printable(name) + " already exists");
    const bool is_gloo = words.Flag("gloo");
    const bool is_world = name == "world" && is_gloo;
    if (!is_world && !groups_.emplace(name, job_.groups.size()).second) return exists;
    ASSIGN_OR_RETURN(std::vector<Rank> members, RankList(words, true));
    if (is_world && members != job_.groups[0].members)
      return words.Error("the group world has all ranks, in order");
    if (is_world) job_.groups[0].is_gloo = true;
    if (!is_world) job_.groups.push_back({name, std::move(members), is_gloo});
    return absl::OkStatus();
  }

  absl::Status DeclareProcess(Words& words) {
    ASSIGN_OR_RETURN(const std::vector<Rank> ranks, RankList(words, false));
    for (const Rank rank : ranks) {
      if (std::exchange(job_.programs[rank].process, ranks[0] + 1) != 0)
        return words.Error(absl::StrCat("rank ", rank, " already has a process"));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<int>> DeclareHelper(Words& words) {
    Program helper{.actions = Actions(job_.table)};
    ASSIGN_OR_RETURN(helper.name, words.Next("the helper's name"));
    helper.is_command = words.Flag("command");
    helper.is_earlier = !helper.is_command && words.Flag("earlier");
    if (const auto owner = words.Key({"of"})) {
      ASSIGN_OR_RETURN(helper.owner, words.Placed(ParseCount(*owner, kMaxRanks)));
      if (helper.owner >= job_.ranks) return words.Error("there is no rank " + *owner);
    }
    job_.programs.push_back(helper);
    builders_.emplace_back();
    return std::vector<int>{static_cast<int>(job_.programs.size()) - 1};
  }

  absl::Status Block(Line& line, bool is_helper) {
    ASSIGN_OR_RETURN(std::vector<int> programs,
                     is_helper ? DeclareHelper(line.words) : RankList(line.words, false));
    RETURN_IF_ERROR(line.words.Finish());
    ASSIGN_OR_RETURN(std::vector<Node> nodes, Body(line.indent, 0, false));
    RETURN_IF_ERROR(Spend(Unrolled(nodes) * programs.size()));
    blocks_.emplace_back(std::move(programs), std::move(nodes));
    return absl::OkStatus();
  }

  absl::Status Spend(uint64_t count) {
    if ((size_ += count) <= kMaxActions) return absl::OkStatus();
    return BadInput(absl::StrCat("the tape unrolls to more than ", kMaxActions, " actions"));
  }

  absl::StatusOr<std::vector<Node>> Body(int outer_indent, int depth, bool in_batch) {
    std::vector<Node> nodes;
    const int indent = next_ < lines_.size() ? lines_[next_].indent : 0;
    while (next_ < lines_.size() && lines_[next_].indent > outer_indent) {
      Line& line = lines_[next_++];
      if (line.indent != indent) {
        return At(line.number, BadInput("the indentation matches no enclosing block"));
      }
      absl::StatusOr<Node> node = ParseNode(line, depth, in_batch);
      RETURN_IF_ERROR(At(line.number, node.status()));
      nodes.push_back(*std::move(node));
      line.words = {};
    }
    return nodes;
  }

  absl::StatusOr<Node> ParseNode(Line& line, int depth, bool in_batch) {
    Words& words = line.words;
    Node node{.line = line.number};
    ASSIGN_OR_RETURN(std::string verb, words.Next("an action"));
    verb = Lower(verb);
    node.is_batch = verb == "batch" || verb == "batch:";
    node.is_block = node.is_batch || verb == "repeat";
    if (!node.is_block) {
      ASSIGN_OR_RETURN(node.statement, ParseStatement(verb, words, groups_, job_));
      const Statement& statement = node.statement;
      if (in_batch && !statement.end && (statement.action.act != Act::kCall || statement.waits)) {
        return BadInput("a batch can hold only collectives, sends and receives");
      }
      node.statement.stored = Actions(job_.table);
      node.statement.stored.push_back(statement.action);
      return node;
    }
    if (!words.TakeColon()) return words.Error("a block starts with a line that ends in a colon");
    if (depth == kMaxDepth) return words.Error("blocks are nested too deeply");
    if (node.is_batch && in_batch) return words.Error("a batch cannot hold a batch");
    if (!node.is_batch) {
      ASSIGN_OR_RETURN(node.repeat, words.Placed(ParseCount(words.Rest(), kMaxActions)));
    }
    RETURN_IF_ERROR(words.Finish());
    ASSIGN_OR_RETURN(node.children, Body(line.indent, depth + 1, in_batch || node.is_batch));
    if (node.children.empty()) return BadInput("the block is empty: indent its lines under it");
    for (const Node& child : node.children) {
      if (child.statement.end) continue;
      const TextId thread = child.statement.action.thread;
      if (&child == node.children.data()) node.statement.action.thread = thread;
      if ((in_batch || node.is_batch) && thread != node.statement.action.thread)
        return BadInput("the calls of a batch must have one thread");
    }
    return node;
  }

  absl::Status Deal(const std::vector<Node>& nodes, int program) {
    ProgramBuilder& builder = builders_[program];
    for (const Node& node : nodes) {
      const auto add = [&](const Statement& statement) {
        return At(node.line, builder.Add(job_, program, statement));
      };
      const TextId thread = node.statement.action.thread;
      if (!node.is_block) RETURN_IF_ERROR(add(node.statement));
      if (node.is_batch)
        RETURN_IF_ERROR(add({.action = {.act = Act::kBatchBegin, .thread = thread}}));
      for (uint64_t i = 0; node.is_block && i < node.repeat; ++i) {
        RETURN_IF_ERROR(Deal(node.children, program));
      }
      if (node.is_batch && !builder.ended()) {
        RETURN_IF_ERROR(add({.action = {.act = Act::kBatchEnd, .thread = thread}}));
      }
    }
    return absl::OkStatus();
  }

  // A group that is used without `init` is joined first thing, in the order of declaration, by all
  // its members that have no `init` for it.
  void JoinImplicitGroups() {
    std::set<int> groups;
    for (const ProgramBuilder& builder : builders_) {
      groups.insert(builder.implicit_groups().begin(), builder.implicit_groups().end());
    }
    std::vector<std::vector<int>> joins(job_.ranks);
    for (const int group : groups) {
      for (const Rank rank : job_.groups[group].members) {
        if (rank != kNoRank) joins[rank].push_back(group);
      }
    }
    for (Rank rank = 0; rank < job_.ranks; ++rank) {
      Actions& actions = job_.programs[rank].actions;
      std::set<int> own;
      for (const size_t init : actions.Find(AnyOf(Act::kInit)))
        own.insert(actions.Peek(init).group);
      std::erase_if(joins[rank], [&](int group) { return own.contains(group); });
      if (joins[rank].empty()) continue;
      const Actions rest = std::exchange(actions, actions.Empty());
      for (const int group : joins[rank]) actions.push_back({.act = Act::kInit, .group = group});
      for (size_t i = 0; i < rest.size(); ++i) actions.Append(rest, i);
    }
  }

  std::string file_;
  std::vector<Line> lines_;
  size_t next_ = 0;
  uint64_t size_ = 0;
  uint64_t listed_ = 0;
  std::vector<std::pair<std::vector<int>, std::vector<Node>>> blocks_;  // With their programs.
  Job job_;
  GroupsByName groups_;
  std::vector<ProgramBuilder> builders_;
};

}  // namespace

absl::StatusOr<Job> ParseText(std::string_view text, const std::string& file) {
  return Parser(file).Parse(text);
}

}  // namespace ranktape
