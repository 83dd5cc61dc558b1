// How much NCCL lets a rank hand over before its peer has arrived.

#include "tests/gpu/pair.h"

namespace ranktape::conformance {
namespace {

// Finds the largest call that rank 0 finishes before rank 1 has made its own. A verdict from real
// GPUs is wrong if that is above the preset's limit.
class Limits : public WarmPair {
 protected:
  void Measure(std::string_view what, const PeerBuffer& buffer,
               const std::function<int(void*, size_t)>& call) const {
    void* memory = nullptr;
    const size_t most = 2 * std::max(buffer.message_bytes, kSlotBytes);
    EXPECT_OK(cudaMalloc(&memory, most));
    size_t largest = 0;
    for (size_t bytes = 64 << 10; bytes <= most; bytes *= 2) {
      WarmUp([&] { return call(memory, bytes); });
      if (!Leads()) Meet();
      EXPECT_OK(call(memory, bytes));
      if (Leads()) {
        if (FateOfStream(FateAlone(bytes, buffer), stream()) == kCompletes) largest = bytes;
        Meet();
      }
      Synchronize();
      if (!Agree(largest == bytes)) break;
    }
    const auto kib = [](size_t bytes) { return std::to_string(bytes >> 10) + " KiB"; };
    const bool is_allowed = largest <= buffer.message_bytes && !Rules().is_simulated;
    if (Leads()) See(what, kib(largest), kib(is_allowed ? largest : buffer.message_bytes));
  }
};

TEST_F(Limits, Send) {
  Measure("the largest send that finishes alone", Rules().ForSends(),
          [this](void* at, size_t bytes) {
            return Leads() ? ncclSend(at, bytes, ncclChar, 1, comm(), stream())
                           : ncclRecv(at, bytes, ncclChar, 0, comm(), stream());
          });
}

TEST_F(Limits, Broadcast) {
  Measure("the largest broadcast whose root finishes alone", Rules().ForRoots(),
          [this](void* at, size_t bytes) {
            return ncclBcast(at, bytes, ncclChar, 0, comm(), stream());
          });
}

TEST_F(Limits, Reduce) {
  Measure("the largest reduce whose other rank finishes alone", Rules().ForRoots(),
          [this](void* at, size_t bytes) {
            return ncclReduce(at, at, bytes, ncclChar, ncclSum, 1, comm(), stream());
          });
}

}  // namespace
}  // namespace ranktape::conformance
