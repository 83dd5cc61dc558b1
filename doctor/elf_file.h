// Reads an ELF program or library without loading it: which libraries it needs, where it looks for
// them, and which functions it contains. `doctor` uses this to predict whether the recorder's hooks
// would see a program's CUDA and NCCL calls.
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
  // Returns nothing if the path is not a regular ELF file, or cannot be read.
  static std::optional<ElfFile> Open(const std::string& path);

  // Whether it is for the same processor and word size as ranktape.
  bool IsNative() const;
  // Whether it names a dynamic loader. A program that does not is linked statically.
  bool HasLoader() const;
  // Returns the names of the libraries that it links to directly.
  std::vector<std::string> Needed() const;
  // These return its library search folders, with $ORIGIN expanded. A RUNPATH turns the RPATH off.
  std::vector<std::string> Rpath() const;
  std::vector<std::string> Runpath() const;
  // Whether it holds a function of one of these names, exported or not.
  bool Defines(std::initializer_list<std::string_view> names) const;
  // Whether its constants include this text. That works even if its symbols have been stripped.
  bool HoldsText(std::string_view text) const;

 private:
  std::vector<std::string> DynamicStrings(int64_t tag) const;
  std::vector<std::string> Folders(int64_t tag) const;

  std::string origin_;
  std::shared_ptr<Elf> elf_;
};

}  // namespace ranktape
