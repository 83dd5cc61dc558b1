#include "base/characters.h"

#include <gtest/gtest.h>

namespace ranktape {
namespace {

TEST(Characters, TextInAnyScriptIsKept) {
  const std::string text = "données/训练.py \U0001F600 \u00A0\u05D0";
  EXPECT_EQ(Printable(text), text);
  EXPECT_EQ(WithValidUtf8(text), text);
}

TEST(Characters, UnsafeCharactersAreEscaped) {
  EXPECT_EQ(Printable("a\n\x1b\x7f"), R"(a\x0a\x1b\x7f)");
  EXPECT_EQ(Printable("\xC2\x85"), R"(\xc2\x85)");
  EXPECT_EQ(Printable("\u2028\u200F\uFFFE"), R"(\xe2\x80\xa8\xe2\x80\x8f\xef\xbf\xbe)");
  EXPECT_EQ(PrintableLines("a\n\t\r"), "a\n\t\\x0d");
}

TEST(Characters, InvalidUtf8IsEscapedOrReplaced) {
  // Overlong, a surrogate, above U+10FFFF, and cut short.
  EXPECT_EQ(Printable("\xC0\xAF \xED\xA0\x80 \xF4\x90\x80\x80 \xE2\x82"),
            R"(\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82)");
  EXPECT_EQ(WithValidUtf8("\xFFé\n\xE2\x82"), "\uFFFDé\n\uFFFD\uFFFD");
}

TEST(Characters, ALimitCutsBetweenCharacters) {
  EXPECT_EQ(PrintableUpTo("训练.py", 4), "训练…");
  EXPECT_EQ(PrintableUpTo("abcd", 4), "abcd");
}

}  // namespace
}  // namespace ranktape
