#include "base/privacy/secret_names.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/privacy/patterns.h"

namespace ranktape {
namespace {

// Longer names and values are data, whatever they spell.
constexpr size_t kLongestPhrase = 256;

// `hfAPIKey2` has the parts hf, API, Key and 2.
std::vector<std::string_view> PartsOf(std::string_view text) {
  std::vector<std::string_view> parts;
  for (size_t at = 0; at < text.size();) {
    const size_t begin = at;
    const auto skip = [&](bool (*is_of_kind)(unsigned char)) {
      while (at < text.size() && is_of_kind(text[at])) ++at;
    };
    skip(absl::ascii_isupper);
    if (at - begin <= 1) {
      skip(absl::ascii_islower);
    } else if (at < text.size() && absl::ascii_islower(text[at])) {
      --at;
    }
    if (at == begin) skip(absl::ascii_isdigit);
    if (at == begin) {
      ++at;
    } else {
      parts.push_back(text.substr(begin, at - begin));
    }
  }
  return parts;
}

// In lower case, with a space before each word, and without what only numbers a name.
std::string Spelled(std::string_view name) {
  std::string words;
  for (const std::string_view part : PartsOf(name)) {
    if (!absl::ascii_isdigit(part[0])) words += " " + absl::AsciiStrToLower(std::string(part));
  }
  return words;
}

}  // namespace

Secrecy SecrecyOf(std::string_view name) {
  static const std::string kService =
      "(?:api|access|secret|private|auth|account|app|client|license|licence|master|admin|service|"
      "session|signing|encryption|subscription|storage|ssh|deploy|wandb|openai|anthropic|aws|azure|"
      "gcp|google|hf|hub|comet|neptune|kaggle|github|gitlab|mlflow|clearml)";
  static const Pattern kSure(
      ".*(?:(?:password|passwd|passphrase|pass phrase|secret|credential)s?|" + kService +
      " ?(?:key|token)|"
      " (?:creds?|authorization|cookies?|bearer|jwt|dsn|auth|pw)|[a-z] (?:pwd|pat)|"
      "(?:^| db| user| smtp| mail| redis| ftp| ssh| proxy| admin| mysql| pg| registry) pass)"
      "(?: value| str| string)?");
  static const Pattern kAboutOne(
      ".* (?:file|path|dir|folder|name|names|type|kind|len|length|size|dim|count|limit|error|"
      "index|idx|prefix|suffix|format|mode|method|env|var|stdin|mask|padding|states?|py|cc|cpp|h)|"
      ".* tokens? ids?");
  static const Pattern kOfTraining(
      ".* (?:(?:pad|padding|eos|bos|eot|eod|unk|sep|cls|mask|special|start|end|stop|next|new|first|"
      "last|per|max|min|num|image|video|audio|placeholder|instance|class|initializer|unexpected) "
      "tokens?|(?:metric|monitor|sort|label|text|input|output|target|image|caption|prompt|json|"
      "cache|group|primary|foreign|partition|dict|dispatch|missing|unexpected|barrier|store|object|"
      "public|prng|rng|random) keys?)");
  static const Pattern kToken(".*token(?: value| str| string)?");
  static const Pattern kSpeaksOfOne(
      ".*(?:key|token|secret|password|passwd|credential| pass| pwd| auth| sig| signature| sas|"
      " session ?id)s?(?: .*)?");
  if (name.size() > kLongestPhrase) name.remove_prefix(name.size() - kLongestPhrase);
  const std::string words = Spelled(name);
  if (kSure.Matches(words)) return Secrecy::kSure;
  if (kAboutOne.Matches(words) || kOfTraining.Matches(words)) return Secrecy::kNone;
  const bool is_variable = std::ranges::none_of(name, absl::ascii_islower);
  if (kToken.Matches(words) || (is_variable && words.ends_with(" key"))) return Secrecy::kSure;
  return kSpeaksOfOne.Matches(words) ? Secrecy::kMaybe : Secrecy::kNone;
}

bool ReadsAsWords(std::string_view value) {
  static const Pattern kOdd(R"([a-z]{15}|[A-Z]{7}|(?:^|[^.\d])\d{9}|[[:alnum:]]{32})");
  if (value.size() > kLongestPhrase || kOdd.IsIn(value)) return false;
  for (size_t at = 0; at < value.size(); ++at) {
    const size_t begin = at;
    while (at < value.size() && absl::ascii_isalnum(value[at])) ++at;
    // `conv1a` has three parts, and longer names have a part for every three letters or more.
    const std::string_view run = value.substr(begin, at - begin);
    if (PartsOf(run).size() > std::max<size_t>(3, (run.size() + 1) / 3)) return false;
  }
  return true;
}

bool LooksRandom(std::string_view word) {
  static const Pattern kRun("([[:alnum:]]{20,})");
  bool is_random = false;
  kRun.ForEach(word, [&](size_t begin, size_t end) {
    const std::string_view run = word.substr(begin, end - begin);
    size_t in_words = 0;
    for (const std::string_view part : PartsOf(run)) {
      if (part.size() >= 4 && absl::ascii_islower(part.back())) in_words += part.size();
    }
    const auto has_some = [&](bool (*is_of_case)(unsigned char)) {
      return std::ranges::count_if(run, is_of_case) * 6 >= std::ssize(run);
    };
    is_random = is_random || (in_words * 5 < run.size() * 3 && has_some(absl::ascii_isupper) &&
                              has_some(absl::ascii_islower));
    return end;
  });
  return is_random;
}

bool IsPlaceholder(std::string_view value) {
  static const Pattern kPlaceholder(
      R"((?i:none|null|nil|true|false|yes|no|on|off)|-?\d?|\*\*\*\d*|\.\.\.|\$[A-Z_][A-Z0-9_]*|)"
      R"(\$?\{[\w.]*\}?|\$\(.*|<[\w|/ -]{1,20}>|\[[A-Z]{1,8}\]|%s|\$|"\$\{\w+\}".*)");
  static const Pattern kPath(R"((?:~|\.\.?)?/.*|.*\.(?:json|ya?ml|pem|txt))");
  return kPlaceholder.Matches(value) || (kPath.Matches(value) && ReadsAsWords(value));
}

}  // namespace ranktape
