#include "analysis/report/redactor.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/file_names.h"
#include "base/files.h"
#include "base/privacy/host_names.h"
#include "base/words.h"
#include "faults/plan.h"

namespace ranktape {
namespace {

constexpr std::string_view kBetweenTokens = " \t\r\n'\"`()[]{}<>,;=|";
constexpr std::string_view kDecimal = "0123456789";

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::count(choices, text) > 0;
}

bool HasOnly(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == text.npos;
}

bool HasAnyOf(std::string_view text, std::string_view characters) {
  return text.find_first_of(characters) != text.npos;
}

bool IsNumbered(std::string_view text, std::initializer_list<std::string_view> stems) {
  return std::ranges::any_of(stems, [&](std::string_view stem) {
    return text.starts_with(stem) && HasOnly(text.substr(stem.size()), ".0123456789");
  });
}

// Names that every installation has.
bool IsPublicName(std::string_view name) {
  return HasOnly(name, ".*?~") ||
         IsOneOf(name, {".metadata", "latest", "latest.*", "usr", "lib", "lib64", "site-packages",
                        "dist-packages", "torch", "gloo", "transport", "sh", "bash", "torchrun"}) ||
         IsNumbered(name, {"libnccl.so", "libcuda.so", "libcudart.so", "libc.so"}) ||
         IsOneOf(name, {"python", "python3"}) ||
         (name.size() <= 11 && IsNumbered(name, {"python3."}));
}

// What base/file_names.h and the search for file races tell from a name, around a number.
std::string MakeAlias(std::string_view name, size_t number) {
  const std::string lower = Lower(name);
  std::string alias;
  for (const std::string_view start : {"checkpoint", "ckpt", "latest", "pytorch_model"}) {
    if (lower.starts_with(start)) alias = std::string(name.substr(0, start.size())) + "-";
  }
  alias += absl::StrFormat("n%04d", number);
  std::string_view ending;
  for (const std::string_view known :
       {".bin",  "model.bin", ".ckpt", ".csv", ".distcp", ".err", ".json",     ".jsonl",
        ".lock", ".log",      ".out",  ".pid", ".pdopt",  ".pt",  ".pdparams", ".pth",
        ".py",   ".pyc",      ".sh",   ".so",  ".tmp",    ".tsv", ".txt",      ".safetensors"}) {
    if (name.ends_with(known)) ending = known;
  }
  const auto keep = [&](std::string_view part) {
    if (!HasWord(alias + "." + std::string(ending), {part})) alias += "-" + std::string(part);
  };
  for (const std::string_view word :
       {"best", "complete", "completed", "current", "done", "epoch", "finished", "iter", "last",
        "latest", "ready", "shard", "step", "success"}) {
    if (HasWord(name, {word})) keep(word);
  }
  for (const std::string_view part : {"checkpoint", "ckpt"}) {
    if (name.find(part) != name.npos) keep(part);
  }
  if (name.find(".tfevents.") != name.npos) alias += ".tfevents.0";
  return alias + (ending == "model.bin" ? "-" : "") + std::string(ending);
}

// Numbers, versions, types, exceptions and options have dots and digits too.
bool IsOrdinaryToken(std::string_view token) {
  const std::string_view last = token.substr(token.rfind('.') + 1);
  const bool is_exception = !last.empty() && absl::ascii_isupper(last[0]) &&
                            EndsWithAny(last, {"Error", "Exception", "Warning"}) &&
                            !HasAnyOf(token, "/\\@:");
  return (HasOnly(token, "0123456789.+-%") && std::ranges::count(token, '.') < 3) || is_exception ||
         (token.starts_with("--") && !HasAnyOf(token, "/.")) || token == "Input/output" ||
         IsNumbered(token, {"rank", "cuda:", "float", "bfloat", "int", "uint"});
}

}  // namespace

void Redactor::AddHost(std::string_view host) {
  const std::string name = Lower(host);
  for (const std::string& form : {name, name.substr(0, name.find('.'))}) {
    if (!HasOnly(form, kDecimal)) hosts_[form] = true;
  }
}

void Redactor::AddHostsOf(std::string_view text) {
  // The limit of DNS.
  constexpr size_t kLongestHost = 253;
  for (const std::string& name : FindHostNames(text)) {
    if (name.size() <= kLongestHost) hosts_.try_emplace(name, false);
  }
}

std::string Redactor::Alias(std::string_view name) {
  if (IsPublicName(name)) return std::string(name);
  const auto [entry, is_new] = aliases_.try_emplace(std::string(name));
  if (is_new) entry->second = MakeAlias(name, aliases_.size());
  return entry->second;
}

std::string Redactor::Names(std::string_view path) {
  std::string hidden;
  for (size_t slash = 0; (slash = path.find('/')) != path.npos; path.remove_prefix(slash + 1))
    hidden += Alias(path.substr(0, slash)) + "/";
  return hidden + Alias(path);
}

std::string Redactor::Path(std::string_view path) {
  for (const std::string& known : {std::string(path), BaseName(path)}) {
    if (HasOnly(known, kDecimal)) continue;
    known_.insert(known);
    if (HasAnyOf(known, kBetweenTokens)) known_sizes_.insert(known.size());
  }
  return Names(path);
}

