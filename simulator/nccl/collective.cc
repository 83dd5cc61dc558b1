#include "simulator/nccl/collective.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "simulator/device/settings.h"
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
        signature_{call.kind, call.peer, call.count, ElementBytes(call.type)},
        round_(region.peer(rank_).rounds) {}

  void Run() {
    const size_t pieces = shape_.input == Pieces::kPerRank ? ranks_ : 1;
    const size_t chunk = SharedRegion::kBufferBytes / pieces / kWidestElement * kWidestElement;
    const PeerBuffer ahead = GetSettings().transport.ForRoots();
    if ((shape_.only_root_reads || shape_.only_root_writes) && ahead.messages > 0 &&
        piece_bytes_ <= ahead.message_bytes / pieces)
      return RunOneWay(ahead.messages);
    for (size_t offset = 0; offset < piece_bytes_ && !stopped_; offset += chunk) {
      const size_t bytes = std::min(chunk, piece_bytes_ - offset);
      TakeNextBuffer();
      Offer(offset, bytes);
      if (!Exchange()) return;
      if (call_.kind == CallKind::kAllReduce && ranks_ > 2 && bytes >= kShareWorkBytes) {
        ReduceInShares(offset, bytes);
      } else if (call_.OutputPieces(rank_, ranks_) > 0) {
        Collect(offset, bytes);
      }
    }
    Finish(ahead.messages > 0);
  }

 private:
  std::byte* Outgoing() const { return region_.buffer(rank_, outgoing_); }
  const std::byte* Posted(int rank) const { return region_.buffer(rank, posted_); }
  void TakeNextBuffer() { outgoing_ = region_.peer(rank_).full_rounds++ % 2; }

  void RunOneWay(uint64_t lead) {
    int with_room = 0;
    region_.SleepUntil([&] {
      while (with_room < ranks_ && region_.peer(with_room).finished + lead > round_) ++with_room;
      return stopped_ || with_room == ranks_;
    });
    if (stopped_) return;
    outgoing_ = 2 + round_ % kBufferSlots;
    Offer(0, piece_bytes_);
    Post();
    region_.WakeAll();
    const bool has_output = call_.OutputPieces(rank_, ranks_) > 0;
    const int first = shape_.only_root_reads ? call_.peer : 0;
    const int end = shape_.only_root_reads ? first + 1 : has_output ? ranks_ : 0;
    AwaitPosts(first, end);
    if (stopped_) return;
    if (has_output) Collect(0, piece_bytes_);
    Finish(true);
  }

  // Ranks that have run ahead may be waiting for the room that this makes.
  void Finish(bool may_be_awaited) const {
    if (stopped_) return;
    region_.peer(rank_).finished = round_;
    for (int rank = 0; may_be_awaited && rank < ranks_; ++rank) {
      if (region_.peer(rank).rounds > round_) region_.Wake(rank);
    }
  }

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

  void Post() {
    region_.peer(rank_).signatures[round_ % kSignatures] = signature_;
    region_.peer(rank_).rounds = ++round_;
    posted_ = outgoing_;
  }

  // Whether the ranks from `next` up to `end` have posted the same call. It advances `next` past
  // those that have.
  bool HavePosted(int& next, int end) const {
    const size_t index = (round_ - 1) % kSignatures;
    while (next < end && region_.peer(next).rounds >= round_ &&
           region_.peer(next).signatures[index] == signature_) {
      ++next;
    }
    return next >= end;
  }

  void AwaitPosts(int next, int end) const {
    region_.SleepUntil(
        [&] { return stopped_ || HavePosted(next, end); },
        [&](int rank) { return rank >= next && rank < end && region_.peer(rank).rounds < round_; });
  }

  // Posts the outgoing buffer and waits for everyone's. Returns false if stopped.
  bool Exchange() {
    Post();
    int agreeing = 0;
    if (HavePosted(agreeing, ranks_)) {
      region_.WakeAll();  // Only the last to arrive wakes the others.
    } else {
      AwaitPosts(agreeing, ranks_);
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
    TakeNextBuffer();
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
  const Signature signature_;
  uint64_t round_;
  size_t outgoing_ = 0;  // The indices of buffers.
  size_t posted_ = 0;
};

}  // namespace

void RunCollective(const SharedRegion& region, const Call& call, const std::atomic<bool>& stopped) {
  Collective(region, call, stopped).Run();
}

}  // namespace ranktape::sim
