// Replaces the paths and host names in a text with aliases, for `show --redact` (redaction.h). A
// name gets the same alias each time.
//
// The redacted tape must give the same verdict. So a path keeps its folders, and an alias keeps the
// words and the extension that the diagnosis reads from a file's name. For example,
// `alice/run-latest.ckpt` becomes something like `n0001/n0002-latest.ckpt`.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace ranktape {

class Redactor {
 public:
  // Hides this host name from here on, with and without its domain.
  void AddHost(std::string_view host);
  // Hides each word that stands in the text where a host's name would, as in "connect to zeus".
  void AddHostsOf(std::string_view text);

  // Each of the following returns its argument with aliases in place.

  // A path. Message() then hides this path and its file name too.
  std::string Path(std::string_view path);
  // A site, or a stack with one frame on each line. Source files keep their names, and only their
  // folders get aliases.
  std::string Frames(std::string_view frames);
  // Free text, such as an exception. Known paths and hosts are hidden, and so is any word that
  // looks like one.
  std::string Message(std::string_view text);
  // The name of a group, a stream and the like.
  std::string Label(std::string_view name);
  // A fault as `--fault` takes it. A command that the fault would run is left out.
  std::string FaultText(const std::string& text);

 private:
  std::string Alias(std::string_view name);
  std::string Names(std::string_view path);
  std::string Token(std::string_view token, bool follows_host_word, bool has_port);
  // A verdict's signature depends on the site, so in a site only the names from AddHost are hidden,
  // and not those that AddHostsOf guessed.
  std::string WithoutHosts(std::string_view text, bool is_site = false);
  // If the text starts with a known path that has spaces or brackets, its length. Otherwise 0.
  size_t KnownLength(std::string_view text) const;

  std::map<std::string, std::string, std::less<>> aliases_;
  // Host names in lower case. The value is false for a name that AddHostsOf guessed.
  std::map<std::string, bool, std::less<>> hosts_;
  std::set<std::string, std::less<>> known_;      // The paths and file names given to Path().
  std::set<size_t, std::greater<>> known_sizes_;  // Of known paths with spaces or brackets.
};

}  // namespace ranktape
