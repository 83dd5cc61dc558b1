#include "recorder/preload/cuda/driver_hooks.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <span>

#include "recorder/preload/cuda/cuda_hook.h"
#include "recorder/preload/loader/modules.h"

#undef cuGetProcAddress

namespace ranktape::preload {

__asm__(".hidden __start_ranktape_driver_hooks, __stop_ranktape_driver_hooks");
extern DriverHook first_hook[] __asm__("__start_ranktape_driver_hooks");
extern DriverHook end_of_hooks[] __asm__("__stop_ranktape_driver_hooks");

namespace {

// The table has every signature that its functions had up to this version.
constexpr int kKnownVersion = 13000;

static_assert(int{cudaEnablePerThreadDefaultStream} ==
              CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);

std::span<DriverHook> Table() { return {first_hook, end_of_hooks}; }

Dl_info LibraryOf(const void* address) {
  const KeepErrno keep;
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info : Dl_info{};
}

// NCCL has a runtime of its own, and threads of its own that no hook of ours has muted. What it
// does with the driver is not the job's doing.
bool IsInNccl(const void* address) {
  const char* path = LibraryOf(address).dli_fname;
  if (path == nullptr) return false;
  const char* slash = std::strrchr(path, '/');
  return std::strncmp(slash != nullptr ? slash + 1 : path, "libnccl", 7) == 0;
}

// A hook stands in front of one library only, which may give a function several addresses.
void* Attach(DriverHook& hook, void* real) {
  void* known = hook.real.load();
  if (known == real) return hook.function();
  const void* library = LibraryOf(real).dli_fbase;
  if (library == LibraryOf(first_hook).dli_fbase) return real;
  if (known == nullptr && hook.real.compare_exchange_strong(known, real)) return hook.function();
  return LibraryOf(known).dli_fbase == library ? hook.function() : real;
}

// A look-up gives a plain name. Its version and flags say which of the symbols that means.
DriverHook* Meant(const char* name, int version, bool per_thread) {
  const size_t size = std::strlen(name);
  const auto has_name = [&](const DriverHook& hook) {
    return std::strncmp(hook.symbol, name, size) == 0 &&
           (hook.symbol[size] == '\0' || hook.symbol[size] == '_');
  };
  const bool wants_variant =
      per_thread && std::ranges::any_of(Table(), [&](const DriverHook& hook) {
        return has_name(hook) && IsPerThreadVariant(hook.symbol);
      });
  DriverHook* newest = nullptr;
  for (DriverHook& hook : Table()) {
    if (!has_name(hook) || IsPerThreadVariant(hook.symbol) != wants_variant || hook.since > version)
      continue;
    if (newest == nullptr || hook.since > newest->since) newest = &hook;
  }
  return newest;
}

struct LookUp {
  const char* name;
  void** function;
  int version;
  uint64_t flags;
};

// Puts our hook in place of what a look-up found. `again(function, version)` repeats the look-up.
// The thread may be muted now, and yet use the function later.
template <typename Hook, typename Result, typename Again>
Result Replace(const Hook& hook, Result result, const LookUp& asked, Again again) {
  if (result != 0 || session == nullptr || *asked.function == nullptr) return result;
  const bool per_thread = asked.flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ||
                          (asked.flags == CU_GET_PROC_ADDRESS_DEFAULT && hook.is_per_thread());
  DriverHook* meant = Meant(asked.name, asked.version, per_thread);
  if (meant == nullptr || *asked.function == meant->function() || IsInNccl(hook.caller())) {
    return result;
  }
  // A later CUDA may have changed the signature, and the function then has another address.
  if (void* known = nullptr; asked.version > kKnownVersion &&
                             (again(&known, kKnownVersion) != 0 || known != *asked.function)) {
    char text[160];
    std::snprintf(text, sizeof text, "%s is not recorded: CUDA %d.%d has changed it", asked.name,
                  asked.version / 1000, asked.version % 1000 / 10);
    Emit({.text = TextId(text), .kind = Kind::kNotice});
    return result;
  }
  *asked.function = Attach(*meant, *asked.function);
  return result;
}

template <typename Hook, typename... Status>
auto Find(const Hook& hook, const LookUp& asked, Status*... status) {
  return Replace(hook, hook.Call(asked.name, asked.function, asked.version, asked.flags, status...),
                 asked, [&](void** function, int version) {
                   return hook.Call(asked.name, function, version, asked.flags,
                                    static_cast<Status*>(nullptr)...);
                 });
}

// The runtime asks for its own version. It cannot be asked again for another, but it gets its
// functions from cuGetProcAddress, which can.
template <typename Hook>
cudaError_t FindForRuntime(const Hook& hook, LookUp asked,
                           cudaDriverEntryPointQueryResult* status) {
  const cudaError_t result = hook.Call(asked.name, asked.function, asked.flags, status);
  const auto version = REAL(cudaRuntimeGetVersion);
  if (result != cudaSuccess || version == nullptr ||
      Muted(version, &asked.version) != cudaSuccess || asked.version > kKnownVersion) {
    return result;
  }
  return Replace(hook, result, asked, [](void**, int) { return cudaErrorNotSupported; });
}

}  // namespace

void* DriverHookFor(const char* name, void* real) {
  if (real == nullptr || session == nullptr) return real;
  for (DriverHook& hook : Table()) {
    if (std::strcmp(hook.symbol, name) == 0) return Attach(hook, real);
  }
  return real;
}

void ForgetUnloadedDrivers() {
  for (DriverHook& hook : Table()) {
    void* real = hook.real.load();
    if (real != nullptr && !ModuleAt(real)) hook.real.compare_exchange_strong(real, nullptr);
  }
}

DRIVER_HOOK(cuGetProcAddress, 11030,
            (const char* name, void** function, int version, cuuint64_t flags),
            Find(hook, {name, function, version, flags}))
DRIVER_HOOK(cuGetProcAddress_v2, 12000,
            (const char* name, void** function, int version, cuuint64_t flags,
             CUdriverProcAddressQueryResult* status),
            Find(hook, {name, function, version, flags}, status))

RUNTIME_HOOKS(cudaGetDriverEntryPointByVersion, _ptsz,
              (const char* name, void** function, unsigned version, unsigned long long flags,
               cudaDriverEntryPointQueryResult* status),
              Find(hook, {name, function, static_cast<int>(version), flags}, status))
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
RUNTIME_HOOKS(cudaGetDriverEntryPoint, _ptsz,
              (const char* name, void** function, unsigned long long flags,
               cudaDriverEntryPointQueryResult* status),
              FindForRuntime(hook, {name, function, 0, flags}, status))

}  // namespace ranktape::preload
