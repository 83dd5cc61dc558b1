#include "replayer/secret_variables.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/words.h"

namespace ranktape {

std::string SecretVariables::NameFor(const std::string& value, const std::string& option) {
  const auto [known, is_new] = names_by_value_.try_emplace(value);
  if (!is_new) return known->second;
  std::string stem = option.substr(std::min(option.find_first_not_of('-'), option.size()));
  for (char& c : stem) c = absl::ascii_isalnum(c) ? absl::ascii_toupper(c) : '_';
  if (stem.empty() || absl::ascii_isdigit(stem[0])) stem = "SECRET";
  // A variable that has another value here means something else.
  const auto is_taken = [&](const std::string& name) {
    const char* set = std::getenv(name.c_str());
    return std::ranges::count(names_, name) > 0 || (set != nullptr && set != value);
  };
  std::string name = stem;
  for (int number = 2; is_taken(name); ++number) name = absl::StrCat(stem, "_", number);
  names_.push_back(name);
  return known->second = name;
}

std::string SecretVariables::Line(const std::vector<std::string>& words) {
  const std::string between(1, kBetweenWords);
  const std::string text = absl::StrJoin(words, between) + between;
  // A secret that one option names may stand elsewhere with no name.
  for (const Secret& secret : masker_.Find(text, TextKind::kMessage))
    masker_.Know(text.substr(secret.begin, secret.end - secret.begin), secret.name);
  const std::vector<Secret> secrets = masker_.Find(text, TextKind::kMessage);

  std::vector<std::string> quoted;
  auto secret = secrets.begin();
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end = text.find(kBetweenWords, at);
    std::string& word = quoted.emplace_back();
    for (; secret != secrets.end() && secret->begin < end; ++secret) {
      if (secret->begin > at) word += ShellQuote(text.substr(at, secret->begin - at));
      at = std::min(secret->end, end);
      const std::string value = text.substr(secret->begin, at - secret->begin);
      word += "\"${" + NameFor(value, secret->name) + "}\"";
    }
    if (at < end || word.empty()) word += ShellQuote(text.substr(at, end - at));
    at = end;
  }
  return absl::StrJoin(quoted, " ");
}

std::string SecretVariables::FaultText(const PlannedFault& planned) {
  const std::vector<std::string> script = {"sh", "-c", planned.command};
  const std::string line = Line(script);
  // A mask in a path is a glob, which matches the secret and its mask alike.
  std::string text = PrintFault(planned.fault);
  const std::vector<Secret> secrets = masker_.Find(text, TextKind::kName);
  if (line == ShellLine(script) && secrets.empty()) return planned.text;
  for (auto secret = secrets.rbegin(); secret != secrets.rend(); ++secret)
    text.replace(secret->begin, secret->end - secret->begin, "***");
  if (planned.command.empty()) return text;
  const bool is_writer = Words::Split(planned.text)->Key({"writer"}).has_value();
  return text + (is_writer ? " writer=" : " reader=") + Quote("exec " + line);
}

}  // namespace ranktape
