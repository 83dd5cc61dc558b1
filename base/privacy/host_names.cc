#include "base/privacy/host_names.h"

#include <set>

#include "absl/strings/str_split.h"
#include "base/privacy/patterns.h"
#include "base/words.h"

namespace ranktape {
namespace {

// What follows "node" or "connect to" in a sentence that names no host, and source files, whose
// line numbers look like ports.
bool IsNoHost(const std::string& word) {
  static const Pattern kCommon(
      "an?|the|this|that|these|its?|my|our|your|any|all|each|every|one|two|no|not|none|null|other|"
      "another|same|is|are|was|were|be|has|have|had|does|did|do|can|cannot|could|may|must|will|"
      "would|should|and|or|but|if|as|at|by|for|from|in|into|of|on|to|with|without|after|before|"
      "while|when|which|because|due|via|than|up|down|out|off|lost|left|gone|dead|sent|got|went|"
      "hosts?|hostnames?|nodes?|peers?|ranks?|servers?|clients?|master|main|root|remote|local|"
      "localhost|store|tcpstore|socket|port|address|addr|ip|names?|list|id|pid|index|count|number|"
      "process|group|world|job|tasks?|step|steps|call|calls|line|file|code|size|type|time|timeout|"
      "memory|device|buffer|side|thread|stream|data|state|status|network|service|endpoint|proxy|"
      "backend|database|daemon|error|errors|failure|fail|fails|reset|unknown|unreachable|invalid|"
      "true|false|access|key|token|cuda|cpu|gpu|nccl|gloo|torch|python|tcp|http|https|www|api|"
      "info|warn|warning|sync|init|send|recv|wait|read|write|open|close|exit|barrier|broadcast|"
      "closed|failed|died|exited|killed|timed|refused|aborted|crashed|stopped|ended|finished|"
      "started|reported|returned|received|called|terminated|disconnected|rejected|dropped|"
      "waiting|running|using|resolution|connection|communication|configuration|allocation|"
      R"(.|[^a-z].*|.*\.(?:py|c|cc|cpp|cxx|cu|cuh|h|hpp|so|sh|go|rs))");
  return word.empty() || kCommon.Matches(word);
}

}  // namespace

std::vector<std::string> FindHostNames(std::string_view text) {
  static const std::string kName = R"([[:alnum:]][\w.-]*)";
  static const std::string kOne = "(" + kName + ")";
  static const std::string kList = "(" + kName + R"((?:(?:,|\\?["'], *\\?["']))" + kName + ")*)";
  static const std::string kOpens = R"([\\"'(\[]*)";
  static const Pattern kPlaces[] = {
      Pattern(R"(://(?:[^\s/]*@)?)" + kOne),
      Pattern(R"([\w*]@)" + kOne),
      // A port, as also NCCL and Python write it, and NCCL's `host:pid:tid [device]`.
      Pattern(kOne + R"((?::\d{4,5}\b|:(?:22|80|443)\b|<\d+>|:\d+:\d+ \[))"),
      Pattern(R"(\([\\"']*)" + kOne + R"([\\"']*, *\d{4,5}\))"),
      Pattern(R"(\[)" + kOne + R"((?::\d+\]|\]:\d))"),
      Pattern("(?i)(" + kName +
              R"(\.(?:com|net|org|edu|gov|internal|local|localdomain|lan|cluster|corp))\b)"),
      Pattern(R"((?i)(?:\b|_)(?:host|node|server|peer|machine|master|addr|endpoint)(?:s|_?name|)"
              R"(_?list)?(?: (?:host|node|name|address))*[\\"']*(?: *[=:] *| +))" +
              kOpens + kList),
      Pattern(R"((?i)\b(?:(?:connect\w*|route|ssh|talk\w*|heartbeats?|respon\w+|reply|contact) )"
              R"((?:to|with|from)|reach|resolve|contact|ssh|ping|getaddrinfo(?: failed)? for|)"
              R"(addresses of|(?:(?:rank|task|job|step|process|pid|worker|gpu) [\d.]+\)?|running|)"
              R"(failure|failed|died|killed|crashed|launch\w*) on) +)" +
              kOpens + kList),
      Pattern("(?i)" + kOne +
              R"([\\"']* (?:is |was )?(?:unreachable|not responding|not reachable|down\b))"),
      // Slurm's "srun: error: zeus: task 1: Killed" and "slurmstepd-zeus: error".
      Pattern(kList + R"(: tasks? \d)"),
      Pattern("slurmstepd-" + kOne),
  };
  static const Pattern kFullName(R"([^.]+\.[a-z].*)");
  std::set<std::string> names;
  for (const Pattern& place : kPlaces) {
    place.ForEach(text, [&](size_t begin, size_t end) {
      const std::vector<std::string> list = absl::StrSplit(
          Lower(text.substr(begin, end - begin)), absl::ByAnyChar(", \"'\\"), absl::SkipEmpty());
      for (std::string name : list) {
        name.erase(name.find_last_not_of(".-_") + 1);
        if (IsNoHost(name)) continue;
        const std::string first = name.substr(0, name.find('.'));
        if (kFullName.Matches(name) && !IsNoHost(first)) names.insert(first);
        names.insert(name);
      }
      return end;
    });
  }
  return {names.begin(), names.end()};
}

}  // namespace ranktape
