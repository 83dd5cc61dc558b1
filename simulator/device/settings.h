// Describes the simulated machine: how many GPUs it has, how large they are and what they are
// called. The settings come from the RANKTAPE_SIM_* environment variables, which `ranktape record
// --sim-gpus` sets. docs/simulator.md lists them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tape/format/transport.h"

namespace ranktape::sim {

struct Settings {
  int gpus = 0;  // 0 if a variable has a bad value, so that the job finds no device.
  uint64_t memory_bytes = uint64_t{16} << 30;  // Of each GPU.
  Transport transport{.preset = Preset::kBasic, .is_simulated = true};
  bool loads_lazily = true;  // A kernel is loaded at its first launch.
  std::string dir;           // The folder for the files that the job's processes share.
};

// The variables are read on first use, so that a program which never uses CUDA pays nothing.
const Settings& GetSettings();

// In the simulator, a "gpu" is a number among all the machine's GPUs, and a "device" is a number
// among those that this process can see. This returns the gpu of each device. With
// CUDA_VISIBLE_DEVICES=2,3 it is {2, 3}.
const std::vector<int>& VisibleGpus();
bool IsDevice(int device);

inline constexpr char kGpuName[] = "ranktape simulated GPU";
std::array<unsigned char, 16> GpuUuid(int gpu);
std::string GpuUuidText(int gpu);
std::string GpuBusId(int gpu);
// Returns -1 if no GPU has that PCI address.
int GpuWithBusId(const char* bus_id);

}  // namespace ranktape::sim
