// What a program or a library says about itself, read without loading it.
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct Elf;

namespace ranktape {

class ElfFile {
 public:
  // Nothing if it is no regular ELF file, or cannot be read.
  static std::optional<ElfFile> Open(const std::string& path);

  // Whether it is for the same processor and word size as ranktape.
  bool IsNative() const;
  // A program without one is linked statically.
  bool HasLoader() const;
  std::vector<std::string> Needed() const;
  // Folders, with $ORIGIN expanded. A RUNPATH turns the RPATH off.
  std::vector<std::string> Rpath() const;
  std::vector<std::string> Runpath() const;
  // Whether it holds a function of one of these names, exported or not.
  bool Defines(std::initializer_list<std::string_view> names) const;
  // Whether its constants include this text. Stripping leaves those.
  bool HoldsText(std::string_view text) const;

 private:
  std::vector<std::string> DynamicStrings(int64_t tag) const;
  std::vector<std::string> Folders(int64_t tag) const;

  std::string origin_;
  std::shared_ptr<Elf> elf_;
};

}  // namespace ranktape
