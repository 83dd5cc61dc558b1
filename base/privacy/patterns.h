// A thin wrapper of RE2 for the searches in this folder. It matches byte by byte, because a job's
// messages need not be UTF-8. RE2 takes linear time, so no message can make a search hang.
#pragma once

#include <re2/re2.h>

#include <string>
#include <string_view>

namespace ranktape {

class Pattern {
 public:
  explicit Pattern(const std::string& source) : expression_(source, RE2::Latin1) {}

  // Whether the whole text matches.
  bool Matches(std::string_view text) const { return RE2::FullMatch(Piece(text), expression_); }
  // Whether some part of the text matches.
  bool IsIn(std::string_view text) const { return RE2::PartialMatch(Piece(text), expression_); }

  // The length of the match that starts the text. 0 if there is none.
  size_t LengthAtStart(std::string_view text) const {
    re2::StringPiece match;
    return expression_.Match(Piece(text), 0, text.size(), RE2::ANCHOR_START, &match, 1)
               ? match.size()
               : 0;
  }

  // For each match, calls `visit(begin, end)` with the offsets of the pattern's one capture group.
  // `visit` returns the offset at which the search continues, which must be past the match's start.
  template <typename Visit>
  void ForEach(std::string_view text, Visit visit) const {
    re2::StringPiece groups[2];
    for (size_t at = 0; at < text.size() && expression_.Match(Piece(text), at, text.size(),
                                                              RE2::UNANCHORED, groups, 2);) {
      const size_t begin = groups[1].data() - text.data();
      at = visit(begin, begin + groups[1].size());
    }
  }

 private:
  static re2::StringPiece Piece(std::string_view text) { return {text.data(), text.size()}; }

  RE2 expression_;
};

}  // namespace ranktape
