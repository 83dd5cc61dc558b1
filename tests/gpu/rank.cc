#include "tests/gpu/rank.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <mutex>
#include <sstream>

#include "scenarios/native_job.h"
#include "tests/gpu/board.h"
#include "tests/gpu/waiting.h"

namespace ranktape::conformance {
namespace {

// GoogleTest prints whole vectors. The log has the rest.
constexpr size_t kLongestFailure = 240;

Board* board = nullptr;
int this_rank = 0;
std::mutex writing;

Board::Seat& OwnSeat() { return board->seats[this_rank]; }

void Report(const std::string& text) {
  const std::lock_guard lock(writing);
  auto& seen = OwnSeat().seen;
  const size_t used = std::strlen(seen);
  std::snprintf(seen + used, sizeof seen - used, "%s%s", used == 0 ? "" : "; ", text.c_str());
}

std::string OnOneLine(const char* text) {
  std::istringstream words(text);
  std::string line;
  for (std::string word; words >> word;) line += (line.empty() ? "" : " ") + word;
  return line.substr(0, kLongestFailure);
}

class Reporter : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.skipped()) {
      board->skipped = true;
      if (this_rank == 0) Report(OnOneLine(result.message()));
    } else if (result.failed()) {
      board->differs = true;
      const std::string file = result.file_name() != nullptr ? result.file_name() : "";
      Report(file.substr(file.rfind('/') + 1) + ':' + std::to_string(result.line_number()) + ' ' +
             OnOneLine(result.summary()));
    }
  }
};

}  // namespace

int RunRank(const char* seat) {
  int descriptor = -1;
  std::istringstream(seat) >> descriptor >> this_rank;
  void* memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  jobs::Check(memory != MAP_FAILED, kSeatVariable);
  board = static_cast<Board*>(memory);
  timing = board->timing;
  testing::UnitTest::GetInstance()->listeners().Append(new Reporter);
  if (RUN_ALL_TESTS() != 0) board->differs = true;
  return 0;
}

int ThisRank() { return this_rank; }
int RankCount() { return board->ranks; }
const Transport& Rules() { return board->transport; }

std::string_view ByRule(Rule rule, std::string_view if_it_holds, std::string_view otherwise) {
  const Applies holds = Rules()[rule];
  return holds == Applies::kAlways ? if_it_holds : holds == Applies::kNo ? otherwise : kEither;
}

std::string_view OfSimulator(std::string_view choice) {
  return Rules().is_simulated ? choice : kEither;
}

void TakeGpu() {
  int gpus = 0;
  jobs::Check(cudaGetDeviceCount(&gpus));
  const Preset preset = Rules().preset;
  const bool is_direct = preset == Preset::kNvlink || preset == Preset::kSharedMemory;
  if (preset == Preset::kSockets || (gpus < RankCount() && !is_direct)) {
    jobs::PoseAsOwnHost(this_rank);
  } else if (gpus < RankCount()) {
    setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", /*replace=*/1);
    setenv("NCCL_MAX_CTAS", "4", /*replace=*/1);
    setenv("NCCL_NVLS_ENABLE", "0", /*replace=*/1);
  }
  if (preset == Preset::kSharedMemory) setenv("NCCL_P2P_DISABLE", "1", /*replace=*/1);
  jobs::Check(cudaSetDevice(this_rank % gpus));
}

void Meet() {
  Beginning("a wait for its peers");
  const int meetings = ++OwnSeat().meetings;
  for (int rank = 0; rank < RankCount(); ++rank) {
    // The runner's deadline ends this.
    const Board::Seat& seat = board->seats[rank];
    while (seat.meetings < meetings && !seat.leaving && !seat.gone) usleep(500);
  }
}

bool Agree(bool value) {
  if (this_rank == 0) board->agreed = value;
  Meet();
  value = board->agreed;
  Meet();
  return value;
}

ncclUniqueId NewId() {
  if (this_rank == 0) jobs::Check(ncclGetUniqueId(&board->id));
  Meet();
  const ncclUniqueId id = board->id;
  Meet();
  return id;
}

void Leave() { OwnSeat().leaving = true; }
bool IsGone(int rank) { return board->seats[rank].gone; }

void EndRank() {
  Meet();
  std::fflush(stdout);
  _exit(0);
}

void See(std::string_view what, std::string_view seen, std::string_view rule) {
  if (seen == rule || rule == kEither) return Note(what, seen);
  board->differs = true;
  Note(what, std::string(seen) + " (the rule: " + std::string(rule) + ')');
}

void Note(std::string_view what, std::string_view seen) {
  Report(std::string(what) + ": " + std::string(seen));
}

const char* Beginning(const char* call) {
  const std::lock_guard lock(writing);
  std::snprintf(OwnSeat().last_call, sizeof OwnSeat().last_call, "%s", call);
  return call;
}

}  // namespace ranktape::conformance
