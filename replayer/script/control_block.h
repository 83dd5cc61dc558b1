// How `ranktape replay` and its workers communicate. On each host they share a scratch folder:
//
//   FOLDER/0, FOLDER/1, ...   the workers' scripts (script.h)
//   FOLDER/control            a ControlBlock, which they all map
//   FOLDER/shared             the same folder on all hosts of the replay
//   FOLDER/shared/files/      the files that stand in for the recorded paths
//
// Workers on different hosts leave each other messages in FOLDER/shared, as symbolic links whose
// target is the message. A link appears whole, and only one process can create it.
//
// A worker is started in one of three ways:
//
//   ranktape-worker FOLDER INDEX         runs the script FOLDER/INDEX
//   ranktape-worker FOLDER --read PATH   reads the stand-in for PATH, and exits 1 if it is torn
//   ranktape-worker FOLDER --map PATH    does the same through mmap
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
// A link in the shared folder. Its target is ControlBlock::failure, for the tasks on other hosts.
inline constexpr char kFailureLink[] = "/failure";

struct ControlBlock {
  uint32_t task;   // Which of the launcher's tasks this is, if srun or mpirun started several.
  uint32_t tasks;  // With more than one, finished turns are also noted in the shared folder.

  // How many turns are finished. Turns put the file actions of all workers in one order, and are
  // numbered from 1.
  std::atomic<uint32_t> turns_done;
  // The latest turn that was begun, in the high 32 bits, and the pid of its worker, in the low. The
  // others skip a turn whose worker has died.
  std::atomic<uint64_t> turn_begun;

  // Set when the replay is over. The workers then stop, and abort their communicators.
  std::atomic<uint32_t> ending;
  std::atomic<uint32_t> aborted;    // How many communicators they have aborted.
  std::atomic<uint64_t> held_back;  // Bytes taken to make a GPU as small as the recorded one.

  // Set by a worker that cannot go on for a reason of its own, such as too little GPU memory. It
  // writes the reason to `failure` and exits, and the replay has no verdict.
  std::atomic<uint32_t> failed;
  char failure[508];

  // The struct is followed by one slot for each script. It holds the pid of that script's worker
  // for as long as the worker may have work on a GPU, and otherwise 0.
  static size_t Bytes(size_t scripts) { return sizeof(ControlBlock) + scripts * sizeof(int32_t); }
  std::atomic<int32_t>& GpuUser(size_t script) {
    return reinterpret_cast<std::atomic<int32_t>*>(this + 1)[script];
  }
};

// Wakes every process that sleeps on the word with FUTEX_WAIT.
inline void WakeAll(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace ranktape
