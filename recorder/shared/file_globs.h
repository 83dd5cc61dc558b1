// Matches a path against a pattern of `record --files`. The hooks inside a job use this, so it
// needs only libc.
#pragma once

#include <fnmatch.h>

#include <cstdio>
#include <cstring>
#include <string_view>

namespace ranktape {

// `path` is absolute, and so is `folder`, where the job was started. A relative pattern starts at
// that folder, so `out/*.pt` matches FOLDER/out/a.pt. A `*` also matches slashes, and a pattern
// that matches a folder matches everything below it. A pattern with no slash, such as `*.pt`, also
// matches a file's name anywhere. One that starts with `*/` matches at any depth.
inline bool MatchesFileGlob(const char* glob, std::string_view folder, const char* path) {
  if (std::strchr(glob, '/') == nullptr && fnmatch(glob, std::strrchr(path, '/') + 1, 0) == 0) {
    return true;
  }
  std::string_view rest = glob;
  if (!rest.starts_with('/') && !rest.starts_with("*/") && !rest.starts_with("**/")) {
    if (folder.empty()) return false;
    if (folder == "/") folder.remove_suffix(1);
    for (;;) {
      const std::string_view part(rest.data(), std::strcspn(rest.data(), "/"));
      if (part != "." && part != "..") break;
      if (part == ".." && !folder.empty()) folder.remove_suffix(folder.size() - folder.rfind('/'));
      rest.remove_prefix(part.size() + std::strspn(rest.data() + part.size(), "/"));
    }
    if (!std::string_view(path).starts_with(folder) || path[folder.size()] != '/') return false;
    path += folder.size() + 1;
  }
  while (rest.ends_with('/')) rest.remove_suffix(1);
  if (rest.empty()) return true;

  // As in a shell, `a/**/b` also matches `a/b`.
  char pattern[1024];
  if (rest.size() >= sizeof pattern) return false;
  std::snprintf(pattern, sizeof pattern, "%.*s", static_cast<int>(rest.size()), rest.data());
  while (fnmatch(pattern, path, FNM_LEADING_DIR) != 0) {
    char* any_depth = std::strstr(pattern, "/**/");
    if (any_depth == nullptr) return false;
    std::memmove(any_depth, any_depth + 3, std::strlen(any_depth + 3) + 1);
  }
  return true;
}

}  // namespace ranktape
