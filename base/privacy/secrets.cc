#include "base/privacy/secrets.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/privacy/patterns.h"
#include "base/privacy/secret_names.h"

namespace ranktape {
namespace {

// The recorder cuts a message at 300 characters, and the reader of logs at 200.
constexpr size_t kShortestCutMessage = 200;
// Less of a secret tells too little, and is too often found by chance.
constexpr size_t kShortestKnownValue = 6;
// How far back the words are read that say what a value is.
constexpr size_t kContextBytes = 40;
// A value that is no secret may hold one. Reading long ones again would take the square of the
// time.
constexpr size_t kLongestReread = 256;

// Neither a space, a quote, nor what stands between a command's words.
const std::string kBare = R"([^\s\x00"'`<>\\])";

bool IsAmong(char c, std::string_view characters) { return characters.find(c) != characters.npos; }
bool IsInName(char c) { return absl::ascii_isalnum(c) || IsAmong(c, "_-."); }

class SecretSearch {
 public:
  SecretSearch(std::string_view text, TextKind kind, std::vector<Secret>& found)
      : text_(text), kind_(kind), found_(found) {}

  void Run() {
    FindNamedValues();
    FindByPlace();
    FindQueries();
    FindPrefixed();
    if (kind_ != TextKind::kName) FindBare();
  }

 private:
  std::string_view Part(size_t begin, size_t end) const { return text_.substr(begin, end - begin); }
  std::string_view Before(size_t at) const { return Part(at - std::min(at, kContextBytes), at); }
  char At(size_t at) const { return at < text_.size() ? text_[at] : '\n'; }
  bool IsCutAt(size_t end) const {
    return kind_ == TextKind::kMessage && end == text_.size() && end >= kShortestCutMessage &&
           text_.find(kBetweenWords) == text_.npos;
  }
  size_t Add(size_t begin, size_t end, std::string_view name = "") {
    if (!IsPlaceholder(Part(begin, end))) found_.push_back({begin, end, std::string(name)});
    return end;
  }

  void FindNamedValues() {
    static const Pattern kHint(
        "(?i)(key|token|secret|pass|pw|cred|auth|cookie|bearer|jwt|dsn|sig|sas|session|[_-]pat)");
    static const Pattern kFirstWord("(?i)(?:api|access|secret|private|license|wandb|w&b) $");
    kHint.ForEach(text_, [&](size_t begin, size_t end) {
      while (begin > 0 && IsInName(text_[begin - 1])) --begin;
      while (IsInName(At(end))) ++end;
      const std::string_view name = Part(begin, end);
      const bool is_of_service = kFirstWord.IsIn(Before(begin));
      const Secrecy secrecy = SecrecyOf(is_of_service ? "api " + std::string(name) : name);
      return secrecy == Secrecy::kNone || name.ends_with('.') ? end
                                                              : ReadValue(begin, end, secrecy);
    });
  }

