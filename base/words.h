// The words and values that text tapes and fault text share.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"

namespace ranktape {

// One line, split as a shell would, into plain words and key=value pairs. Reading a word uses it
// up, so that Finish() can object to the rest.
class Words {
 public:
  // Stops at a comment. Errors start with "column N: ".
  static absl::StatusOr<Words> Split(std::string_view line);

  bool empty() const { return words_.empty(); }
  // Removes the colon that ends a line which opens a block.
  bool TakeColon();
  // The next plain word. `what` names it in the error if there is none.
  absl::StatusOr<std::string> Next(std::string_view what);
  bool HasNext() const;
  // All remaining plain words, joined by spaces.
  std::string Rest();
  bool Flag(std::string_view name);
  // `names` are spellings of one key.
  std::optional<std::string> Key(std::initializer_list<std::string_view> names);
  absl::Status Finish() const;

  // An error at the word that was read last.
  absl::Status Error(const std::string& message) const;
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
  std::vector<std::string> known_;  // What was asked for, to suggest.
  int column_ = 1;
};

// Outside quotes, turns the no-break spaces of text that was pasted from a web page into spaces.
std::string WithPlainSpaces(std::string_view line);

using RankRange = std::pair<int, int>;  // First and last.

absl::StatusOr<uint64_t> ParseCount(std::string_view text, uint64_t limit);
// "4MiB", "1.5 GB", "512". Every unit is a power of 1024.
absl::StatusOr<uint64_t> ParseBytes(std::string_view text);
// The two halves of a size that was typed with a space, such as "1.5" and "GiB".
bool IsBareNumber(std::string_view text);
bool IsUnit(std::string_view text);
// "500ms", "10s", "2m" or seconds, as nanoseconds.
absl::StatusOr<uint64_t> ParseDuration(std::string_view text);
// "0,4-7"
absl::StatusOr<std::vector<RankRange>> ParseRanks(std::string_view text);
// "KILL", "SIGKILL" or "9"
absl::StatusOr<int> ParseSignal(std::string_view text);
// Whether that is what the signal does by default.
bool EndsProcess(int signal);
// "ENOSPC"
std::optional<int> ErrnoNamed(std::string_view text);

// Exact, as ParseBytes reads it.
std::string FormatBytes(uint64_t bytes);
// Rounded, for people.
std::string RoundBytes(uint64_t bytes);
// "1 rank", "2 ranks"
std::string Counted(uint64_t count, std::string_view noun);
// Keeps the order, and writes a negative rank as "?".
std::string FormatRanks(const std::vector<int>& ranks);
std::string SignalName(int signal);
std::string ErrnoName(int error);
// Shortened and in quotes, for a message.
std::string Quoted(std::string_view text);
// As one word that Words::Split reads back.
std::string Quote(std::string_view text);
// As one word that a shell reads back.
std::string ShellQuote(const std::string& word);
std::string ShellLine(const std::vector<std::string>& words);
// With control characters escaped, for a terminal.
std::string Printable(std::string_view text);
// "; did you mean X?" if a candidate is close, or else "; expected A, B or C".
std::string Suggest(std::string_view word, const std::vector<std::string>& candidates);
// Whether the text has one of these lower-case words, between other characters than letters.
bool HasWord(std::string_view text, std::initializer_list<std::string_view> words);
std::string Lower(std::string_view text);

}  // namespace ranktape
