// Finds tokens, keys and passwords in text, and masks them. docs/limits.md lists what is found.
//
// A secret is known by what stands before it (`token=`, `Bearer`, a URL's user), by its own shape
// (`ghp_...`), or by being the value of one that is already known.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ranktape {

// Joins the words of a command, so that an option is seen with its value.
inline constexpr char kBetweenWords = '\0';

enum class TextKind : uint8_t {
  kName,     // A path, a group or a sentence about them, in which a hash is only a hash.
  kMessage,  // The job's own words or command. They may have been cut off, or hold a bare key.
  kCode,     // A line of source code, in which only strings and comments hold secrets.
};

struct Secret {
  size_t begin = 0;
  size_t end = 0;
  std::string name;  // The option or variable that it is the value of. Often empty.
};

class Masker {
 public:
  // It knows the values of this process's environment variables whose names speak of secrets.
  Masker();

  // From now on the value is a secret wherever it stands, unless it is too short to tell.
  void Know(std::string_view value, const std::string& name);

  // In order, and apart from each other.
  std::vector<Secret> Find(std::string_view text, TextKind kind) const;

  // The first secret becomes `***`, and others `***2`, `***3` and so on, the same at each use. So
  // names that differ still do. Masking a second time changes nothing.
  std::string Mask(std::string_view text, TextKind kind);

 private:
  std::map<std::string, std::string, std::less<>> known_;  // Each value's name.
  std::map<std::string, size_t, std::less<>> numbers_;
};

}  // namespace ranktape
