#include "doctor/elf_file.h"

#include <fcntl.h>
#include <gelf.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"

// The linker's name for this program's own header.
extern "C" const ElfW(Ehdr) __ehdr_start;

namespace ranktape {
namespace {

struct ElfSection {
  Elf_Scn* handle;
  GElf_Shdr header;
};

std::vector<ElfSection> SectionsOf(Elf* elf, std::initializer_list<GElf_Word> types) {
  std::vector<ElfSection> sections;
  for (ElfSection one{}; (one.handle = elf_nextscn(elf, one.handle)) != nullptr;) {
    if (gelf_getshdr(one.handle, &one.header) != nullptr &&
        std::ranges::count(types, one.header.sh_type) > 0)
      sections.push_back(one);
  }
  return sections;
}

std::string_view StringAt(Elf* elf, size_t table, size_t offset) {
  const char* text = elf_strptr(elf, table, offset);
  return text != nullptr ? text : "";
}

}  // namespace

std::optional<ElfFile> ElfFile::Open(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return std::nullopt;
  const Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  elf_version(EV_CURRENT);
  ElfFile file;
  file.elf_.reset(elf_begin(fd.get(), ELF_C_READ_MMAP, nullptr), elf_end);
  if (elf_kind(file.elf_.get()) != ELF_K_ELF || elf_cntl(file.elf_.get(), ELF_C_FDREAD) != 0)
    return std::nullopt;
  file.origin_ = std::filesystem::absolute(path, error).parent_path();
  return file;
}

bool ElfFile::IsNative() const {
  GElf_Ehdr header;
  return gelf_getehdr(elf_.get(), &header) != nullptr &&
         header.e_machine == __ehdr_start.e_machine &&
         header.e_ident[EI_CLASS] == __ehdr_start.e_ident[EI_CLASS];
}

bool ElfFile::HasLoader() const {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_INTERP) return true;
  }
  return false;
}

std::vector<std::string> ElfFile::Needed() const { return DynamicStrings(DT_NEEDED); }

std::vector<std::string> ElfFile::Rpath() const {
  return Runpath().empty() ? Folders(DT_RPATH) : std::vector<std::string>();
}

std::vector<std::string> ElfFile::Runpath() const { return Folders(DT_RUNPATH); }

bool ElfFile::Defines(std::initializer_list<std::string_view> names) const {
  for (const ElfSection& section : SectionsOf(elf_.get(), {SHT_SYMTAB, SHT_DYNSYM})) {
    Elf_Data* data = elf_getdata(section.handle, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      if (symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      if (std::ranges::count(names, StringAt(elf_.get(), section.header.sh_link, symbol.st_name)))
        return true;
    }
  }
  return false;
}

bool ElfFile::HoldsText(std::string_view text) const {
  size_t names = 0;
  if (elf_getshdrstrndx(elf_.get(), &names) != 0) return false;
  for (const ElfSection& section : SectionsOf(elf_.get(), {SHT_PROGBITS})) {
    if (StringAt(elf_.get(), names, section.header.sh_name) != ".rodata") continue;
    const Elf_Data* data = elf_rawdata(section.handle, nullptr);
    if (data != nullptr && data->d_buf != nullptr &&
        memmem(data->d_buf, data->d_size, text.data(), text.size()) != nullptr)
      return true;
  }
  return false;
}

std::vector<std::string> ElfFile::DynamicStrings(int64_t tag) const {
  std::vector<std::string> strings;
  for (const ElfSection& section : SectionsOf(elf_.get(), {SHT_DYNAMIC})) {
    Elf_Data* data = elf_getdata(section.handle, nullptr);
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(data, i, &entry) != nullptr && entry.d_tag != DT_NULL; ++i) {
      if (entry.d_tag == tag)
        strings.emplace_back(StringAt(elf_.get(), section.header.sh_link, entry.d_un.d_val));
    }
  }
  return strings;
}

std::vector<std::string> ElfFile::Folders(int64_t tag) const {
  std::vector<std::string> folders;
  for (const std::string& list : DynamicStrings(tag)) {
    for (const auto folder : absl::StrSplit(list, ':', absl::SkipEmpty()))
      folders.push_back(
          absl::StrReplaceAll(folder, {{"$ORIGIN", origin_}, {"${ORIGIN}", origin_}}));
  }
  return folders;
}

}  // namespace ranktape
