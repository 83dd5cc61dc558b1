#include "replayer/worker/buffers.h"

#include <algorithm>
#include <memory>

#include "base/words.h"
#include "replayer/worker/annotations.h"

namespace ranktape {
namespace {

// Only the head of each block is filled and checked, and all heads together fit in this. So a call
// adds the same few entries to its stream whatever its size: a real one holds about a thousand.
constexpr uint64_t kStagingBytes = 1 << 20;
constexpr uint64_t kWidestPitch = INT32_MAX;
// That of cudaMalloc, so that NCCL takes the paths that it would take in the job.
constexpr uint64_t kAlignment = 256;
// A check costs many times what its call does. Calls that are meant for each other have one number,
// so their members pick the same ones.
constexpr uint32_t kFirstChecked = 32;
constexpr uint32_t kCheckedOneIn = 1021;  // A prime, so that it meets each call of a step in turn.
// A device need not finish all that the blocking model does.
constexpr uint64_t kPatience = 10 * kSecond;
constexpr useconds_t kCountPollMicroseconds = 500;

// The heads of a buffer's blocks, side by side in pinned memory.
struct Heads {
  Heads(const Buffers::Placed& call, uint64_t buffer_bytes, const char* its_site)
      : pattern(call.pattern),
        staging(call.arena->staging),
        block(pattern.BlockBytes()),
        count(block == 0 ? 0 : buffer_bytes / block),
        bytes(
            std::min(block, kStagingBytes / pattern.group_size / sizeof(double) * sizeof(double))),
        site(its_site) {}

  std::span<std::byte> At(uint64_t index) const { return {staging + index * bytes, bytes}; }

  cudaError_t Copy(std::byte* buffer, cudaMemcpyKind kind, cudaStream_t stream) const {
    const bool uploads = kind == cudaMemcpyHostToDevice;
    std::byte* to = uploads ? buffer : staging;
    const std::byte* from = uploads ? staging : buffer;
    const uint64_t to_pitch = uploads ? block : bytes;
    const uint64_t from_pitch = uploads ? bytes : block;
    if (count == 1 || bytes == block) return cudaMemcpyAsync(to, from, count * bytes, kind, stream);
    if (block <= kWidestPitch)
      return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, bytes, count, kind, stream);
    cudaError_t result = cudaSuccess;
    for (uint64_t i = 0; i < count && result == cudaSuccess; ++i)
      result = cudaMemcpyAsync(to + i * to_pitch, from + i * from_pitch, bytes, kind, stream);
    return result;
  }

  CallPattern pattern;
  std::byte* staging;
  uint64_t block;
  uint64_t count;
  uint64_t bytes;  // Of each.
  const char* site;
};

// These own their argument.
void CUDART_CB FillHeads(void* argument) {
  const std::unique_ptr<Heads> heads(static_cast<Heads*>(argument));
  for (uint64_t i = 0; i < heads->count; ++i)
    heads->pattern.FillInput(i * heads->block, heads->At(i));
}

void CUDART_CB CheckHeads(void* argument) {
  // After one mispaired call all later ones are, and only the first is news.
  static std::atomic<bool> reported = false;
  const std::unique_ptr<Heads> heads(static_cast<Heads*>(argument));
  for (uint64_t i = 0; i < heads->count && !reported; ++i) {
    if (heads->pattern.IsOutput(i * heads->block, heads->At(i)) || reported.exchange(true))
      continue;
    SetSite(heads->site);
    Annotate(ranktape_bad_data, std::string(Info(heads->pattern.operation).name).c_str());
  }
}

void CUDART_CB CountCall(void* count) { ++*static_cast<std::atomic<uint64_t>*>(count); }

void CUDART_CB Halt(void*) { Park(); }

}  // namespace

uint64_t Buffers::Arena::Take(uint64_t size) {
  const uint64_t offset = used;
  // No GPU has kMaxBytes, so stopping there avoids overflow and still fails to allocate.
  used = std::min(used + size + -size % kAlignment, kMaxBytes);
  bytes = std::max({bytes, used, kAlignment});
  return offset;
}

Buffers::Placed Buffers::Place(const Instruction& call, int group_size, int member) {
  const Action& action = call.action;
  const CallPattern pattern{.operation = action.operation,
                            .dtype = action.dtype,
                            .reduction = action.reduction,
                            .count = action.count(),
                            .group_size = group_size,
                            .member = member,
                            .peer = Index(action.peer),
                            .number = call.number};
  Arena& arena = arenas_[action.stream];
  return {.pattern = pattern,
          .arena = &arena,
          .input = arena.Take(pattern.InputBytes()),
          .output = arena.Take(pattern.OutputBytes()),
          .stream = action.stream,
          .site = action.site,
          .is_checked = context_.setup.settings.checks_every_call || call.number < kFirstChecked ||
                        call.number % kCheckedOneIn == 0,
          .is_dropped = action.IsEmptyCollective()};
}

void Buffers::Allocate() {
  device_.Select();
  const Quiet quiet;
  for (auto& [stream, arena] : arenas_) {
    const std::string what = "allocate " + RoundBytes(arena.bytes) + " for its calls";
    void* memory = nullptr;
    void* staging = nullptr;
    device_.Require(cudaMalloc(&memory, arena.bytes), what.c_str());
    device_.Require(cudaMallocHost(&staging, std::min(arena.bytes, kStagingBytes)),
                    "allocate pinned memory");
    arena.memory = static_cast<std::byte*>(memory);
    arena.staging = static_cast<std::byte*>(staging);
  }
}

void Buffers::LoseAllAfter(uint64_t calls) {
  uint64_t seen = 0;
  for (uint64_t since = Now(); finished_ < calls && Now() < since + kPatience;) {
    usleep(kCountPollMicroseconds);
    if (finished_ == seen) continue;
    seen = finished_;
    since = Now();
  }
  is_losing_ = true;
}

void Buffers::QueueFill(const Placed& call) const {
  if (!call.is_checked && !is_losing_) return;
  const Quiet quiet;
  cudaStream_t stream = device_.Stream(call.stream);
  if (is_losing_) {
    if (!call.is_dropped && !std::exchange(call.arena->is_halted, true))
      device_.Require(cudaLaunchHostFunc(stream, Halt, nullptr), "hold a stream");
    return;
  }
  const Heads heads(call, call.pattern.InputBytes(), "");
  if (heads.count == 0) return;
  device_.Require(cudaLaunchHostFunc(stream, FillHeads, new Heads(heads)), "fill a buffer");
  device_.Require(heads.Copy(call.arena->memory + call.input, cudaMemcpyHostToDevice, stream),
                  "fill a buffer");
}

void Buffers::QueueCheck(const Placed& call) {
  if ((!call.is_checked && !will_fail_) || is_losing_) return;
  device_.Select();
  const Quiet quiet;
  cudaStream_t stream = device_.Stream(call.stream);
  const Heads heads(call, call.pattern.OutputBytes(), context_.Text(call.site));
  if (call.is_checked && heads.count > 0) {
    device_.Require(heads.Copy(call.arena->memory + call.output, cudaMemcpyDeviceToHost, stream),
                    "check a buffer");
    device_.Require(cudaLaunchHostFunc(stream, CheckHeads, new Heads(heads)), "check a buffer");
  }
  if (will_fail_ && !call.is_dropped)
    device_.Require(cudaLaunchHostFunc(stream, CountCall, &finished_), "count a call");
}

}  // namespace ranktape
