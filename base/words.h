// Reads and writes the small pieces of text that users type and see.
//
// The class Words splits one line of a text tape or a fault, such as `kill rank=2 call=5`. The
// Parse functions read values such as sizes, durations and lists of ranks (values.cc). The rest
// format values and quote text for messages.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/characters.h"
#include "base/status.h"

namespace ranktape {

// One line, split into plain words and key=value pairs, with quotes as in a shell. A parser asks
// for the words that it knows, and each is then marked as used. At the end, Finish() reports any
// word that nobody asked for.
class Words {
 public:
  // Ignores all from an unquoted `#` on. Every error of this class starts with "column N: ".
  static absl::StatusOr<Words> Split(std::string_view line);

  bool empty() const { return words_.empty(); }
  // Removes the colon from the end of a line such as `rank 0:`. Returns whether there was one.
  bool TakeColon();
  // Takes the first unused plain word. If there is none, the error says "expected " and `what`.
  absl::StatusOr<std::string> Next(std::string_view what);
  bool HasNext() const;
  // Takes all unused plain words, and joins them with spaces.
  std::string Rest();
  // Takes the unquoted plain word `name`, wherever it stands. Returns whether it was there.
  bool Flag(std::string_view name);
  // Takes the value of a key=value pair. `names` are the accepted spellings of the key.
  std::optional<std::string> Key(std::initializer_list<std::string_view> names);
  // Fails if a word is unused, and suggests the nearest flag or key that was asked for.
  absl::Status Finish() const;

  // An error at the column of the word that was taken last.
  absl::Status Error(const std::string& message) const;
  // Passes a parser's result through, and adds that column if it is an error.
  template <typename T>
  absl::StatusOr<T> Placed(absl::StatusOr<T> value) const {
    return value.ok() ? std::move(value) : Error(MessageOf(value.status()));
  }

 private:
  struct Word {
    std::string key;  // In lower case. Empty for a plain word.
    std::string value;
    int column = 0;
    bool quoted = false;
    bool used = false;
  };
  void Add(Word word);
  std::string Use(Word& word);

  std::vector<Word> words_;
  std::vector<std::string> known_;  // The flags and keys that were asked for.
  int column_ = 1;
};

// Replaces the no-break spaces outside quotes with plain ones. Text pasted from a web page has
// them.
std::string WithPlainSpaces(std::string_view line);

using RankRange = std::pair<int, int>;  // The first and the last rank, both included.

// Reads a whole number from 0 to `limit`.
absl::StatusOr<uint64_t> ParseCount(std::string_view text, uint64_t limit);
// Reads a size such as "4MiB", "1.5 GB" or "512". Every unit is a power of 1024, even "GB".
absl::StatusOr<uint64_t> ParseBytes(std::string_view text);
// These recognise the two words of a size that was typed with a space, such as "1.5" and "GiB".
bool IsBareNumber(std::string_view text);
bool IsUnit(std::string_view text);
// Reads "500ms", "10s", "2m", "1h" or a bare number of seconds, and returns nanoseconds.
absl::StatusOr<uint64_t> ParseDuration(std::string_view text);
// Reads a list such as "0,4-7".
absl::StatusOr<std::vector<RankRange>> ParseRanks(std::string_view text);
// Reads "KILL", "SIGKILL" or "9".
absl::StatusOr<int> ParseSignal(std::string_view text);
// Whether the signal's default action ends the process.
bool EndsProcess(int signal);
// The errno value for a name such as "ENOSPC".
std::optional<int> ErrnoNamed(std::string_view text);

// Writes a size exactly, so that ParseBytes reads it back: 1536 MiB gives "1536MiB".
std::string FormatBytes(uint64_t bytes);
// Writes a size rounded, for people to read: 1536 MiB gives "1.5 GiB".
std::string RoundBytes(uint64_t bytes);
// Writes a count with its noun: "1 rank", "2 ranks".
std::string Counted(uint64_t count, std::string_view noun);
// Writes {0, 4, 5, 6} as "0,4-6". It does not sort, and it writes a negative rank as "?".
std::string FormatRanks(const std::vector<int>& ranks);
// These give names such as "KILL" and "ENOSPC", or the number if there is no name.
std::string SignalName(int signal);
std::string ErrnoName(int error);
// Quotes the user's text for an error message: its first 80 bytes, printable, in single quotes.
std::string Quoted(std::string_view text);
// Quotes text, if needed, so that Words::Split reads it back as one word.
std::string Quote(std::string_view text);
// Quotes text, if needed, so that a shell reads it back as one word.
std::string ShellQuote(const std::string& word);
// Writes a command so that the user can paste it into a shell.
std::string ShellLine(const std::vector<std::string>& words);
// The end of an error message about an unknown `word`. It is "; did you mean 'X'?" if a candidate
// is spelled nearly the same, and otherwise "; expected one of: A B C".
std::string Suggest(std::string_view word, const std::vector<std::string>& candidates);
// Whether the text contains one of the lower-case `words` as a whole word, in any letter case.
// "oom" is found in "CUDA_OOM!", but not in "room".
bool HasWord(std::string_view text, std::initializer_list<std::string_view> words);
// Changes only ASCII letters.
std::string Lower(std::string_view text);

}  // namespace ranktape
