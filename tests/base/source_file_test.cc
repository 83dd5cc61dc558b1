// The conditions and loops around a line of source.

#include "base/source_file.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace ranktape {
namespace {

// Such as "if 3, loop 2", for the line that ends in "here".
std::string GuardsAround(const std::string& text, const std::string& name = "train.py") {
  const TempFolder folder = TempFolder::OnDisk().value();
  EXPECT_TRUE(WriteFile(folder.path() + "/" + name, text).ok());
  const size_t line = std::count(text.begin(), text.begin() + text.find("here"), '\n') + 1;
  std::string guards;
  for (const SourceFile::Guard guard : SourceFile(folder.path() + "/" + name).GuardsOf(line))
    absl::StrAppend(&guards, guards.empty() ? "" : ", ", guard.is_loop ? "loop " : "if ",
                    guard.line);
  return guards;
}

TEST(SourceFile, FindsTheBlocksAroundALineWithinItsFunction) {
  EXPECT_EQ(GuardsAround("if a:\n def f():\n  for x in y:\n   if b:\n\n# c\n    g(\n      here"),
            "if 4, loop 3");
  EXPECT_EQ(GuardsAround("for x in y:\n  if b:\n    f()\nhere"), "");
  EXPECT_EQ(GuardsAround("while a:\r\n\tif b: here\r\n"), "if 2, loop 1");
}

TEST(SourceFile, AnElseDependsOnItsIf) {
  EXPECT_EQ(GuardsAround("if z:\n f()\nif a:\n f()\nelif b:\n f()\nelse:\n here"),
            "if 7, if 5, if 3");
  EXPECT_EQ(GuardsAround("for (;;) {\n  if (a) {\n    f();\n  } else {\n    here", "train.cc"),
            "if 4, if 2, loop 1");
}

TEST(SourceFile, AnEarlyReturnGuardsWhatFollows) {
  EXPECT_EQ(GuardsAround("def f():\n if a:\n  return\n if b:\n  g()\n here"), "if 2");
}

TEST(SourceFile, ReadsOnlyCode) { EXPECT_EQ(GuardsAround("if a:\n here", "passwords.txt"), ""); }

}  // namespace
}  // namespace ranktape
