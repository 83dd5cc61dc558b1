#include "analysis/report/diff/comparison.h"

#include <algorithm>
#include <map>
#include <span>

#include "absl/strings/str_cat.h"
#include "analysis/report/diff/tokens.h"
#include "base/words.h"
#include "tape/text/statements.h"

namespace ranktape::comparison {
namespace {

using Span = std::span<const Token>;

// After a difference, the two are taken to be in line again where so many tokens are equal.
constexpr size_t kAnchor = 4;
// How many tokens the search may pass over. It takes the square of that, so its total is bounded
// too, and beyond that tokens are compared where they stand.
constexpr size_t kWidestSearch = 256;
constexpr uint64_t kSearchBudget = 200'000'000;

bool Anchors(Span a, Span b) {
  const size_t count = std::min({kAnchor, a.size(), b.size()});
  if (count == 0) return a.size() == b.size();
  return std::equal(a.begin(), a.begin() + count, b.begin(),
                    [](const Token& x, const Token& y) { return x.value == y.value; });
}

class Comparer {
 public:
  Comparer(const Job& first, const Job& second, bool minds_graphs)
      : jobs_{&first, &second},
        tokenizers_{Tokenizer(first, minds_graphs), Tokenizer(second, minds_graphs)} {
    for (const std::string_view name : kTopicNames) result_.tallies.push_back({std::string(name)});
    result_.tallies.push_back({"ends"});
  }

  Comparison Run() && {
    const auto rank_of = [&](int side, Rank rank) {
      return rank < jobs_[side]->ranks ? &jobs_[side]->programs[rank] : nullptr;
    };
    for (Rank rank = 0; rank < std::max(jobs_[0]->ranks, jobs_[1]->ranks); ++rank)
      Add({rank_of(0, rank), rank_of(1, rank)}, {.ranks = {rank}});
    for (const auto& [key, pair] : PairHelpers()) {
      const auto& [name, owner, nth] = key;
      Add(pair, {.ranks = owner == kNoRank ? std::vector<Rank>() : std::vector<Rank>{owner},
                 .helper = name});
    }
    std::erase_if(result_.tallies, [](const Comparison::Tally& tally) {
      return tally.matched + tally.changed + tally.missing + tally.added == 0;
    });
    std::ranges::stable_sort(result_.differences, {}, [](const Comparison::Difference& one) {
      // What only stops early is more often the consequence.
      return std::tuple(one.is_minor, !one.helper.empty(), one.step, one.call, one.kind == "ends",
                        one.second.empty());
    });
    return std::move(result_);
  }

 private:
  using Pair = std::array<const Program*, 2>;
  using HelperKey = std::tuple<std::string, Rank, int>;

  std::map<HelperKey, Pair> PairHelpers() const {
    std::map<HelperKey, Pair> pairs;
    for (const int side : {0, 1}) {
      std::map<std::pair<std::string, Rank>, int> counts;
      for (size_t p = jobs_[side]->ranks; p < jobs_[side]->programs.size(); ++p) {
        const Program& helper = jobs_[side]->programs[p];
        const int nth = counts[{helper.name, helper.owner}]++;
        pairs[{helper.name, helper.owner, nth}][side] = &helper;
      }
    }
    return pairs;
  }

  void Add(const Pair& pair, const Comparison::Difference& who) {
    std::array<Tokens, 2> tokens;
    for (const int side : {0, 1}) {
      if (pair[side] != nullptr) tokens[side] = tokenizers_[side].Of(*pair[side]);
    }
    for (int topic = 0; topic < kTopics; ++topic) {
      for (const Parting& parting :
           LineUp(tokens[0][topic], tokens[1][topic], result_.tallies[topic])) {
        Comparison::Difference difference = who;
        difference.kind = kTopicNames[topic];
        difference.first = Line(0, pair[0], parting[0]);
        difference.second = Line(1, pair[1], parting[1]);
        difference.is_minor =
            (topic == kWaits || topic == kMemory || topic == kFiles) && !HasFailure(parting);
        const int side = parting[0] != nullptr ? 0 : 1;
        Note(std::move(difference), pair[side]->actions.CountsBefore(parting[side]->action));
      }
    }
    AddEnds(pair, who);
  }

