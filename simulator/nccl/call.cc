#include "simulator/nccl/call.h"

#include "simulator/nccl/arithmetic.h"

namespace ranktape::sim {
namespace {

size_t Count(Pieces pieces, int ranks) {
  return pieces == Pieces::kPerRank ? ranks : pieces == Pieces::kOne;
}

}  // namespace

size_t Call::piece_bytes() const { return count * ElementBytes(type); }

size_t Call::InputPieces(int rank, int ranks) const {
  const CallShape shape = ShapeOf(kind);
  return shape.only_root_reads && rank != peer ? 0 : Count(shape.input, ranks);
}

size_t Call::OutputPieces(int rank, int ranks) const {
  const CallShape shape = ShapeOf(kind);
  return shape.only_root_writes && rank != peer ? 0 : Count(shape.output, ranks);
}

}  // namespace ranktape::sim