  // Reads on from a name. Returns where the search goes on.
  size_t ReadValue(size_t name_begin, size_t name_end, Secrecy secrecy) {
    static const Pattern kAssigns(
        R"((?:\\*["']\]?)?[ \t]*(?:: *(?:str|bytes) *=|=>|:=|[=:]|%3[Dd])[ \t]*)");
    static const Pattern kNextItem(R"(\\*["'], *)");
    static const Pattern kNextWord(R"(\x00|[ \t]+)");
    static const Pattern kProse(R"((?i)(?: +(?:is|was|provided|given|used|value))*(?:: *| +))");
    static const Pattern kOpens(R"((?:\[|\()?[bfru]?\\*["'])");
    const std::string_view name = Part(name_begin, name_end);
    const std::string_view rest = text_.substr(name_end);
    if (rest.starts_with("::") || rest.starts_with("://")) return name_end;
    const bool is_option = name.starts_with('-');
    size_t gap = kAssigns.LengthAtStart(rest);
    if (rest.starts_with('>') && Before(name_begin).ends_with('<')) gap = 1;
    const bool is_assigned = gap > 0;
    if (gap == 0 && is_option) gap = kNextWord.LengthAtStart(rest);
    // As in ('password', 'x'), where the name is the first of a pair.
    const bool starts_pair =
        Before(name_begin).ends_with("('") || Before(name_begin).ends_with("(\"");
    if (gap == 0 && (is_option || (starts_pair && secrecy == Secrecy::kSure) ||
                     std::ranges::none_of(name, absl::ascii_islower)))
      gap = kNextItem.LengthAtStart(rest);
    const bool is_prose = gap == 0;
    if (is_prose) gap = std::max(kProse.LengthAtStart(rest), kNextWord.LengthAtStart(rest));
    if (gap == 0 || rest.starts_with("==") || rest.starts_with(" ==")) return name_end;

    size_t begin = name_end + gap;
    // A key may begin with a dash. Otherwise that is the next option.
    static const Pattern kDashedKey(R"(-\w[\w-]{11,})");
    const size_t dashed = kDashedKey.LengthAtStart(text_.substr(begin));
    if (!is_assigned && At(begin) == '-' &&
        (dashed == 0 || ReadsAsWords(text_.substr(begin, dashed))))
      return name_end;
    const size_t quote = kOpens.LengthAtStart(text_.substr(begin));
    const bool is_list = quote > 0 && IsAmong(text_[begin], "[(");
    begin += quote;
    size_t end = 0;
    if (At(begin - 1) == kBetweenWords || (is_assigned && IsWholeWord(name_begin, name_end))) {
      begin -= quote;
      end = std::min(text_.find(kBetweenWords, begin), text_.size());
    } else if (quote > 0) {
      end = EndOfQuoted(begin, is_list);
    } else {
      end = EndOfUnquoted(name_begin, name_end, begin, secrecy);
    }
    if (!IsSecretValue(name, Part(name_end, begin), Part(begin, end), secrecy, is_prose))
      return end - begin > kLongestReread ? end : name_end;
    return Add(begin, end, name);
  }

  static bool IsSecretValue(std::string_view name, std::string_view gap, std::string_view value,
                            Secrecy secrecy, bool is_prose) {
    // As in "Invalid token: expected a string", or "token: 50257".
    static const Pattern kGoesOn(
        "(?i)an?|the|this|it|is|not|no|you|your|please|must|cannot|could|expected|got|invalid|"
        "missing|required|expired|unable|failed|see|use|check|error|str|int");
    static const Pattern kCount(R"(-?\d{1,15}(?:\.\d*)?(?:e[-+]?\d+)?)");
    static const Pattern kNoWord(R"([A-Z]{3}[a-z]{2}|[a-z][A-Z]{3}|[A-Za-z]{3}\d|^[A-Z]{7,}$)");
    static const Pattern kShortHash(R"([[:xdigit:]]{1,15})");
    static const Pattern kCall(R"([\w.]+[(\[].*)");
    static const Pattern kPassword("(?i)pass|pw|secret");
    static const Pattern kCounted("^(?:--)?[Tt]oken$|^[a-z]+_token$");
    static const Pattern kSignature("(?i)^signature$");
    if (kSignature.IsIn(name) && kShortHash.Matches(value)) return false;
    if (is_prose && gap.find_first_of("\"'") != gap.npos && kPassword.IsIn(name)) return true;
    if (kCount.Matches(value))
      return !is_prose && secrecy == Secrecy::kSure && !kCounted.IsIn(name);
    if (is_prose) {
      return !kCall.Matches(value) &&
             (!ReadsAsWords(value) || (secrecy == Secrecy::kSure && kNoWord.IsIn(value)));
    }
    if (secrecy == Secrecy::kMaybe) return kPassword.IsIn(value) || !ReadsAsWords(value);
    return !kGoesOn.Matches(value);
  }

  // Whether a command's word begins with `NAME=`, and is not a script as after `sh -c`.
  bool IsWholeWord(size_t name_begin, size_t name_end) const {
    static const Pattern kScriptFollows(R"(\x00(?:-[a-z]*c|--command|--wrap)\x00$)");
    return name_begin > 0 && text_[name_begin - 1] == kBetweenWords && At(name_end) == '=' &&
           !kScriptFollows.IsIn(Before(name_begin));
  }

  // A quote that is never closed was cut off.
  size_t EndOfQuoted(size_t begin, bool is_list) const {
    const char quote = text_[begin - 1];
    const bool is_escaped = begin >= 2 && text_[begin - 2] == '\\';
    size_t end = begin;
    for (; At(end) != '\n' && At(end) != kBetweenWords; ++end) {
      if (At(end) == '\\' && !is_escaped) {
        ++end;
      } else if (At(end) == quote && (!is_list || IsAmong(At(end + 1), ")]"))) {
        break;
      }
    }
    end = std::min(end, text_.size());
    while (is_escaped && end > begin && text_[end - 1] == '\\') --end;
    return end;
  }

  size_t EndOfUnquoted(size_t name_begin, size_t name_end, size_t& begin, Secrecy secrecy) const {
    static const Pattern kHeader("(?i)(?:^|[_-])(?:authorization|cookies?)$");
    static const Pattern kScheme("(?i)(?:bearer|basic|token|digest|negotiate|apikey) +");
    static const Pattern kLine(R"([^\r\n\x00"'\\]*)");
    static const Pattern kMarker(R"(<[\w|/-]{1,20}>|\[[A-Z]{1,8}\]|[{\[(])");
    static const Pattern kNextField(R"([&;,]([A-Za-z_][\w.-]*)=)");
    if (kMarker.LengthAtStart(text_.substr(begin)) > 0) return begin;
    const size_t scheme = kScheme.LengthAtStart(text_.substr(begin));
    begin += scheme;
    if (scheme == 0 && At(name_end) == ':' && kHeader.IsIn(Part(name_begin, name_end)))
      return begin + kLine.LengthAtStart(text_.substr(begin));
    // A folder may be called `key=value`, and what lies in it must stay there.
    const bool is_folder = name_begin > 0 && text_[name_begin - 1] == '/';
    const std::string_view stops = is_folder ? "/" : secrecy == Secrecy::kSure ? "" : "&;,([";
    size_t end = begin;
    while (!IsAmong(At(end), " \t\r\n\"'`<>\\") && At(end) != kBetweenWords &&
           !IsAmong(At(end), stops) &&
           !(IsAmong(At(end), "&;,") && kNextField.LengthAtStart(text_.substr(end, 64)) > 0))
      ++end;
    while (end > begin && IsAmong(text_[end - 1], ",;&.:)]}")) --end;
    return end;
  }

  // Each pattern's group is a secret, whatever it holds.
  void FindByPlace() {
    static const std::string kGap = R"((?:[ \t\x00]+|["'], *["']))";
    static const std::string kValue = R"(["']?([^-\s\x00"'`<>\\;&|][^\s\x00"'`<>\\;&|]*))";
    static const std::string kOthers = "(?:" + kGap + kBare + "+){0,6}?" + kGap;
    static const Pattern kHint("(?i):/|bearer|basic|login|sshpass|mysql|redis-cli|-u|PRIVATE KEY");
    static const Pattern kPlaces[] = {
        Pattern(R"(://([^\s\x00/"'<>?#]+)@)"),
        // A URL that is opened as a file loses one of its slashes.
        Pattern(R"(\b(?:https?|s3a?|gs|s?ftp|ssh):/([^\s\x00/"'<>?#]+)@)"),
        // A password with a slash that should have been escaped.
        Pattern(R"(://?([\w.%-]+:\d*[^\d\s\x00/"'<>:@][^\s\x00"'<>:@]*)@)"),
        Pattern(R"((?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/([\w/-]+))"),
        Pattern(R"(/bot(\d{6,}:[\w-]{20,}))"),
        Pattern(R"(\b(?:Bearer|BEARER) +([\w.~+/=-]{8,}))"),
        Pattern(R"(\bBasic +([[:alnum:]+/]{2,}[A-Z0-9][[:alnum:]+/]{5,}=*))"),
        Pattern(R"(\b(?:wandb|swanlab))" + kGap + "login(?:" + kGap + "(?:--host" + kGap + kBare +
                "+|--" + kBare + "+))*" + kGap + kValue),
        Pattern(R"(\blogin\(["']([^"'\s]{8,})["']\))"),
        Pattern(R"(\b(?:login|sshpass))" + kOthers + "-p" + kGap + kValue),
        Pattern(R"(\bmysql\w*)" + kOthers + "-p" + kValue),
        Pattern(R"(\bredis-cli)" + kOthers + "-a" + kGap + kValue),
        Pattern(R"(\bcurl)" + kOthers + "(?:-u|--user|--proxy-user)(?:=|" + kGap + ")?" + kValue),
        Pattern(R"(\bcurl\b[^\n]*?[ \x00](?:-u|--user)[ \x00=]["']?([\w.@-]+:[^\s\x00"';&|]+))"),
        Pattern(R"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?:-?[^-\x00"'])+))"),
    };
    if (!kHint.IsIn(text_)) return;
    for (const Pattern& place : kPlaces) {
      place.ForEach(text_, [&](size_t begin, size_t end) {
        return Part(begin, end) == "git" ? end : Add(begin, end);
      });
    }
    // A URL that was cut off before its `@`.
    static const Pattern kCutUser(R"(://([\w.%-]+:\d*[^\d\s/][^\s/]*|[\w%-]{8,})$)");
    if (IsCutAt(text_.size()))
      kCutUser.ForEach(text_, [&](size_t begin, size_t end) { return Add(begin, end); });
  }

  // Services give a signature any name, so only short and plain values stay.
  void FindQueries() {
    static const Pattern kField(R"((?:[?&]|&amp;)([\w.%-]+=[^\s\x00"'`<>\\&)]+))");
    static const Pattern kPlain(R"([a-z]{1,8}|\d{1,4}|\*\*\*\d*[.,;:]?)");
    static const Pattern kGrants("(?i)code|key|sig|pass");
    kField.ForEach(text_, [&](size_t begin, size_t end) {
      const size_t equals = text_.find('=', begin);
      const std::string_view name = Part(begin, equals);
      // `a&&B=c` is a script, and no query.
      const bool is_plain = Before(begin).ends_with("&&") ||
                            (kPlain.Matches(Part(equals + 1, end)) && !kGrants.IsIn(name));
      return is_plain ? end : Add(equals + 1, end, name);
    });
  }

  void FindPrefixed() {
    static const Pattern kShape(
        R"((?:^|[^[:alnum:]]|%[[:xdigit:]]{2}|\\n)((?:hf_|api_org_|gh[pousr]_|gsk_|r8_|npm_|dapi|)"
        R"([sr]k_(?:live|test)_|xai-|pplx-)[[:alnum:]]+|(?:A[KS]IA|LTAI)[[:alnum:]]+|)"
        R"((?:github_pat_|gl(?:pat|rt|dt|ptt|cbt)-|sk-|xox[a-z]-|xapp-|AIza|GOCSPX-|nvapi-|pypi-Ag|)"
        R"(wandb_v1_|dckr_pat_|tskey-)[\w-]+|(?:eyJ|ya29\.|hvs\.|SG\.)[\w.+=-]+))");
    static const Pattern kPrefix(R"(github_pat_|A[KS]IA|LTAI|AIza|eyJ|dapi|\w+?[_.-])");
    // Unlike `hf_` and `sk-`, these begin no ordinary name.
    static const Pattern kUnmistakable("(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza)....");
    constexpr size_t kShortestWhole = 12;
    kShape.ForEach(text_, [&](size_t begin, size_t end) {
      const std::string_view tail = Part(begin + kPrefix.LengthAtStart(Part(begin, end)), end);
      // The folder `hf_3f2a9c1b0d4e` is named after a hash.
      const size_t least = kind_ == TextKind::kName || At(end) == '/' ? 16 : kShortestWhole;
      const bool is_secret = IsCutAt(end) || kUnmistakable.LengthAtStart(Part(begin, end)) > 0 ||
                             (tail.size() >= least && !ReadsAsWords(tail));
      return is_secret ? Add(begin, end) : end;
    });
  }

  // Keys with no prefix: random letters, or the 40 hexadecimal digits of Weights & Biases.
  void FindBare() {
    static const Pattern kWord(R"(([\w+/-]{20,}=*))");
    static const Pattern kHex("(?:local-)?[0-9a-f]{40}");
    static const Pattern kCutHex("[0-9a-f]{20,39}");
    static const Pattern kSaysHash(
        R"((?i)(?:commit|revision|rev|sha\d*|hash|checksum|digest|etag|git|checkout|version|ref|)"
        R"(group|pg|guid|name|id)[\W_]*$|[@.]$)");
    static const Pattern kHasEnding(R"(\.\w)");
    static const Pattern kAwsKey("[[:alnum:]][[:alnum:]+/]{39}");
    kWord.ForEach(text_, [&](size_t begin, size_t end) {
      const std::string_view word = Part(begin, end);
      if (word.starts_with("_Z") || kHasEnding.LengthAtStart(text_.substr(end)) > 0) return end;
      bool is_secret = false;
      if (kHex.Matches(word) || (IsCutAt(end) && kCutHex.Matches(word))) {
        // PyTorch names a group by such a hash.
        is_secret = word != text_ && !kSaysHash.IsIn(Before(begin));
      } else if (word.find('/') == word.npos) {
        is_secret = LooksRandom(word);
      } else if (kAwsKey.Matches(word) || word.ends_with('=')) {
        std::string letters(word);
        std::erase_if(letters, [](char c) { return !absl::ascii_isalnum(c); });
        is_secret = LooksRandom(letters);
      }
      return is_secret ? Add(begin, end) : end;
    });
  }

  std::string_view text_;
  TextKind kind_;
  std::vector<Secret>& found_;
};

