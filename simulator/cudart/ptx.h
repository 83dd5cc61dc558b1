// A small interpreter for PTX, NVIDIA's assembly language. It exists so that the simulator can run
// the kernel of a paced replay (replayer/worker/pace_kernel.h), which only waits. It supports one
// thread, 64-bit unsigned integers, global memory, branches and the timer.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ranktape::sim {

class PtxKernel {
 public:
  // Returns nothing unless the text has exactly one kernel, and that uses only what is supported.
  static std::optional<PtxKernel> Parse(const std::string& text);

  const std::string& name() const { return name_; }
  size_t parameters() const { return parameters_.size(); }
  // Runs the kernel on the calling thread. Returns false if it touches memory that is not
  // allocated.
  bool Run(const std::vector<uint64_t>& arguments) const;

 private:
  struct Instruction {
    std::string guard;  // The predicate that must hold for it to run, or empty.
    std::string operation;
    std::vector<std::string> operands;
  };

  bool AddStatement(std::vector<std::string> words);

  std::string name_;
  std::vector<std::string> parameters_;
  std::vector<Instruction> code_;
  std::map<std::string, size_t> labels_;
};

}  // namespace ranktape::sim