  // A helper with nothing to show is on no tape, and a replay ends one that was cut.
  void AddEnds(const Pair& pair, Comparison::Difference difference) {
    const auto ending = [&](int side, bool with_site) -> std::string {
      if (pair[side] == nullptr || (!difference.helper.empty() && !pair[side]->end.Failed()))
        return "";
      End end = pair[side]->end;
      if (!with_site || !end.Failed()) end.site = end.message = 0;
      const std::string text = PrintEnd(*jobs_[side], end);
      return text.empty() ? "exit 0" : text;
    };
    Comparison::Tally& tally = result_.tallies[kTopics];
    const std::string first = ending(0, false);
    const std::string second = ending(1, false);
    if (first == second) return void(tally.matched += first.empty() ? 0 : 1);
    ++(first.empty() ? tally.added : second.empty() ? tally.missing : tally.changed);
    difference.kind = "ends";
    difference.first = ending(0, true);
    difference.second = ending(1, true);
    Note(std::move(difference), pair[pair[1] != nullptr ? 1 : 0]->actions.CountsBefore(SIZE_MAX));
  }

  // The tokens where the two first part. Null on a side that has none there.
  using Parting = std::array<const Token*, 2>;

  static bool HasFailure(const Parting& parting) {
    return std::ranges::any_of(parting,
                               [](const Token* one) { return one != nullptr && one->failed; });
  }

  // The first, and then the first at a failure that only one side has.
  std::vector<Parting> LineUp(Span a, Span b, Comparison::Tally& tally) {
    std::vector<Parting> partings;
    while (!a.empty() || !b.empty()) {
      size_t from_a = 1;
      size_t from_b = 1;
      if (!a.empty() && !b.empty() && a[0].value == b[0].value) {
        ++tally.matched;
        result_.moved += a[0].place != b[0].place ? 1 : 0;
      } else {
        std::tie(from_a, from_b) = FindAnchor(a, b);
        const size_t changed = std::min(from_a, from_b);
        tally.changed += changed;
        tally.missing += from_a - changed;
        tally.added += from_b - changed;
        const auto failure = [](Span tokens) -> const Token* {
          const auto found =
              std::ranges::find_if(tokens, [](const Token& one) { return one.failed; });
          return found != tokens.end() ? &*found : nullptr;
        };
        if (partings.empty())
          partings.push_back({from_a > 0 ? a.data() : nullptr, from_b > 0 ? b.data() : nullptr});
        const Parting failed = {failure(a.first(from_a)), failure(b.first(from_b))};
        if (!HasFailure(partings.back()) && HasFailure(failed)) partings.push_back(failed);
      }
      a = a.subspan(from_a);
      b = b.subspan(from_b);
    }
    return partings;
  }

  // How many tokens to pass over on each side: the fewest, and of those the most alike in number.
  std::pair<size_t, size_t> FindAnchor(Span a, Span b) {
    if (a.empty() || b.empty()) return {a.size(), b.size()};
    // In a loop, one changed call also lines up as a turn left out. The lengths tell which it was.
    if (a.size() == b.size() && Anchors(a.subspan(1), b.subspan(1))) return {1, 1};
    for (size_t most = 1; most <= kWidestSearch && searched_ < kSearchBudget; ++most) {
      searched_ += 2 * most;
      for (size_t fewer = 0; fewer <= most; ++fewer) {
        const std::pair<size_t, size_t> longer =
            a.size() >= b.size() ? std::pair(most, fewer) : std::pair(fewer, most);
        for (const auto& [i, j] : {longer, std::pair(longer.second, longer.first)}) {
          if (i <= a.size() && j <= b.size() && Anchors(a.subspan(i), b.subspan(j))) return {i, j};
        }
      }
    }
    return {1, 1};
  }

  std::string Line(int side, const Program* program, const Token* token) const {
    if (token == nullptr) return "";
    Action action = program->actions.Peek(token->action);
    action.turn = 0;
    std::string line = PrintAction(*jobs_[side], action);
    if (action.act != Act::kOpen) return line;
    return absl::StrCat(line, " (", FormatBytes(BytesMoved(program->actions, token->action)), ")");
  }

  void Note(Comparison::Difference difference, const Counts& counts) {
    difference.step = counts.steps;
    difference.call = counts.calls;
    const auto [place, is_new] =
        places_.try_emplace({difference.kind + difference.helper, difference.first,
                             difference.second, counts.steps, counts.calls},
                            result_.differences.size());
    if (is_new) return result_.differences.push_back(std::move(difference));
    std::vector<Rank>& ranks = result_.differences[place->second].ranks;
    for (const Rank rank : difference.ranks) {
      if (ranks.empty() || ranks.back() != rank) ranks.push_back(rank);
    }
  }

  std::array<const Job*, 2> jobs_;
  std::array<Tokenizer, 2> tokenizers_;
  Comparison result_;
  std::map<std::tuple<std::string, std::string, std::string, uint64_t, uint64_t>, size_t> places_;
  uint64_t searched_ = 0;
};

}  // namespace
}  // namespace ranktape::comparison

namespace ranktape {

Comparison Compare(const Job& first, const Job& second, bool minds_graphs) {
  return comparison::Comparer(first, second, minds_graphs).Run();
}

}  // namespace ranktape
