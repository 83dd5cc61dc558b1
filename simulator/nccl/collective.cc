#include "simulator/nccl/collective.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "simulator/nccl/arithmetic.h"

namespace ranktape::sim {
namespace {

constexpr size_t kWidestElement = 8;

// From this size, an all-reduce is worth a second round in which the ranks share the arithmetic.
constexpr size_t kShareWorkBytes = 32 << 10;

class Collective {
 public:
  Collective(const SharedRegion& region, const Call& call, const std::atomic<bool>& stopped)
      : region_(region),
        call_(call),
        stopped_(stopped),
        shape_(ShapeOf(call.kind)),
        rank_(region.rank()),
        ranks_(region.ranks()),
        piece_bytes_(call.piece_bytes()),
        round_(region.peer(rank_).rounds) {}

  void Run() {
    const size_t pieces = shape_.input == Pieces::kPerRank ? ranks_ : 1;
    const size_t chunk = SharedRegion::kBufferBytes / pieces / kWidestElement * kWidestElement;
    for (size_t offset = 0; offset < piece_bytes_ && !stopped_; offset += chunk) {
      const size_t bytes = std::min(chunk, piece_bytes_ - offset);
      Offer(offset, bytes);
      if (!Exchange()) return;
      if (call_.kind == CallKind::kAllReduce && ranks_ > 2 && bytes >= kShareWorkBytes) {
        ReduceInShares(offset, bytes);
      } else if (call_.OutputPieces(rank_, ranks_) > 0) {
        Collect(offset, bytes);
      }
    }
  }

 private:
  std::byte* Outgoing() const { return region_.buffer(rank_, round_); }
  const std::byte* Posted(int rank) const { return region_.buffer(rank, round_ - 1); }

  void Offer(size_t offset, size_t bytes) const {
    const size_t pieces = call_.InputPieces(rank_, ranks_);
    for (size_t piece = 0; piece < pieces; ++piece) {
      std::memcpy(Outgoing() + piece * bytes, call_.input + piece * piece_bytes_ + offset, bytes);
    }
    if (call_.reduction.premultiplied) {
      const Factor& factor = call_.reduction.factor;
      Multiply(call_.type, factor.on_device != nullptr ? factor.on_device : factor.value.data(),
               Outgoing(), pieces * bytes);
    }
  }

  // Posts the outgoing buffer and waits for everyone's. Returns false if stopped.
  bool Exchange() {
    const Signature signature = {call_.kind, call_.peer, call_.count, ElementBytes(call_.type)};
    const size_t parity = round_ % 2;
    region_.peer(rank_).signatures[parity] = signature;
    region_.peer(rank_).rounds = ++round_;

    int agreeing = 0;
    const auto all_agree = [&] {
      while (agreeing < ranks_ && region_.peer(agreeing).rounds >= round_ &&
             region_.peer(agreeing).signatures[parity] == signature) {
        ++agreeing;
      }
      return agreeing == ranks_;
    };
    if (all_agree()) {
      region_.WakeAll();  // Only the last to arrive wakes the others.
    } else {
      region_.SleepUntil([&] { return stopped_ || all_agree(); });
    }
    return !stopped_;
  }

  void ReduceFrom(size_t start, std::byte* output, size_t bytes) const {
    std::vector<const std::byte*> inputs(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) inputs[rank] = Posted(rank) + start;
    Reduce(call_.type, call_.reduction.op, inputs, output, bytes);
  }

  void Collect(size_t offset, size_t bytes) const {
    const size_t start = shape_.input == Pieces::kPerRank ? rank_ * bytes : 0;
    std::byte* output = call_.output + offset;
    if (shape_.reduces) {
      ReduceFrom(start, output, bytes);
    } else if (shape_.only_root_reads) {
      std::memcpy(output, Posted(call_.peer) + start, bytes);
    } else {
      for (int rank = 0; rank < ranks_; ++rank) {
        std::memcpy(output + rank * piece_bytes_, Posted(rank) + start, bytes);
      }
    }
  }

  void ReduceInShares(size_t offset, size_t bytes) {
    const auto start = [&](int rank) {
      return rank == ranks_ ? bytes : bytes / kWidestElement * rank / ranks_ * kWidestElement;
    };
    ReduceFrom(start(rank_), Outgoing(), start(rank_ + 1) - start(rank_));
    if (!Exchange()) return;
    for (int rank = 0; rank < ranks_; ++rank) {
      std::memcpy(call_.output + offset + start(rank), Posted(rank), start(rank + 1) - start(rank));
    }
  }

  const SharedRegion& region_;
  const Call& call_;
  const std::atomic<bool>& stopped_;
  const CallShape shape_;
  const int rank_;
  const int ranks_;
  const size_t piece_bytes_;
  uint64_t round_;
};

}  // namespace

void RunCollective(const SharedRegion& region, const Call& call, const std::atomic<bool>& stopped) {
  Collective(region, call, stopped).Run();
}

}  // namespace ranktape::sim
