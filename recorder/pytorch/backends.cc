#include "recorder/pytorch/backends.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recorder/annotate.h"
#include "recorder/pytorch/patch.h"
#include "recorder/pytorch/safe_reader.h"
#include "tape/operations.h"

namespace ranktape::pytorch {
namespace {

constexpr auto kVtables = std::to_array<std::string_view>({
    "_ZTVN4c10d16ProcessGroupNCCLE",
    "_ZTVN4c10d5nccl216ProcessGroupNCCLE",
});

constexpr int kNoTensor = -1;

struct Method {
  std::string_view name;
  Operation operation;
  int shaped_by;  // The parameter whose first tensor gives the shape.
};

// The names of several releases. Each class has only some of them.
constexpr auto kMethods = std::to_array<Method>({
    {"allreduce", Operation::kAllReduce, 0},
    {"allreduce_coalesced", Operation::kAllReduce, 0},
    {"allreduce_sparse", Operation::kAllReduce, 0},
    {"broadcast", Operation::kBroadcast, 0},
    {"reduce", Operation::kReduce, 0},
    {"allgather", Operation::kAllGather, 1},
    {"allgather_coalesced", Operation::kAllGather, 1},
    {"all_gather_single", Operation::kAllGather, 1},
    {"all_gather_single_coalesced", Operation::kAllGather, 1},
    {"_allgather_base", Operation::kAllGather, 1},
    {"allgather_into_tensor_coalesced", Operation::kAllGather, 1},
    {"reduce_scatter", Operation::kReduceScatter, 1},
    {"reduce_scatter_single", Operation::kReduceScatter, 1},
    {"reduce_scatter_single_coalesced", Operation::kReduceScatter, 1},
    {"_reduce_scatter_base", Operation::kReduceScatter, 1},
    {"reduce_scatter_tensor_coalesced", Operation::kReduceScatter, 1},
    {"alltoall", Operation::kAllToAll, 1},
    {"all_to_all_single", Operation::kAllToAll, 1},
    {"alltoall_base", Operation::kAllToAll, 1},
    {"gather", Operation::kGather, 1},
    {"gather_single", Operation::kGather, 1},
    // Only the root has inputs, and each is shaped like the output.
    {"scatter", Operation::kScatter, 0},
    {"send", Operation::kSend, 0},
    {"recv", Operation::kRecv, 0},
    {"barrier", Operation::kBarrier, kNoTensor},
});

// Every method takes references and integers and returns an intrusive_ptr, so one signature can
// forward them all. The destructor makes the result travel through memory, as the real one does.
struct Work {
  void* pointer;
  ~Work() {}
};
using Function = Work (*)(void* backend, void*, void*, void*, void*, void*, void*);
constexpr size_t kMaxParameters = 6;

struct Hooked {
  Function original;
  const Method* method;
  int list_depth;  // How many vectors enclose the tensor.
};

std::array<Hooked, kVtables.size() * kMethods.size()> hooked;
size_t hooked_count = 0;

// From PyTorch's stable C interface. They take the address of an at::Tensor and return 0.
int32_t (*get_dim)(const void* tensor, int64_t* dim);
int32_t (*get_sizes)(const void* tensor, int64_t** sizes);

// Lists that only grow, so that hooks need no lock. A reused address finds its newest name first.
struct GroupName {
  uintptr_t backend;
  std::string name;
  const GroupName* next;
};
std::array<std::atomic<const GroupName*>, 251> group_names;

std::atomic<const GroupName*>& ListOf(uintptr_t backend) {
  return group_names[backend % group_names.size()];
}

const char* GroupOf(uintptr_t backend) {
  for (const GroupName* entry = ListOf(backend); entry != nullptr; entry = entry->next) {
    if (entry->backend == backend) return entry->name.c_str();
  }
  return nullptr;
}

const void* FirstTensor(const void* argument, int list_depth) {
  struct Vector {
    const void* begin;
    const void* end;
  };
  for (; list_depth > 0; --list_depth) {
    const auto* list = static_cast<const Vector*>(argument);
    if (list->begin == list->end) return nullptr;
    argument = list->begin;
  }
  return argument;
}

// Null if there is no shape, or it does not fit.
const char* FormatShape(const void* tensor, std::span<char> buffer) {
  int64_t dim = 0;
  int64_t* sizes = nullptr;
  if (tensor == nullptr || get_dim(tensor, &dim) != 0 || get_sizes(tensor, &sizes) != 0) {
    return nullptr;
  }
  char* out = buffer.data();
  char* const limit = out + buffer.size() - 2;
  *out++ = '[';
  for (int64_t i = 0; i < dim; ++i) {
    if (i > 0) *out++ = ',';
    out = std::to_chars(out, limit, sizes[i]).ptr;
    if (out == limit) return nullptr;
  }
  *out++ = ']';
  *out = '\0';
  return buffer.data();
}

Work Call(const Hooked& hook, void* backend, const std::array<void*, kMaxParameters>& arguments) {
  const Method& method = *hook.method;
  const void* tensor = method.shaped_by == kNoTensor
                           ? nullptr
                           : FirstTensor(arguments[method.shaped_by], hook.list_depth);
  std::array<char, 256> shape;
  // The names are string literals, so they end with a null.
  ranktape_begin_call(Info(method.operation).name.data(), FormatShape(tensor, shape),
                      GroupOf(reinterpret_cast<uintptr_t>(backend)));
  const struct EndCall {
    ~EndCall() { ranktape_end_call(); }
  } end_call;
  const auto [a, b, c, d, e, f] = arguments;
  return hook.original(backend, a, b, c, d, e, f);
}

template <size_t kIndex>
Work Hook(void* backend, void* a, void* b, void* c, void* d, void* e, void* f) {
  return Call(hooked[kIndex], backend, {a, b, c, d, e, f});
}

constexpr auto kHooks = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<Function, sizeof...(kIndex)>{Hook<kIndex>...};
}
(std::make_index_sequence<hooked.size()>());

// Such as "c10d::Backend::send(std::vector<...>&, int, int)". Empty if it is not exported.
std::string SignatureOf(void* function) {
  Dl_info info;
  if (dladdr(function, &info) == 0 || info.dli_saddr != function) return "";
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(info.dli_sname, nullptr, nullptr, nullptr), std::free);
  return text == nullptr ? "" : text.get();
}

