// What a replay and its workers on one host share: a folder, and a small mapping in it.
//
//   ranktape-worker FOLDER INDEX         acts out the script FOLDER/INDEX
//   (replayer/script/script.h) ranktape-worker FOLDER --read PATH   acts a reader of the recorded
//   PATH; exits 1 if it is torn ranktape-worker FOLDER --map PATH    the same, through a mapping
//
// FOLDER/board is a Board. FOLDER/shared is the same folder on all hosts. Its files/ stands in for
// every recorded path, and the rest of it is symbolic links, which appear whole and only once.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdint>

namespace ranktape {

inline constexpr char kSharedFolder[] = "/shared";
// In the shared folder. It points to what Board::failure says.
inline constexpr char kFailureLink[] = "/failure";

struct ControlBlock {
  uint32_t task;   // Which of the launcher's tasks this is.
  uint32_t tasks;  // With several, turns are also noted in the shared folder.

  // How many actions with a turn are done. Turns are 1, 2, 3 ... over all programs, in file order.
  std::atomic<uint32_t> turns_done;
  // The latest turn that was begun, and in the low half by which process.
  std::atomic<uint64_t> turn_begun;

  // The run is over. Workers stop, and abort their communicators.
  std::atomic<uint32_t> ending;
  std::atomic<uint32_t> aborted;    // Communicators.
  std::atomic<uint64_t> held_back;  // Bytes of a GPU that is larger than the recorded one.

  // Set by a worker that cannot do its part, which says why in `failure` and exits. The replay
  // then has no verdict.
  std::atomic<uint32_t> failed;
  char failure[508];

  // For each script there follows the pid of its worker, while that may have work on a GPU.
  static size_t Bytes(size_t scripts) { return sizeof(ControlBlock) + scripts * sizeof(int32_t); }
  std::atomic<int32_t>& GpuUser(size_t script) {
    return reinterpret_cast<std::atomic<int32_t>*>(this + 1)[script];
  }
};

inline void WakeAll(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace ranktape