// In `login(token=args.token)` the value is only more code.
void KeepThoseInLiterals(std::string_view line, std::vector<Secret>& secrets) {
  std::vector<bool> is_code(line.size());
  char quote = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    if (quote == 0 && (line[at] == '#' || line.substr(at).starts_with("// "))) break;
    if (quote == 0) {
      is_code[at] = true;
      if (IsAmong(line[at], "\"'")) quote = line[at];
    } else if (line[at] == '\\') {
      ++at;
    } else if (line[at] == quote) {
      quote = 0;
    }
  }
  std::erase_if(secrets, [&](const Secret& secret) {
    return is_code[secret.begin] && !secret.name.empty() &&
           !LooksRandom(line.substr(secret.begin, secret.end - secret.begin));
  });
}

}  // namespace

Masker::Masker() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    static const Pattern kHint("(?i)^[^=]*(?:key|token|secret|pass|pw|cred|auth|_pat)[^=]*=");
    const std::string_view variable = *entry;
    if (!kHint.IsIn(variable)) continue;
    const std::string name(variable.substr(0, variable.find('=')));
    const std::string_view value = variable.substr(name.size() + 1);
    // A password that is a plain word would take that word out of every text.
    if (SecrecyOf(name) == Secrecy::kSure && !value.starts_with('/') && !ReadsAsWords(value))
      Know(value, name);
  }
}

