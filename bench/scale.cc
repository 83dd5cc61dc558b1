// What `ranktape explain` costs on 16,384 ranks with 2,000 calls each, against merely decoding
// their records, and against a tenth of the ranks.
//
// Usage: bench_scale RANKTAPE [RANKS]

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "tape/format/frames.h"
#include "tape/format/reader.h"

namespace ranktape {
namespace {

constexpr int kRanks = 16'384;
constexpr int kSteps = 200;
constexpr int kCallsPerStep = 10;
constexpr int kNodeSize = 8;
// A rank leaves a call out here. The next has the same size, so the hang comes later.
constexpr int kBadStep = 190;
constexpr int kBadCall = 4;
constexpr double kMaxTimes = 10;
constexpr double kMaxGiB = 2;
// Ten times the ranks may take this much longer for each, as they outgrow the caches.
constexpr double kMaxGrowth = 1.5;

// In a grid, the first two calls of a step are within a node, and the rest among its peers.
struct Shape {
  int ranks;
  bool is_grid;
  bool is_healthy;

  int Culprit() const { return is_healthy ? -1 : ranks / 3; }
  bool IsInNode(int call) const { return is_grid && call < 2; }
  static uint64_t Count(int call) { return call == kCallsPerStep - 1 ? 1 : 4096; }
  bool LeavesOut(int rank, int step, int call) const {
    return rank == Culprit() && step == kBadStep && call == kBadCall;
  }
};

std::string TextOf(const Shape& shape) {
  std::string text = absl::StrCat("ranks ", shape.ranks, "\n");
  for (int first = 0; shape.is_grid && first < shape.ranks; first += kNodeSize)
    absl::StrAppend(&text, "group node", first / kNodeSize, " ", first, "-", first + kNodeSize - 1,
                    "\n");
  for (int place = 0; shape.is_grid && place < kNodeSize; ++place) {
    absl::StrAppend(&text, "group peers", place, " ", place);
    for (int rank = place + kNodeSize; rank < shape.ranks; rank += kNodeSize)
      absl::StrAppend(&text, ",", rank);
    text += "\n";
  }
  const auto add_steps = [&](int rank, int first, int count) {
    absl::StrAppend(&text, "  repeat ", count, ":\n");
    for (int call = 0; call < kCallsPerStep; ++call) {
      if (shape.LeavesOut(rank, first, call)) continue;
      const std::string group = !shape.is_grid         ? "world"
                                : shape.IsInNode(call) ? absl::StrCat("node", rank / kNodeSize)
                                                       : absl::StrCat("peers", rank % kNodeSize);
      absl::StrAppend(&text, "    all_reduce f32[", Shape::Count(call), "] group=", group,
                      " site=train.py:", call + 1, "\n");
    }
    text += "    sync\n    step\n";
  };
  for (int rank = 0; rank < shape.ranks; ++rank) {
    absl::StrAppend(&text, "rank ", rank, ":\n");
    add_steps(rank, 0, kBadStep);
    add_steps(rank, kBadStep, 1);
    add_steps(rank, kBadStep + 1, kSteps - kBadStep - 1);
  }
  return text;
}

// The records that the recorder would write for the same job, a few steps to a chunk.
class Recorder {
 public:
  explicit Recorder(const Shape& shape) : shape_(shape), sequences_(shape.ranks) {}

