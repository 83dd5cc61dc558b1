#include "recorder/preload/journal.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <climits>

#include "recorder/preload/real.h"
#include "recorder/preload/stacks.h"
#include "recorder/proc_stat.h"
#include "tape/ring.h"

namespace ranktape::preload {

constinit thread_local Thread thread{};
Session* session = nullptr;
char session_folder[PATH_MAX];

namespace {

// Most processes of a job are short-lived tools, so a ring gets its memory as it fills.
constexpr uint64_t kFirstSlots = 256;
constexpr size_t kKnownSlots = 1 << 17;
constexpr size_t kMaxProbes = 16;

struct Known {
  std::atomic<uint64_t> key;
  std::atomic<uint32_t> id;
};

Ring* ring = nullptr;
Known* known = nullptr;
char ring_path[PATH_MAX + 32];
int own_pid = 0;
std::atomic<bool> cannot_grow{false};

void* MapFile(const char* path, size_t bytes, int flags) {
  const long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | flags, 0600);
  if (fd < 0) return nullptr;
  void* address = MAP_FAILED;
  if ((flags & O_CREAT) == 0 ||
      (ftruncate(fd, bytes) == 0 && fallocate(fd, 0, 0, Ring::FileBytes(kFirstSlots)) == 0)) {
    address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  }
  syscall(SYS_close, fd);
  return address == MAP_FAILED ? nullptr : address;
}

bool Grow(uint64_t backed) {
  if (cannot_grow.load()) return false;
  const uint64_t wanted = std::min(backed * 4, Ring::kSlots);
  const long fd = syscall(SYS_openat, AT_FDCWD, ring_path, O_RDWR | O_CLOEXEC);
  const bool grown = fd >= 0 && fallocate(fd, 0, 0, Ring::FileBytes(wanted)) == 0;
  const int error = errno;
  if (fd >= 0) syscall(SYS_close, fd);
  if (grown) ring->backed.compare_exchange_strong(backed, wanted);
  if (!grown && error != EINTR) cannot_grow = true;
  return !cannot_grow.load();
}

uint64_t Append(const Record& record, const void* bytes = nullptr, size_t size = 0) {
  for (;;) {
    const uint64_t backed = ring->backed.load(std::memory_order_relaxed);
    if (const uint64_t sequence = ring->TryAppend(record, bytes, size)) return sequence;
    const KeepErrno keep;
    if (backed < Ring::kSlots) {
      if (Grow(backed)) continue;
    } else if (session->lossless && !ReadProcStat(session->supervisor).is_dead) {
      usleep(1000);
      continue;
    }
    ++ring->lost;
    return 0;
  }
}

uint32_t Define(uint64_t key, Kind kind, const void* bytes, size_t size) {
  const uint32_t id = NewId();
  size = std::min(size, Ring::kMaxDefinitionBytes);
  if (Append({.amount = size, .number = id, .kind = kind}, bytes, size) == 0) return 0;
  for (size_t probe = 0; probe < kMaxProbes; ++probe) {
    Known& slot = known[(key + probe) % kKnownSlots];
    if (uint64_t empty = 0; slot.key.compare_exchange_strong(empty, key)) {
      slot.id.store(id, std::memory_order_release);
      break;
    }
  }
  return id;
}

uint32_t Find(uint64_t key) {
  for (size_t probe = 0; probe < kMaxProbes; ++probe) {
    const Known& slot = known[(key + probe) % kKnownSlots];
    const uint64_t found = slot.key.load(std::memory_order_relaxed);
    if (found == key) return slot.id.load(std::memory_order_acquire);
    if (found == 0) break;
  }
  return 0;
}

bool OpenRing(const Session& shared) {
  // Growing a file past this limit would raise SIGXFSZ in the job.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof(Ring)) return false;
  const ProcessId process = MakeProcessId(ReadProcStat(own_pid).start_ticks, own_pid);
  std::snprintf(ring_path, sizeof ring_path, "%s/%lx.ring", session_folder, process);
  ring = static_cast<Ring*>(MapFile(ring_path, sizeof(Ring), O_CREAT));
  void* table = mmap(nullptr, kKnownSlots * sizeof(Known), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (ring == nullptr || table == MAP_FAILED) return false;
  known = static_cast<Known*>(table);
  // After exec, the process goes on in the ring that it had.
  ring->abandoned = ring->head.load();
  if (ring->magic.load() == Ring::kMagic) return true;
  ring->session = shared.id;
  ring->process = process;
  ring->backed = kFirstSlots;
  ring->magic = Ring::kMagic;
  return true;
}

}  // namespace

bool IsOwnProcess() { return getpid() == own_pid; }

void OpenJournal(bool forked) {
  Session* shared = session;
  session = nullptr;
  own_pid = getpid();
  thread.id = 0;
  thread.site = 0;
  thread.has_device = false;
  if (forked) {
    munmap(ring, sizeof(Ring));
    munmap(known, kKnownSlots * sizeof(Known));
    cannot_grow = false;
  } else {
    const char* folder = secure_getenv(kSessionVariable);
    if (folder == nullptr || std::strlen(folder) >= sizeof session_folder) return;
    std::snprintf(session_folder, sizeof session_folder, "%s", folder);
    std::snprintf(ring_path, sizeof ring_path, "%s/%s", session_folder, kSessionFile);
    shared = static_cast<Session*>(MapFile(ring_path, sizeof(Session), 0));
  }
  if (shared != nullptr && OpenRing(*shared)) session = shared;
}

uint64_t Emit(Record record) {
  if (thread.id == 0) thread.id = gettid();
  const uint32_t caller = CallerThread();
  record.thread = caller != 0 ? caller : thread.id;
  if (record.time == 0) record.time = Now();
  thread.polled = 0;
  return Append(record);
}

void EmitReturned(uint64_t sequence, int result, uint64_t amount) {
  if (sequence != 0)
    Emit({.object = sequence, .amount = amount, .result = result, .kind = Kind::kReturned});
}

uint64_t Hash(const void* bytes, size_t size) {
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < size; ++i)
    hash = (hash ^ static_cast<const uint8_t*>(bytes)[i]) * 0x100000001b3;
  return (hash ^ hash >> 29) | uint64_t{1} << 63;
}

uint32_t NewId() { return ++ring->last_id; }

uint32_t TextId(const char* text, size_t size) {
  if (text == nullptr) return 0;
  if (size == SIZE_MAX) size = std::strlen(text);
  if (size == 0) return 0;
  const uint64_t key = Hash(text, size);
  const uint32_t id = Find(key);
  return id != 0 ? id : Define(key, Kind::kDefineText, text, size);
}

uint32_t KnownStack(uint64_t key) { return Find(Hash(&key, sizeof key)); }

uint32_t DefineStack(uint64_t key, const uint32_t* frames, size_t count) {
  if (count == 0) return 0;
  return Define(Hash(&key, sizeof key), Kind::kDefineStack, frames, count * sizeof *frames);
}

}  // namespace ranktape::preload
