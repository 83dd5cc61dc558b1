#include "simulator/device/settings.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace ranktape::sim {
namespace {

constexpr int kMaxGpus = 4096;
constexpr int kBusesPerDomain = 256;

template <typename T>
bool ParseNumber(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Returns what is wrong, or null.
const char* Read(Settings& settings) {
  settings.dir = Variable("RANKTAPE_SIM_DIR");
  if (access(settings.dir.c_str(), W_OK | X_OK) != 0) {
    return "RANKTAPE_SIM_DIR must name a writable folder";
  }
  if (!ParseNumber(Variable("RANKTAPE_SIM_GPUS"), settings.gpus) || settings.gpus < 1 ||
      settings.gpus > kMaxGpus) {
    return "RANKTAPE_SIM_GPUS must be a number from 1 to 4096";
  }
  const std::string_view memory = Variable("RANKTAPE_SIM_MEMORY");
  if (!memory.empty() && !ParseNumber(memory, settings.memory_bytes)) {
    return "RANKTAPE_SIM_MEMORY must be a number of bytes";
  }
  const std::string_view sends = Variable("RANKTAPE_SIM_SENDS");
  if (!sends.empty() && sends != "eager" && sends != "rendezvous") {
    return "RANKTAPE_SIM_SENDS must be eager or rendezvous";
  }
  const std::string_view transport = Variable("RANKTAPE_SIM_TRANSPORT");
  if (!transport.empty() && !ApplyTransport(transport, settings.transport)) {
    return "RANKTAPE_SIM_TRANSPORT must name a transport, such as nvlink";
  }
  ChangeTransport(sends, settings.transport);
  settings.loads_lazily = Variable("CUDA_MODULE_LOADING") != "EAGER";
  return nullptr;
}

int GpuNamed(std::string_view name) {
  int gpu = -1;
  if (ParseNumber(name, gpu)) return gpu < GetSettings().gpus ? gpu : -1;
  if (!name.starts_with("GPU-")) return -1;
  for (gpu = 0; gpu < GetSettings().gpus; ++gpu) {
    if (GpuUuidText(gpu).starts_with(name)) return gpu;
  }
  return -1;
}

// As in CUDA, the list ends at its first bad entry, and a repeated entry voids it.
std::vector<int> ReadVisibleGpus() {
  std::vector<int> gpus;
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  if (variable == nullptr) {
    for (int gpu = 0; gpu < GetSettings().gpus; ++gpu) gpus.push_back(gpu);
    return gpus;
  }
  for (std::string_view rest = variable; !rest.empty();) {
    std::string_view entry = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), entry.size() + 1));
    while (entry.starts_with(' ')) entry.remove_prefix(1);
    const int gpu = GpuNamed(entry);
    if (gpu < 0) break;
    if (std::find(gpus.begin(), gpus.end(), gpu) != gpus.end()) return {};
    gpus.push_back(gpu);
  }
  return gpus;
}

}  // namespace

const Settings& GetSettings() {
  static const Settings* const settings = [] {
    auto* result = new Settings;
    if (const char* problem = Read(*result)) {
      std::fprintf(stderr, "ranktape simulator: %s\n", problem);
      result->gpus = 0;
    }
    return result;
  }();
  return *settings;
}

const std::vector<int>& VisibleGpus() {
  static const auto* const gpus = new std::vector<int>(ReadVisibleGpus());
  return *gpus;
}

bool IsDevice(int device) { return device >= 0 && device < std::ssize(VisibleGpus()); }

std::array<unsigned char, 16> GpuUuid(int gpu) {
  std::array<unsigned char, 16> uuid{};
  uuid[2] = gpu >> 8;
  uuid[3] = gpu & 0xff;
  std::memcpy(&uuid[8], "ranktape", 8);
  return uuid;
}

std::string GpuUuidText(int gpu) {
  std::string text = "GPU";
  int index = 0;
  for (const unsigned char byte : GpuUuid(gpu)) {
    if (index == 0 || index == 4 || index == 6 || index == 8 || index == 10) text += '-';
    text += "0123456789abcdef"[byte >> 4];
    text += "0123456789abcdef"[byte & 15];
    ++index;
  }
  return text;
}

std::string GpuBusId(int gpu) {
  char text[32];
  std::snprintf(text, sizeof text, "%04X:%02X:00.0", gpu / kBusesPerDomain, gpu % kBusesPerDomain);
  return text;
}

int GpuWithBusId(const char* bus_id) {
  unsigned domain = 0;
  unsigned bus = 0;
  if (bus_id == nullptr || std::sscanf(bus_id, "%x:%x:", &domain, &bus) != 2) return -1;
  const uint64_t gpu = uint64_t{domain} * kBusesPerDomain + bus;
  return gpu < static_cast<uint64_t>(GetSettings().gpus) ? static_cast<int>(gpu) : -1;
}

}  // namespace ranktape::sim
