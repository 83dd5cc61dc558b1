#include "recorder/supervisor/symbols/source_lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>

#include <cstdlib>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "recorder/shared/session.h"

namespace ranktape {
namespace {

// Each holds a descriptor, and perhaps its inflated sections.
constexpr size_t kMaxOpenModules = 32;
constexpr int kMaxNesting = 256;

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

// Adds the functions that hold the address, innermost first. libdw's own search misses those that
// are nested in a function without lying within its code, as GCC's lambdas are.
bool FindFunctions(Dwarf_Die* parent, Dwarf_Addr address, int nesting,
                   std::vector<Dwarf_Die>& found) {
  Dwarf_Die die;
  if (nesting > kMaxNesting || dwarf_child(parent, &die) != 0) return false;
  do {
    const int tag = dwarf_tag(&die);
    const bool holds = (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
                       dwarf_haspc(&die, address) == 1;
    if (!FindFunctions(&die, address, nesting + 1, found) && !holds) continue;
    if (holds) found.push_back(die);
    return true;
  } while (dwarf_siblingof(&die, &die) == 0);
  return false;
}

// One line for the address, and one for each call that it was inlined through.
std::string Describe(Dwarf_Die* unit, Dwarf_Addr address) {
  Dwarf_Line* line = dwarf_getsrc_die(unit, address);
  int number = 0;
  if (line == nullptr || dwarf_lineno(line, &number) != 0) return "";
  std::string text = Place(unit, dwarf_linesrc(line, nullptr, nullptr), number);

  std::vector<Dwarf_Die> functions;
  FindFunctions(unit, address, 0, functions);
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(unit, &files, nullptr);
  for (Dwarf_Die& function : functions) {
    if (const char* name = dwarf_diename(&function)) absl::StrAppend(&text, "\t", name);
    if (dwarf_tag(&function) == DW_TAG_subprogram || files == nullptr) break;
    const char* file = dwarf_filesrc(files, NumberOf(&function, DW_AT_call_file), nullptr, nullptr);
    absl::StrAppend(&text, "\n", Place(unit, file, NumberOf(&function, DW_AT_call_line)));
  }
  return text;
}

}  // namespace

class SourceLines::Module {
 public:
  Module(const std::string& path, const std::string& build_id) {
    if (!Open(path, build_id) || dwarf_ || build_id.empty()) return;
    GElf_Word checksum = 0;
    const char* link = dwelf_elf_gnu_debuglink(elf_.get(), &checksum);
    if (link == nullptr) return;
    const std::string name = link;
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    if (!Open(folder + name, build_id) || !dwarf_) Open(folder + ".debug/" + name, build_id);
  }

  std::string LinesOf(Dwarf_Addr address) {
    // Not every compiler writes the table from addresses to units.
    Dwarf_CU* unit = nullptr;
    Dwarf_Die die;
    while (dwarf_ &&
           dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0) {
      if (dwarf_haspc(&die, address) != 1) continue;
      if (std::string lines = Describe(&die, address); !lines.empty()) return lines;
    }
    return "";
  }

 private:
  // Fails for a file that has been rebuilt since the job loaded it, whose lines would be wrong.
  bool Open(const std::string& path, const std::string& build_id) {
    dwarf_.reset();
    elf_.reset();
    file_ = Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    elf_version(EV_CURRENT);
    // Read and not mapped, since a build may cut the file short at any time.
    if (file_) elf_.reset(elf_begin(file_.get(), ELF_C_READ, nullptr));
    if (!elf_) return false;
    const void* id = nullptr;
    const ssize_t size = std::max<ssize_t>(dwelf_elf_gnu_build_id(elf_.get(), &id), 0);
    const absl::string_view bytes(static_cast<const char*>(id), size);
    if (!build_id.empty() && absl::BytesToHexString(bytes) != build_id) return false;
    dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
    return true;
  }

  Descriptor file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, dwarf_end};
};

SourceLines::SourceLines() = default;
SourceLines::~SourceLines() = default;

std::string SourceLines::Of(const std::string& frame) {
  constexpr size_t kPrefix = sizeof kNativeFrame - 1;
  const size_t plus = frame.rfind("+0x");
  if (!frame.starts_with(kNativeFrame) || plus == std::string::npos) return frame;
  const std::string path = frame.substr(kPrefix, plus - kPrefix);
  char* rest = nullptr;
  const Dwarf_Addr address = std::strtoull(frame.c_str() + plus + 1, &rest, 16);
  const std::string build_id = *rest == '@' ? rest + 1 : "";

  const std::string key = absl::StrCat(path, "@", build_id);
  if (modules_.size() >= kMaxOpenModules && !modules_.contains(key)) modules_.clear();
  std::unique_ptr<Module>& module = modules_[key];
  if (!module) module = std::make_unique<Module>(path, build_id);
  const std::string lines = module->LinesOf(address);
  return lines.empty() ? frame : lines;
}

}  // namespace ranktape
