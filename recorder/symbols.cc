#include "recorder/symbols.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "recorder/session.h"
#include "tape/files.h"

namespace ranktape {
namespace {

Dwarf_Word NumberOf(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
  return value;
}

std::string Place(Dwarf_Die* unit, const char* file, Dwarf_Word line) {
  Dwarf_Attribute attribute;
  const char* folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
  if (file == nullptr) return "";
  return absl::StrCat(file[0] != '/' && folder != nullptr ? std::string(folder) + "/" : "", file,
                      ":", line);
}

// One line for the address, and one for each call that it was inlined through.
std::string Describe(Dwarf_Die* unit, Dwarf_Addr address) {
  Dwarf_Line* line = dwarf_getsrc_die(unit, address);
  int number = 0;
  if (line == nullptr || dwarf_lineno(line, &number) != 0) return "";
  std::string text = Place(unit, dwarf_linesrc(line, nullptr, nullptr), number);

  Dwarf_Die* innermost = nullptr;
  Dwarf_Die* scopes = nullptr;
  Dwarf_Files* files = nullptr;
  const int count =
      dwarf_getscopes(unit, address, &innermost) > 0 ? dwarf_getscopes_die(innermost, &scopes) : 0;
  dwarf_getsrcfiles(unit, &files, nullptr);
  for (int i = 0; i < count; ++i) {
    const int tag = dwarf_tag(&scopes[i]);
    if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_subprogram) continue;
    if (const char* function = dwarf_diename(&scopes[i])) absl::StrAppend(&text, "\t", function);
    if (tag == DW_TAG_subprogram || files == nullptr) break;
    const char* file =
        dwarf_filesrc(files, NumberOf(&scopes[i], DW_AT_call_file), nullptr, nullptr);
    absl::StrAppend(&text, "\n", Place(unit, file, NumberOf(&scopes[i], DW_AT_call_line)));
  }
  std::free(innermost);
  std::free(scopes);
  return text;
}

}  // namespace

struct Symbols::Module {
  explicit Module(const std::string& path)
      : file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
        dwarf(file ? dwarf_begin(file.get(), DWARF_C_READ) : nullptr, dwarf_end) {}

  Descriptor file;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf;
};

Symbols::Symbols() = default;
Symbols::~Symbols() = default;

std::string Symbols::Resolve(const std::string& text) {
  constexpr size_t kPrefix = sizeof kNativeFrame - 1;
  const size_t plus = text.rfind('+');
  if (!text.starts_with(kNativeFrame) || plus == std::string::npos) return text;
  const std::string path = text.substr(kPrefix, plus - kPrefix);
  std::unique_ptr<Module>& module = modules_[path];
  if (!module) module = std::make_unique<Module>(path);
  if (!module->dwarf) return text;

  // Not every compiler writes the table from addresses to units.
  const Dwarf_Addr address = std::strtoull(text.c_str() + plus + 1, nullptr, 16);
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  while (dwarf_get_units(module->dwarf.get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0) {
    if (dwarf_haspc(&die, address) != 1) continue;
    if (std::string lines = Describe(&die, address); !lines.empty()) return lines;
  }
  return text;
}

}  // namespace ranktape
