// Gives paths and host names aliases, the same one at each use.
//
// A path keeps its shape, so that what lay in a folder still does. The alias of each name in it
// keeps what the diagnosis reads from a name, such as `.ckpt` or `latest`, and nothing else.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace ranktape {

class Redactor {
 public:
  // Also its name without the domain.
  void AddHost(std::string_view host);
  // Those that the text names in a host's place, as in "connect to zeus".
  void AddHostsOf(std::string_view text);

  // Its last name is from then on hidden in messages too.
  std::string Path(std::string_view path);
  // A site, or frames on lines of their own. A source file keeps its name, and loses its folders.
  std::string Frames(std::string_view frames);
  // Free text. What is known to be a path or a host is hidden, and so is what looks like one.
  std::string Message(std::string_view text);
  // The name of a group, a stream and the like.
  std::string Label(std::string_view name);
  std::string FaultText(const std::string& text);

 private:
  std::string Alias(std::string_view name);
  std::string Names(std::string_view path);
  std::string Token(std::string_view token, bool follows_host_word, bool has_port);
  // A site is part of the signature, so a name that only may be a host's stays in it.
  std::string WithoutHosts(std::string_view text, bool is_site = false);
  // The length of the name or path that starts the text and is known whole. 0 if none does.
  size_t KnownLength(std::string_view text) const;

  std::map<std::string, std::string, std::less<>> aliases_;
  // In lower case, each with whether it is surely a host.
  std::map<std::string, bool, std::less<>> hosts_;
  std::set<std::string, std::less<>> known_;
  std::set<size_t, std::greater<>> known_sizes_;  // Of those with spaces or brackets.
};

}  // namespace ranktape
