// Lists the loaded modules (the program and its shared libraries), and finds symbols in them by
// reading their ELF tables. Unlike dlsym, this leaves dlerror's state alone, allocates nothing, and
// sees libraries that were loaded with RTLD_LOCAL.
//
// A sanitizer's runtime looks up libc's functions through our dlsym hook before its own strcmp
// works. So the code that finds a symbol must not call libc, and compares strings with After and
// Same.
#pragma once

#include <link.h>

#include <cstddef>
#include <cstdint>

#include "recorder/preload/loader/fork_gate.h"

namespace ranktape::preload {

// What follows `prefix` in `text`, or null if it starts otherwise.
inline const char* After(const char* text, const char* prefix) {
  for (; *prefix != '\0'; ++text, ++prefix) {
    if (*text != *prefix) return nullptr;
  }
  return text;
}

inline bool Same(const char* a, const char* b) {
  const char* rest = After(a, b);
  return rest != nullptr && *rest == '\0';
}

class Module {
 public:
  // A slot in the module where the dynamic loader stores the address of a symbol that it uses.
  struct Import {
    const char* name;
    const char* version;  // Or null.
    void** slot;
    bool is_own;  // The module defines it too.
    bool is_weak;
    bool is_call;  // Only called, so the module cannot test it for null.
  };

  Module() = default;
  explicit Module(const link_map& map) : Module(map.l_name, map.l_addr, map.l_ld) {}
  explicit Module(const dl_phdr_info& info);

  explicit operator bool() const { return dynamic_ != nullptr; }
  bool operator==(const Module& other) const { return dynamic_ == other.dynamic_; }
  const void* key() const { return dynamic_; }
  // Empty for the program.
  const char* path() const { return path_; }
  // Its soname, or else its file's name.
  const char* Name() const;
  bool Needs(const Module& other) const;

  // Returns the address of the module's own definition of `name`, or null. The definition must have
  // that symbol version, or none.
  void* Find(const char* name, const char* version = nullptr) const {
    return AddressOf(FindSymbol(name, version));
  }
  // Returns the module's own copy of a name that it defines, which is valid while it stays loaded.
  const char* Intern(const char* name) const;

  // The next three methods need the module's segments, which one made from a link_map lacks.
  bool Holds(const void* address) const;
  void ForEachImport(bool (*wanted)(const char* name),
                     void (*visit)(const Module&, const Import&)) const;
  // Overwrites an import's slot. The module must be relocated, and not yet in use.
  bool Store(void** slot, void* value) const;

 private:
  Module(const char* path, uintptr_t base, const ElfW(Dyn) * dynamic);

  uintptr_t Entry(ElfW(Sxword) tag) const;
  template <typename Type>
  const Type* Table(ElfW(Sxword) tag) const;
  const char* VersionOf(size_t symbol) const;
  bool Defines(size_t symbol, const char* name, const char* version) const;
  // 0 is no symbol.
  size_t FindSymbol(const char* name, const char* version) const;
  void* AddressOf(size_t symbol) const;

  const char* path_ = "";
  uintptr_t base_ = 0;
  const ElfW(Dyn) * dynamic_ = nullptr;
  const ElfW(Phdr) * segments_ = nullptr;
  size_t segment_count_ = 0;
};

// Returns the preload library itself.
Module OwnModule();
// Whether the module was loaded when the program started. Such modules are visible to every
// look-up, and are never unloaded.
bool IsPermanent(const Module& module);
// Returns the next definition after ours among the permanent modules. It takes no lock, so a signal
// handler may call it.
void* FindPermanent(const char* name, const char* version = nullptr);

// Visits the modules in the order of their loading, until `visit` returns true, and returns that
// one. It holds a lock of the loader's, so `visit` must not call dlopen or dlsym.
template <typename Visit>
Module FindModule(Visit visit) {
  struct Search {
    Visit& visit;
    Module found;
  } search{visit, {}};
  const NoFork no_fork;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        Search& own = *static_cast<Search*>(data);
        const Module module(*info);
        if (!module || !own.visit(module)) return 0;
        own.found = module;
        return 1;
      },
      &search);
  return search.found;
}

inline Module ModuleAt(const void* address) {
  return FindModule([&](const Module& module) { return module.Holds(address); });
}

}  // namespace ranktape::preload