  bool Write(const std::string& folder) {
    constexpr int kStepsPerChunk = 10;
    std::filesystem::create_directory(folder);
    const Descriptor file(
        open(EventsPath(folder, 1).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    bool ok = WriteAll(file.get(), std::string(kTapeMagic) + EncodeFrame(Header{}));
    const int steps = shape_.is_healthy ? kSteps : kBadStep + 1;
    for (int first = 0; first < steps; first += kStepsPerChunk) {
      for (rank_ = 0; rank_ < shape_.ranks; ++rank_) {
        chunk_ = {.process = MakeProcessId(1, 1000 + rank_)};
        time_ = (first + 1) * kSecond;
        if (first == 0) Start();
        for (int step = first; step < std::min(first + kStepsPerChunk, steps); ++step) Step(step);
        ok = ok && WriteAll(file.get(), EncodeFrame(chunk_));
      }
    }
    Chunk supervisor;
    time_ = 1000 * kSecond;
    if (!shape_.is_healthy) supervisor.records.push_back({.time = time_, .kind = Kind::kEnding});
    for (int rank = 0; rank < shape_.ranks; ++rank)
      supervisor.records.push_back(
          {.time = ++time_, .object = 1000U + rank, .kind = Kind::kReaped});
    supervisor.records.push_back({.time = ++time_, .kind = Kind::kFinish});
    return ok && WriteAll(file.get(), EncodeFrame(supervisor));
  }

 private:
  uint64_t Add(Record record) {
    record.sequence = ++sequences_[rank_];
    noise_ = noise_ * 6364136223846793005 + 1;
    record.time = time_ += 2000 + (noise_ >> 48);
    record.thread = 1000 + rank_;
    chunk_.records.push_back(record);
    return record.sequence;
  }
  void Call(const Record& record) { Add({.object = Add(record), .kind = Kind::kReturned}); }
  uint64_t GroupOf(int call) const {
    return !shape_.is_grid         ? 1
           : shape_.IsInNode(call) ? 100 + rank_ / kNodeSize
                                   : 10 + rank_ % kNodeSize;
  }

  void Start() {
    for (uint32_t call = 0; call < kCallsPerStep; ++call) {
      chunk_.definitions.push_back({2 * call + 1, absl::StrCat("train.py:", call + 1)});
      chunk_.definitions.push_back({2 * call + 2, "", {2 * call + 1}});
    }
    Add({.amount = static_cast<uint64_t>(shape_.ranks), .peer = rank_, .kind = Kind::kStart});
    const auto join = [&](int call, int size, int member) {
      Call({.object = GroupOf(call),
            .amount = static_cast<uint64_t>(size),
            .peer = member,
            .number = static_cast<uint32_t>(rank_),
            .kind = Kind::kInit});
    };
    if (!shape_.is_grid) return join(0, shape_.ranks, rank_);
    join(0, kNodeSize, rank_ % kNodeSize);
    join(kCallsPerStep - 1, shape_.ranks / kNodeSize, rank_ / kNodeSize);
  }

  void Step(int step) {
    for (int call = 0; call < kCallsPerStep; ++call) {
      if (shape_.LeavesOut(rank_, step, call)) continue;
      Call({.object = GroupOf(call),
            .amount = Shape::Count(call),
            .stack = 2U * call + 2,
            .number = static_cast<uint32_t>(step * kCallsPerStep + call),
            .kind = Kind::kCall,
            .operation = Operation::kAllReduce,
            .dtype = Dtype::kF32});
    }
    const uint64_t sync = Add({.kind = Kind::kSync, .flags = kDevice});
    if (!shape_.is_healthy && step == kBadStep) return;
    Add({.object = sync, .kind = Kind::kReturned});
    Add({.kind = Kind::kStep});
  }

  Shape shape_;
  std::vector<uint64_t> sequences_;
  int rank_ = 0;
  Chunk chunk_;
  uint64_t time_ = 0;
  uint64_t noise_ = 0;
};

struct Cost {
  double seconds = 0;  // Of CPU time.
  double gib = 0;
  bool is_right = false;
};

double Seconds(const rusage& usage) {
  return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

double Decode(const std::string& folder) {
  rusage before{};
  rusage after{};
  getrusage(RUSAGE_SELF, &before);
  const bool ok = ReadTape(
                      folder, [](const Header&) {}, [](const Chunk&) {})
                      .ok();
  getrusage(RUSAGE_SELF, &after);
  return ok ? Seconds(after) - Seconds(before) : 0;
}

Cost Explain(const std::string& ranktape, const std::string& input, const Shape& shape) {
  const std::string out = input + ".json";
  const char* words[] = {ranktape.c_str(), "explain", "--json", input.c_str(), nullptr};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t pid = 0;
  rusage usage{};
  if (posix_spawn(&pid, words[0], &files, nullptr, const_cast<char**>(words), environ) == 0)
    wait4(pid, nullptr, 0, &usage);
  posix_spawn_file_actions_destroy(&files);

  auto verdict = nlohmann::json::parse(ReadFile(out).value_or(""), nullptr, false);
  const bool is_right =
      verdict.is_object() &&
      (shape.is_healthy ? verdict["outcome"] == "ok"
                        : verdict["cause"] == "missing-call" && verdict["step"] == kBadStep &&
                              verdict["culprits"] == std::vector{shape.Culprit()} &&
                              verdict["site"] == absl::StrCat("train.py:", kBadCall + 1));
  return {Seconds(usage), usage.ru_maxrss / double{1 << 20}, is_right};
}

struct Result {
  double decoding = 0;
  Cost forms[2];  // Recorded, and text.
};

Result Measure(const std::string& ranktape, const Shape& shape) {
  const absl::StatusOr<TempFolder> folder = TempFolder::OnDisk();
  if (!folder.ok()) return {};
  const std::string recorded = folder->path() + "/recorded";
  const std::string text = folder->path() + "/job.tape";
  if (!Recorder(shape).Write(recorded) || !WriteFile(text, TextOf(shape)).ok()) return {};
  return {Decode(recorded), {Explain(ranktape, recorded, shape), Explain(ranktape, text, shape)}};
}

int Main(const std::string& ranktape, int ranks) {
  bool held = true;
  std::printf("%d ranks, %d calls each\n%-15s %-9s %8s %9s %7s %6s  %s\n", ranks,
              kSteps * kCallsPerStep, "job", "form", "decoding", "explain", "times", "GiB",
              "for each rank, against a tenth");
  for (const Shape shape :
       {Shape{ranks, false, true}, {ranks, false, false}, {ranks, true, false}}) {
    const Shape tenth{ranks / 10 / kNodeSize * kNodeSize, shape.is_grid, shape.is_healthy};
    const Result small = Measure(ranktape, tenth);
    const Result large = Measure(ranktape, shape);
    for (const int form : {0, 1}) {
      const Cost& cost = large.forms[form];
      const double growth = cost.seconds / ranks / (small.forms[form].seconds / tenth.ranks);
      const bool is_right = cost.is_right && small.forms[form].is_right;
      const bool holds = is_right && cost.seconds <= kMaxTimes * large.decoding &&
                         cost.gib < kMaxGiB && growth <= kMaxGrowth;
      std::printf("%-15s %-9s %6.1f s %7.1f s %6.1fx %6.2f  %.2fx%s\n",
                  shape.is_healthy ? "healthy"
                  : shape.is_grid  ? "hang in a grid"
                                   : "hang",
                  form == 0 ? "recorded" : "text", large.decoding, cost.seconds,
                  cost.seconds / large.decoding, cost.gib, growth,
                  holds      ? ""
                  : is_right ? "  MISSED"
                             : "  WRONG VERDICT");
      std::fflush(stdout);
      held = held && holds;
    }
  }
  return held ? 0 : 1;
}

}  // namespace
}  // namespace ranktape

int main(int argc, char** argv) {
  const int ranks = argc == 3 ? std::atoi(argv[2]) / 8 * 8 : ranktape::kRanks;
  if ((argc == 2 || argc == 3) && ranks >= 240) return ranktape::Main(argv[1], ranks);
  std::fputs("usage: bench_scale RANKTAPE [RANKS], with at least 240 ranks\n", stderr);
  return 2;
}