std::string Redactor::Frames(std::string_view frames) {
  constexpr std::string_view kNative = "<native>";
  std::string hidden;
  while (!frames.empty()) {
    std::string_view place = frames.substr(0, frames.find('\n'));
    frames.remove_prefix(std::min(place.size() + 1, frames.size()));
    const std::string_view function = place.substr(std::min(place.find('\t'), place.size()));
    place.remove_suffix(function.size());
    if (place.starts_with(kNative)) {
      hidden += kNative;
      place.remove_prefix(kNative.size());
    }
    const size_t file = place.rfind('/') + 1;
    hidden += Names(place.substr(0, file)) + WithoutHosts(place.substr(file), true);
    hidden += HasAnyOf(function, "/") ? Message(function) : std::string(function);
    if (!frames.empty()) hidden += '\n';
  }
  return hidden;
}

std::string Redactor::WithoutHosts(std::string_view text, bool is_site) {
  const std::string lower = Lower(text);
  const auto is_in_word = [&](size_t at) {
    return at < text.size() && absl::ascii_isalnum(text[at]);
  };
  std::string hidden;
  for (size_t at = 0; at < text.size();) {
    // The longest host that starts here, so a name with its domain comes before the name alone.
    std::string_view host;
    const bool starts_word = at == 0 || !is_in_word(at - 1);
    for (size_t end = at + 1; starts_word && end <= text.size(); ++end) {
      if (is_in_word(end)) continue;
      const std::string_view name = std::string_view(lower).substr(at, end - at);
      const auto next = hosts_.lower_bound(name);
      if (next == hosts_.end() || !next->first.starts_with(name)) break;
      if (next->first == name && (next->second || !is_site)) host = name;
    }
    hidden += host.empty() ? std::string(1, text[at]) : Alias(host);
    at += std::max<size_t>(host.size(), 1);
  }
  return hidden;
}

std::string Redactor::Label(std::string_view name) {
  const bool is_path = name.starts_with('/') || name.starts_with("~/") || name.starts_with("./") ||
                       name.starts_with("../") || name.find("://") != name.npos;
  return is_path ? Names(name) : WithoutHosts(name);
}

size_t Redactor::KnownLength(std::string_view text) const {
  for (const size_t size : known_sizes_) {
    if (size <= text.size() && known_.contains(text.substr(0, size))) return size;
  }
  return 0;
}

std::string Redactor::Token(std::string_view token, bool follows_host_word, bool has_port) {
  if (known_.contains(token)) return Names(token);
  // What ends a sentence, a line's number, or a port.
  std::string_view name = token.substr(0, token.find_last_not_of(".:!?") + 1);
  if (IsOrdinaryToken(name))
    return token.starts_with("--") ? WithoutHosts(token) : std::string(token);
  if (const size_t colon = name.rfind(':');
      colon != name.npos && colon == name.find(':') && HasOnly(name.substr(colon + 1), kDecimal)) {
    name = name.substr(0, colon);
    has_port = true;
  }
  const bool is_wide = std::ranges::any_of(name, [](char c) { return (c & 0x80) != 0; });
  const bool is_hidden = has_port || follows_host_word || is_wide || known_.contains(name) ||
                         HasAnyOf(name, "/\\.:@0123456789");
  return (is_hidden ? Names(name) : WithoutHosts(name)) + std::string(token.substr(name.size()));
}

std::string Redactor::Message(std::string_view text) {
  std::string hidden;
  bool follows_host_word = false;
  while (!text.empty()) {
    const size_t close = HasAnyOf(text.substr(0, 1), "'\"") ? text.find(text[0], 1) : text.npos;
    const bool opens =
        close != text.npos && (hidden.empty() || !absl::ascii_isalnum(hidden.back()));
    size_t size = KnownLength(text);
    if (size > 0) {
      hidden += Names(text.substr(0, size));
    } else if (opens && HasAnyOf(text.substr(0, close), "/\\")) {
      // A path in quotes may have spaces.
      hidden += text[0] + Names(text.substr(1, close - 1)) + text[0];
      size = close + 1;
    } else if ((size = std::min(text.find_first_of(kBetweenTokens), text.size())) == 0) {
      hidden += text[size++];
    } else {
      // NCCL writes a port as <5000>.
      const std::string_view token = text.substr(0, size);
      hidden += Token(token, follows_host_word, text.substr(size).starts_with('<'));
      follows_host_word = IsOneOf(Lower(token), {"host", "host:", "hostname", "hostname:", "node"});
    }
    text.remove_prefix(size);
  }
  return hidden;
}

std::string Redactor::FaultText(const std::string& text) {
  absl::StatusOr<PlannedFault> planned = ParseFault(text);
  if (!planned.ok()) return Message(text);
  Fault& fault = planned->fault;
  const auto store = [](auto& field, const std::string& value) {
    field[value.copy(field, sizeof field - 1)] = '\0';
  };
  store(fault.path, Names(fault.path));
  store(fault.site, Frames(fault.site));
  store(fault.group, Label(fault.group));
  store(fault.helper, Names(fault.helper));
  // This leaves its command out.
  return PrintFault(fault);
}

}  // namespace ranktape
