#include "recorder/pytorch/patch.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

namespace ranktape::pytorch {
namespace {

struct Place {
  uintptr_t address;
  bool in_data = false;
  bool read_only = false;
};

uintptr_t PageOf(uintptr_t address) { return address - address % getpagesize(); }

int Locate(dl_phdr_info* object, size_t /*size*/, void* argument) {
  Place& place = *static_cast<Place*>(argument);
  for (const Elf64_Phdr& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const uintptr_t begin = object->dlpi_addr + segment.p_vaddr;
    const uintptr_t end = begin + segment.p_memsz;
    if (place.address < begin || place.address >= end) continue;
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0) place.in_data = true;
    // The loader protects whole pages only, and leaves a partial last one writable.
    if (segment.p_type == PT_GNU_RELRO && place.address < PageOf(end)) place.read_only = true;
  }
  return place.in_data ? 1 : 0;
}

uintptr_t DynamicValue(const link_map& object, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = object.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

template <typename T>
const T* DynamicTable(const link_map& object, Elf64_Sxword tag) {
  uintptr_t address = DynamicValue(object, tag);
  // The loader relocates these entries only where the section is writable.
  if (address != 0 && address < object.l_addr) address += object.l_addr;
  return reinterpret_cast<const T*>(address);
}

std::span<const Elf64_Rela> Relocations(const link_map& object, Elf64_Sxword table,
                                        Elf64_Sxword bytes) {
  return {DynamicTable<Elf64_Rela>(object, table),
          DynamicValue(object, bytes) / sizeof(Elf64_Rela)};
}

// The hash table lists every exported symbol, and its last chain ends with the last of them.
std::span<const Elf64_Sym> Exports(const link_map& object) {
  const auto* table = DynamicTable<uint32_t>(object, DT_GNU_HASH);
  if (table == nullptr || table[0] == 0) return {};
  const uint32_t first = table[1];
  const std::span buckets(table + 4 + 2 * size_t{table[2]}, table[0]);
  const uint32_t* chains = buckets.data() + buckets.size();
  uint32_t last = *std::ranges::max_element(buckets);
  if (last < first) return {};
  while ((chains[last - first] & 1) == 0) ++last;
  return {DynamicTable<Elf64_Sym>(object, DT_SYMTAB) + first, last + 1 - first};
}

std::string Demangle(const char* symbol) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  return text == nullptr ? "" : text.get();
}

}  // namespace

bool PatchSlot(void** slot, void* value) {
  Place place{.address = reinterpret_cast<uintptr_t>(slot)};
  dl_iterate_phdr(Locate, &place);
  if (!place.in_data) return false;
  void* page = reinterpret_cast<void*>(PageOf(place.address));
  // Another thread must not protect the page again before this one has written.
  static std::mutex patching;
  const std::lock_guard lock(patching);
  if (place.read_only && mprotect(page, getpagesize(), PROT_READ | PROT_WRITE) != 0) return false;
  std::atomic_ref(*slot).store(value);
  if (place.read_only) mprotect(page, getpagesize(), PROT_READ);
  return true;
}

void** FindImportSlot(void* library, const char* symbol) {
  link_map* object = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, &object) != 0) return nullptr;
  const auto* symbols = DynamicTable<Elf64_Sym>(*object, DT_SYMTAB);
  const auto* names = DynamicTable<char>(*object, DT_STRTAB);
  // A library built with -fno-plt keeps its imports in the second table.
  for (const auto table :
       {Relocations(*object, DT_JMPREL, DT_PLTRELSZ), Relocations(*object, DT_RELA, DT_RELASZ)}) {
    for (const Elf64_Rela& relocation : table) {
      if (std::strcmp(names + symbols[ELF64_R_SYM(relocation.r_info)].st_name, symbol) == 0) {
        return reinterpret_cast<void**>(object->l_addr + relocation.r_offset);
      }
    }
  }
  return nullptr;
}

Vtable VtableAround(const void* address) {
  // The offset to the top of the object, and its type.
  constexpr size_t kHeaderSlots = 2;
  Dl_info info;
  link_map* object = nullptr;
  if (dladdr1(address, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0 ||
      info.dli_sname == nullptr) {
    return {};
  }
  const std::span<const Elf64_Sym> exports = Exports(*object);
  const auto address_of = [&](const Elf64_Sym& symbol) {
    return reinterpret_cast<void*>(object->l_addr + symbol.st_value);
  };
  const auto own = std::ranges::find(exports, info.dli_saddr, address_of);
  if (own == exports.end()) return {};

  Vtable vtable{.symbol = info.dli_sname};
  std::unordered_multimap<void*, size_t> places;
  for (size_t i = kHeaderSlots; i < own->st_size / sizeof(void*); ++i) {
    void** slot = static_cast<void**>(info.dli_saddr) + i;
    places.emplace(*slot, vtable.functions.size());
    vtable.functions.push_back({slot});
  }
  // One pass for all of them: dladdr would make one each, of milliseconds in these libraries.
  const auto* names = DynamicTable<char>(*object, DT_STRTAB);
  for (const Elf64_Sym& symbol : exports) {
    for (auto [place, end] = places.equal_range(address_of(symbol)); place != end; ++place) {
      vtable.functions[place->second].signature = Demangle(names + symbol.st_name);
    }
  }
  return vtable;
}

}  // namespace ranktape::pytorch
