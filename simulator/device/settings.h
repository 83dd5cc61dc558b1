// The simulated machine, as the RANKTAPE_SIM_* variables describe it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace ranktape::sim {

struct Settings {
  int gpus = 0;  // Zero when a variable is wrong: the job then finds no device.
  uint64_t memory_bytes = uint64_t{16} << 30;
  bool eager_sends = true;
  std::string dir;
};

// Read on first use, so that a program without CUDA pays nothing.
const Settings& GetSettings();

// A "gpu" numbers the machine's GPUs; a "device" numbers those that this process can see.
// Returns the gpu of each device, after CUDA_VISIBLE_DEVICES.
const std::vector<int>& VisibleGpus();
bool IsDevice(int device);

inline constexpr char kGpuName[] = "ranktape simulated GPU";
std::array<unsigned char, 16> GpuUuid(int gpu);
std::string GpuUuidText(int gpu);
std::string GpuBusId(int gpu);
// Returns -1 if no GPU has that PCI address.
int GpuWithBusId(const char* bus_id);

}  // namespace ranktape::sim