void Masker::Know(std::string_view value, const std::string& name) {
  if (value.size() >= kShortestKnownValue && !IsPlaceholder(value)) known_.emplace(value, name);
}

std::vector<Secret> Masker::Find(std::string_view text, TextKind kind) const {
  std::vector<Secret> found;
  for (const auto& [value, name] : known_) {
    for (size_t at = 0; (at = text.find(value, at)) != text.npos; at += value.size())
      found.push_back({at, at + value.size(), name});
    if (kind != TextKind::kMessage || text.size() < kShortestCutMessage) continue;
    for (size_t size = value.size() - 1; size >= kShortestKnownValue; --size) {
      if (text.ends_with(std::string_view(value).substr(0, size)))
        found.push_back({text.size() - size, text.size(), name});
    }
  }
  std::vector<Secret> searched;
  SecretSearch(text, kind, searched).Run();
  if (kind == TextKind::kCode) KeepThoseInLiterals(text, searched);
  found.insert(found.end(), searched.begin(), searched.end());

  std::ranges::stable_sort(found, {}, &Secret::begin);
  std::vector<Secret> apart;
  for (Secret& secret : found) {
    if (apart.empty() || secret.begin >= apart.back().end) {
      apart.push_back(std::move(secret));
    } else if (secret.end > apart.back().end) {
      apart.back().end = secret.end;
      apart.back().name = secret.name;
    }
  }
  return apart;
}

std::string Masker::Mask(std::string_view text, TextKind kind) {
  std::string masked;
  size_t at = 0;
  for (const Secret& secret : Find(text, kind)) {
    const std::string_view value = text.substr(secret.begin, secret.end - secret.begin);
    const size_t number = numbers_.emplace(value, numbers_.size() + 1).first->second;
    masked += text.substr(at, secret.begin - at);
    masked += number == 1 ? "***" : absl::StrCat("***", number);
    at = secret.end;
  }
  return masked += text.substr(at);
}

}  // namespace ranktape
