#include "recorder/supervisor/symbols/static_nccl.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>

#include <filesystem>
#include <memory>

#include "base/files.h"

namespace ranktape {
namespace {

bool DefinesNccl(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || (file.st_mode & S_IXUSR) == 0)
    return false;
  const Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(fd.get(), ELF_C_READ, nullptr),
                                                     elf_end);
  for (Elf_Scn* section = nullptr; elf && (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_SYMTAB) continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      if (symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      const char* text = elf_strptr(elf.get(), header.sh_link, symbol.st_name);
      const std::string_view name = text != nullptr ? text : "";
      if (name == "ncclCommInitRank" || name == "ncclCommInitAll" || name == "ncclAllReduce")
        return true;
    }
  }
  return false;
}

}  // namespace

std::string FindStaticNccl(const std::vector<std::string>& command) {
  for (const std::string& word : command) {
    std::error_code ignored;
    const bool is_library = BaseName(word).find(".so") != std::string::npos;
    if (!is_library && DefinesNccl(word)) return std::filesystem::canonical(word, ignored);
  }
  return "";
}

}  // namespace ranktape