// `text` follows the opening parenthesis.
std::vector<std::string_view> SplitParameters(std::string_view text) {
  std::vector<std::string_view> parameters;
  int depth = 0;
  for (size_t begin = 0, i = 0; i < text.size(); ++i) {
    if (text[i] == '<') ++depth;
    if (text[i] == '>') --depth;
    if (depth == 0 && (text[i] == ',' || text[i] == ')')) {
      parameters.push_back(text.substr(begin, i - begin));
      begin = i + 2;
    }
  }
  return parameters;
}

bool FitsRegister(std::string_view type) {
  return type.ends_with('&') || type == "int" || type == "long" || type == "bool";
}

// Nothing unless the method is in the table and its parameters are what the hook expects.
std::optional<Hooked> Recognise(void* function) {
  const std::string text = SignatureOf(function);
  const std::string_view signature = text;
  const size_t open = signature.find('(');
  if (open == std::string_view::npos) return std::nullopt;
  std::string_view name = signature.substr(0, open);
  name.remove_prefix(name.rfind(':') + 1);
  const auto method = std::ranges::find(kMethods, name, &Method::name);
  const std::vector<std::string_view> parameters = SplitParameters(signature.substr(open + 1));
  if (method == kMethods.end() || parameters.size() > kMaxParameters ||
      std::cmp_less_equal(parameters.size(), method->shaped_by) ||
      !std::ranges::all_of(parameters, FitsRegister)) {
    return std::nullopt;
  }
  Hooked hook{.original = reinterpret_cast<Function>(function), .method = &*method};
  if (method->shaped_by == kNoTensor) return hook;
  constexpr std::string_view kVector = "std::vector<";
  std::string_view type = parameters[method->shaped_by];
  for (; type.starts_with(kVector); ++hook.list_depth) type.remove_prefix(kVector.size());
  if (type.substr(0, type.find_first_of(",& ")) != "at::Tensor") return std::nullopt;
  return hook;
}

bool FindShapeFunctions() {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
  get_dim = reinterpret_cast<decltype(get_dim)>(dlsym(library, "aoti_torch_get_dim"));
  get_sizes = reinterpret_cast<decltype(get_sizes)>(dlsym(library, "aoti_torch_get_sizes"));
  return get_dim != nullptr && get_sizes != nullptr;
}

bool HookClass(uintptr_t vtable) {
  static const bool has_shapes = FindShapeFunctions();
  Dl_info info;
  void* symbol = nullptr;
  if (!has_shapes ||
      dladdr1(reinterpret_cast<void*>(vtable), &info, &symbol, RTLD_DL_SYMENT) == 0 ||
      info.dli_sname == nullptr || std::ranges::count(kVtables, info.dli_sname) == 0) {
    return false;
  }
  const size_t before = hooked_count;
  const size_t slots = static_cast<const Elf64_Sym*>(symbol)->st_size / sizeof(void*);
  for (void*& slot : std::span(static_cast<void**>(info.dli_saddr), slots)) {
    const std::optional<Hooked> hook = Recognise(slot);
    if (!hook || hooked_count == hooked.size()) continue;
    hooked[hooked_count] = *hook;
    if (PatchSlot(&slot, reinterpret_cast<void*>(kHooks[hooked_count]))) ++hooked_count;
  }
  return hooked_count > before;
}

}  // namespace

bool WatchBackend(uintptr_t holder, const char* group) {
  static auto& is_hooked = *new std::map<uintptr_t, bool>;
  const SafeReader reader;
  const auto backend = reader.Read<uintptr_t>(holder);
  const auto [entry, is_new] = is_hooked.try_emplace(reader.Read<uintptr_t>(backend));
  if (is_new) entry->second = HookClass(entry->first);
  if (!entry->second) return false;
  ListOf(backend) = new GroupName{backend, group, ListOf(backend)};
  return true;
}

}  // namespace ranktape::pytorch
