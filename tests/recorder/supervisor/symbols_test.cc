// A look-up that hangs holds up nothing but its own answer.

#include "recorder/supervisor/symbols/symbols.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <link.h>
#include <sys/stat.h>

#include <semaphore>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "recorder/shared/session.h"

namespace {

std::binary_semaphore entered(0);
std::binary_semaphore released(0);

}  // namespace

// Stands in for a file system that does not answer.
extern "C" int __real_open(const char* path, int flags, mode_t mode);
extern "C" int __wrap_open(const char* path, int flags, mode_t mode) {
  if (std::string_view(path) == "/stuck") {
    entered.release();
    released.acquire();
  }
  return __real_open(path, flags, mode);
}

namespace ranktape {
namespace {

constexpr uint64_t kPatience = 120 * kSecond;

[[gnu::noinline]] std::string CallingFrame() {
  const auto* program = static_cast<link_map*>(dlopen(nullptr, RTLD_NOW));
  const auto address = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  return absl::StrCat(kNativeFrame, "/proc/self/exe+0x", absl::Hex(address - program->l_addr - 1));
}

TEST(SymbolsTest, ItsCallerNeedNotWait) {
  Symbols symbols;
  std::vector<Definition> definitions = {{.text = "<native>/stuck+0x10"}, {.text = "plain"}};
  definitions.emplace_back().text = CallingFrame();
  const std::string here = absl::StrCat(__FILE__, ":", __LINE__ - 1, "\tTestBody");
  EXPECT_FALSE(symbols.Resolve(definitions, 0));
  entered.acquire();
  EXPECT_FALSE(symbols.Resolve(definitions, kMillisecond));
  released.release();
  EXPECT_TRUE(symbols.Resolve(definitions, kPatience));
  EXPECT_EQ(definitions[0].text, "<native>/stuck+0x10");
  EXPECT_EQ(definitions[1].text, "plain");
  EXPECT_TRUE(definitions[2].text.ends_with(BaseName(here))) << definitions[2].text;
}

TEST(SymbolsTest, NorNeedTheSupervisorWaitToEnd) {
  std::vector<Definition> definitions = {{.text = "<native>/stuck+0x10"}};
  {
    Symbols symbols;
    EXPECT_FALSE(symbols.Resolve(definitions, 0));
    entered.acquire();
  }
  released.release();
}

TEST(SymbolsTest, WhatIsNoBinaryStaysAsItIs) {
  const TempFolder folder = TempFolder::OnDisk().value();
  ASSERT_EQ(mkfifo((folder.path() + "/pipe").c_str(), 0600), 0);
  ASSERT_TRUE(WriteFile(folder.path() + "/cut", ReadFile("/bin/sh").value().substr(0, 999)).ok());
  for (const std::string rest : {"", "+0x1", "/pipe+0x1", "/cut+0x1@ab", "/cut+0x", "/none+0x1"}) {
    const std::string text = kNativeFrame + folder.path() + rest;
    std::vector<Definition> definitions = {{.text = text}};
    EXPECT_TRUE(Symbols().Resolve(definitions, kPatience));
    EXPECT_EQ(definitions[0].text, text);
  }
}

}  // namespace
}  // namespace ranktape
