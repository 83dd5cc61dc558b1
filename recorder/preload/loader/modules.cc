#include "recorder/preload/loader/modules.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <atomic>
#include <initializer_list>
#include <span>

namespace ranktape::preload {
namespace {

constexpr ElfW(Versym) kHiddenVersion = 0x8000;

#if defined(__x86_64__)
constexpr uint32_t kCallSlot = R_X86_64_JUMP_SLOT;
constexpr uint32_t kAddressSlot = R_X86_64_GLOB_DAT;
constexpr uint32_t kPointer = R_X86_64_64;
#elif defined(__aarch64__)
constexpr uint32_t kCallSlot = R_AARCH64_JUMP_SLOT;
constexpr uint32_t kAddressSlot = R_AARCH64_GLOB_DAT;
constexpr uint32_t kPointer = R_AARCH64_ABS64;
#else
#error "The recorder knows the relocations of x86-64 and AArch64 only."
#endif

template <typename Type>
const Type* At(const void* start, size_t offset) {
  return reinterpret_cast<const Type*>(static_cast<const char*>(start) + offset);
}

// The dlopen hook gets here before it loads anything, so the first call sees only those.
const link_map* LastPermanent() {
  static std::atomic<const link_map*> known{nullptr};
  const link_map* last = known.load(std::memory_order_relaxed);
  if (last != nullptr) return last;
  for (last = _r_debug.r_map; last->l_next != nullptr;) last = last->l_next;
  known.store(last, std::memory_order_relaxed);
  return last;
}

const link_map* NextPermanent(const link_map* map) {
  return map == LastPermanent() ? nullptr : map->l_next;
}

const link_map* OwnMap() {
  const link_map* map = _r_debug.r_map;
  while (map->l_ld != _DYNAMIC) map = map->l_next;
  return map;
}

}  // namespace

Module::Module(const char* path, uintptr_t base, const ElfW(Dyn) * dynamic)
    : path_(path), base_(base), dynamic_(dynamic) {}

Module::Module(const dl_phdr_info& info)
    : path_(info.dlpi_name),
      base_(info.dlpi_addr),
      segments_(info.dlpi_phdr),
      segment_count_(info.dlpi_phnum) {
  for (const auto& segment : std::span(segments_, segment_count_)) {
    if (segment.p_type == PT_DYNAMIC) {
      dynamic_ = reinterpret_cast<const ElfW(Dyn)*>(base_ + segment.p_vaddr);
    }
  }
}

uintptr_t Module::Entry(ElfW(Sxword) tag) const {
  for (const auto* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// The loader makes some of these addresses absolute, and leaves others as offsets.
template <typename Type>
const Type* Module::Table(ElfW(Sxword) tag) const {
  const uintptr_t value = Entry(tag);
  return reinterpret_cast<const Type*>(value != 0 && value < base_ ? base_ + value : value);
}

const char* Module::Name() const {
  if (const uintptr_t soname = Entry(DT_SONAME)) return Table<char>(DT_STRTAB) + soname;
  const char* name = path_;
  for (const char* c = path_; *c != '\0'; ++c) name = *c == '/' ? c + 1 : name;
  return name;
}

bool Module::Needs(const Module& other) const {
  for (const auto* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    const char* needed = Table<char>(DT_STRTAB) + entry->d_un.d_val;
    if (Same(needed, other.Name()) || Same(needed, other.path_)) return true;
  }
  return false;
}

const char* Module::VersionOf(size_t symbol) const {
  const auto* versions = Table<ElfW(Versym)>(DT_VERSYM);
  const int version = versions != nullptr ? versions[symbol] & ~kHiddenVersion : 0;
  if (version <= VER_NDX_GLOBAL) return nullptr;
  const char* strings = Table<char>(DT_STRTAB);
  const auto* defined = Table<ElfW(Verdef)>(DT_VERDEF);
  for (size_t i = Entry(DT_VERDEFNUM); i > 0; --i) {
    if (defined->vd_ndx == version) {
      return strings + At<ElfW(Verdaux)>(defined, defined->vd_aux)->vda_name;
    }
    defined = At<ElfW(Verdef)>(defined, defined->vd_next);
  }
  const auto* file = Table<ElfW(Verneed)>(DT_VERNEED);
  for (size_t i = Entry(DT_VERNEEDNUM); i > 0; --i) {
    const auto* needed = At<ElfW(Vernaux)>(file, file->vn_aux);
    for (size_t j = file->vn_cnt; j > 0; --j) {
      if ((needed->vna_other & ~kHiddenVersion) == version) return strings + needed->vna_name;
      needed = At<ElfW(Vernaux)>(needed, needed->vna_next);
    }
    file = At<ElfW(Verneed)>(file, file->vn_next);
  }
  return nullptr;
}

bool Module::Defines(size_t index, const char* name, const char* version) const {
  const ElfW(Sym)& symbol = Table<ElfW(Sym)>(DT_SYMTAB)[index];
  if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ||
      !Same(Table<char>(DT_STRTAB) + symbol.st_name, name)) {
    return false;
  }
  const char* own = VersionOf(index);
  if (own == nullptr) return true;
  return version != nullptr ? Same(own, version)
                            : (Table<ElfW(Versym)>(DT_VERSYM)[index] & kHiddenVersion) == 0;
}

void* Module::AddressOf(size_t index) const {
  if (index == 0) return nullptr;
  const ElfW(Sym)& symbol = Table<ElfW(Sym)>(DT_SYMTAB)[index];
  void* address = reinterpret_cast<void*>(base_ + symbol.st_value);
  if (ELF64_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC) return address;
  return reinterpret_cast<void* (*)(uint64_t)>(address)(0);
}

const char* Module::Intern(const char* name) const {
  return Table<char>(DT_STRTAB) + Table<ElfW(Sym)>(DT_SYMTAB)[FindSymbol(name, nullptr)].st_name;
}

size_t Module::FindSymbol(const char* name, const char* version) const {
  if (const auto* table = Table<uint32_t>(DT_GNU_HASH)) {
    uint32_t hash = 5381;
    for (const char* c = name; *c != '\0'; ++c) hash = hash * 33 + static_cast<uint8_t>(*c);
    const uint32_t bucket_count = table[0];
    const uint32_t first = table[1];
    const auto* buckets = At<uint32_t>(table + 4, table[2] * sizeof(uintptr_t));
    const uint32_t* hashes = buckets + bucket_count;
    for (uint32_t i = bucket_count != 0 ? buckets[hash % bucket_count] : 0; i != 0; ++i) {
      const uint32_t stored = hashes[i - first];
      if ((stored | 1) == (hash | 1) && Defines(i, name, version)) return i;
      if ((stored & 1) != 0) break;
    }
  } else if (const auto* old = Table<uint32_t>(DT_HASH); old != nullptr && old[0] != 0) {
    uint32_t hash = 0;
    for (const char* c = name; *c != '\0'; ++c) {
      hash = (hash << 4) + static_cast<uint8_t>(*c);
      hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t* chains = old + 2 + old[0];
    for (uint32_t i = old[2 + hash % old[0]]; i != 0; i = chains[i]) {
      if (Defines(i, name, version)) return i;
    }
  }
  return 0;
}

bool Module::Holds(const void* address) const {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - base_;
  for (const auto& segment : std::span(segments_, segment_count_)) {
    if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) return true;
  }
  return false;
}

void Module::ForEachImport(bool (*wanted)(const char*),
                           void (*visit)(const Module&, const Import&)) const {
  const auto* symbols = Table<ElfW(Sym)>(DT_SYMTAB);
  const char* strings = Table<char>(DT_STRTAB);
  const std::span data(Table<ElfW(Rela)>(DT_RELA), Entry(DT_RELASZ) / sizeof(ElfW(Rela)));
  const std::span calls(Table<ElfW(Rela)>(DT_JMPREL), Entry(DT_PLTRELSZ) / sizeof(ElfW(Rela)));
  // Most of a large library's relocations name no symbol, and they come first.
  for (const auto relocations : {data.subspan(Entry(DT_RELACOUNT)), calls}) {
    for (const auto& relocation : relocations) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      if (type != kCallSlot && type != kAddressSlot && type != kPointer) continue;
      const size_t index = ELF64_R_SYM(relocation.r_info);
      const ElfW(Sym)& symbol = symbols[index];
      if (relocation.r_addend != 0 || !wanted(strings + symbol.st_name)) continue;
      visit(*this,
            {.name = strings + symbol.st_name,
             .version = VersionOf(index),
             .slot = reinterpret_cast<void**>(base_ + relocation.r_offset),
             .is_own = symbol.st_shndx != SHN_UNDEF,
             .is_weak = symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_WEAK,
             .is_call = type == kCallSlot});
    }
  }
}

bool Module::Store(void** slot, void* value) const {
  const uintptr_t page_bytes = getauxval(AT_PAGESZ);
  const auto address = reinterpret_cast<uintptr_t>(slot);
  const uintptr_t page = address & -page_bytes;
  bool is_writable = false;
  bool is_sealed = false;
  for (const auto& segment : std::span(segments_, segment_count_)) {
    const uintptr_t start = base_ + segment.p_vaddr;
    if (segment.p_type == PT_LOAD && address - start < segment.p_memsz) {
      is_writable = (segment.p_flags & PF_W) != 0;
    }
    // The loader rounds both ends down.
    if (segment.p_type == PT_GNU_RELRO) {
      is_sealed = page >= (start & -page_bytes) && page < ((start + segment.p_memsz) & -page_bytes);
    }
  }
  const auto protect = [&](int access) {
    return !is_sealed || mprotect(reinterpret_cast<void*>(page), page_bytes, access) == 0;
  };
  if (!is_writable || !protect(PROT_READ | PROT_WRITE)) return false;
  *slot = value;
  protect(PROT_READ);
  return true;
}

Module OwnModule() { return Module(*OwnMap()); }

bool IsPermanent(const Module& module) {
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = NextPermanent(map)) {
    if (Module(*map) == module) return true;
  }
  return false;
}

void* FindPermanent(const char* name, const char* version) {
  for (const link_map* map = NextPermanent(OwnMap()); map != nullptr; map = NextPermanent(map)) {
    if (void* found = Module(*map).Find(name, version)) return found;
  }
  return nullptr;
}

}  // namespace ranktape::preload
