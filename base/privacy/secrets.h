// Finds tokens, keys and passwords in text and masks them, so that tapes and reports can be shared.
// docs/limits.md lists what is found.
//
// A secret is recognised in three ways: by what stands before it (`token=`, `Bearer`, the user part
// of a URL), by its own shape (`ghp_...`), or by being equal to a value that is known to be secret.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ranktape {

// To search a command, join its arguments with this. An option is then seen together with its
// value, and an argument that contains spaces is still one word.
inline constexpr char kBetweenWords = '\0';

// What the searched text is. It decides how readily a random-looking word counts as a secret.
enum class TextKind : uint8_t {
  kName,     // A path, a group or a sentence about them, in which a hash is only a hash.
  kMessage,  // The job's own words or command. They may have been cut off, or hold a bare key.
  kCode,     // A line of source code, in which only strings and comments hold secrets.
};

// One secret, as a range of bytes in the searched text.
struct Secret {
  size_t begin = 0;
  size_t end = 0;
  std::string name;  // The option or variable that it is the value of. Often empty.
};

class Masker {
 public:
  // Starts out knowing the values of this process's own secret variables, such as HF_TOKEN.
  Masker();

  // Treats `value` as a secret wherever it appears in later text. A placeholder is ignored, and so
  // is a value short enough to appear by chance. `name` is the variable that it came from.
  void Know(std::string_view value, const std::string& name);

  // Returns the secrets in the order of the text. Those that overlap are merged.
  std::vector<Secret> Find(std::string_view text, TextKind kind) const;

  // Replaces the first distinct secret with `***`, the second with `***2`, and so on. One Masker
  // always gives a secret the same mask, so two paths that differ only in a secret still differ.
  // Masking text a second time changes nothing.
  std::string Mask(std::string_view text, TextKind kind);

 private:
  std::map<std::string, std::string, std::less<>> known_;  // Each value's name.
  std::map<std::string, size_t, std::less<>> numbers_;
};

}  // namespace ranktape
