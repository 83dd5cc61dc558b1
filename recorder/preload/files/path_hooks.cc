// libc's calls that change what a path leads to.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "recorder/preload/files/file_choice.h"
#include "recorder/preload/loader/real.h"
#include "recorder/preload/ranks.h"
#include "recorder/preload/ring_writer.h"
#include "recorder/preload/stacks/stacks.h"

namespace ranktape::preload {
namespace {

struct Name {
  int folder;
  const char* text;
};

// Runs `record(error)` after a call that gave `result`. The paths are read only then, when the
// kernel has found them readable.
template <typename Recorder>
int After(int result, Recorder record) {
  const KeepErrno keep;
  const int error = result != 0 ? keep.value() : 0;
  if (error != EFAULT && CanRecordPaths()) record(error);
  return result;
}

bool Wants(const char* path, uint32_t stack, int error) {
  return error != 0 ? WantsFailure(path, stack) : WantsChange(path, stack);
}

// A symbolic link's content is relative to the folder that holds the link.
bool Pointee(const char* content, const char* link, Path& out) {
  if (content[0] == '/') return Absolute(AT_FDCWD, content, 0, out);
  Path joined;
  const int folder = static_cast<int>(std::strrchr(link, '/') - link);
  const size_t size = std::snprintf(joined, sizeof joined, "%.*s/%s", folder, link, content);
  return size < sizeof joined && Absolute(AT_FDCWD, joined, 0, out);
}

[[gnu::noinline]] void EmitPair(Kind kind, Flags flags, Name from, Name to, int error) {
  Path path;
  Path target;
  if (!Absolute(to.folder, to.text, 1, target) || IsIgnoredPath(target) || from.text == nullptr)
    return;
  const bool is_relative = flags == kSymbolic && thread.aliases[0] == nullptr;
  if (!(is_relative ? Pointee(from.text, target, path) : Absolute(from.folder, from.text, 0, path)))
    return;
  const uint32_t stack = WholeStack();
  if (!Wants(target, stack, error) && !(HasFileGlobs() && Wants(path, stack, error))) return;
  if (error == 0) NoteChanged(target);
  if (error == 0 && kind == Kind::kRename) NoteMovedAway(path);
  Emit({.stack = stack,
        .text = TextId(path),
        .result = error,
        .number = TextId(target),
        .kind = kind,
        .flags = flags});
}

[[gnu::noinline]] void EmitRemove(Name name, int error) {
  Path path;
  if (!Absolute(name.folder, name.text, 0, path) || IsIgnoredPath(path)) return;
  const uint32_t stack = WholeStack();
  if (!Wants(path, stack, error)) return;
  if (error == 0) NoteMovedAway(path);
  Emit({.stack = stack, .text = TextId(path), .result = error, .kind = Kind::kRemove});
}

// On the tape it is an open, a write of no bytes and a close.
[[gnu::noinline]] void EmitTruncate(const char* name, off_t length, int error) {
  Path path;
  struct stat info {};
  if (!Absolute(AT_FDCWD, name, 0, path) || IsIgnoredPath(path)) return;
  const uint32_t stack = WholeStack();
  if (!Wants(path, stack, error) || (error == 0 && stat(name, &info) != 0)) return;
  const uint32_t handle = error == 0 ? NewId() : 0;
  Emit({.object = error == 0 ? IdentityOf(info) : 0,
        .stack = stack,
        .text = TextId(path),
        .peer = static_cast<int>(length == 0 ? OpenMode::kWrite : OpenMode::kUpdate),
        .result = error,
        .number = handle,
        .kind = Kind::kOpen});
  if (error != 0) return;
  NoteChanged(path, IdentityOf(info));
  Emit({.number = handle, .kind = Kind::kWrite});
  Emit({.number = handle, .kind = Kind::kClose});
}

[[gnu::noinline]] void Announce(FileChange change, Name name) {
  const KeepErrno keep;
  Path path;
  if (!CanRecordPaths() || !Absolute(name.folder, name.text, 0, path) || IsIgnoredPath(path))
    return;
  const uint32_t stack = WholeStack();
  if (IsWatched(path)) StopAt(static_cast<FileMoment>(change), path, stack);
  BeforeChange(change, path, stack);
}

// `name` is the path that is about to appear or to go.
void Before(FileChange change, Name name) {
  if (Recording() && !session->replay && (HasFaults() || WatchesFolder())) Announce(change, name);
}

int Renamed(Name from, Name to, int result) {
  return After(result, [&](int error) { EmitPair(Kind::kRename, 0, from, to, error); });
}

int Linked(Flags flags, Name from, Name to, int result) {
  return After(result, [&](int error) { EmitPair(Kind::kLink, flags, from, to, error); });
}

int Removed(Name name, int result) {
  return After(result, [&](int error) { EmitRemove(name, error); });
}

int Truncated(const char* name, off_t length, int result) {
  return After(result, [&](int error) { EmitTruncate(name, length, error); });
}

}  // namespace

RANKTAPE_HOOK int rename(const char* from, const char* to) noexcept {
  Before(FileChange::kRename, {AT_FDCWD, to});
  return Renamed({AT_FDCWD, from}, {AT_FDCWD, to}, REAL(rename)(from, to));
}

RANKTAPE_HOOK int renameat(int from_folder, const char* from, int to_folder,
                           const char* to) noexcept {
  Before(FileChange::kRename, {to_folder, to});
  return Renamed({from_folder, from}, {to_folder, to},
                 REAL(renameat)(from_folder, from, to_folder, to));
}

RANKTAPE_HOOK int renameat2(int from_folder, const char* from, int to_folder, const char* to,
                            unsigned flags) noexcept {
  Before(FileChange::kRename, {to_folder, to});
  const int result = REAL(renameat2)(from_folder, from, to_folder, to, flags);
  // `mv` asks for no replacement first, and then renames plainly.
  if (result != 0 && flags != 0 && (errno == EEXIST || errno == EINVAL || errno == ENOSYS))
    return result;
  return Renamed({from_folder, from}, {to_folder, to}, result);
}

RANKTAPE_HOOK int link(const char* from, const char* to) noexcept {
  Before(FileChange::kLink, {AT_FDCWD, to});
  return Linked(0, {AT_FDCWD, from}, {AT_FDCWD, to}, REAL(link)(from, to));
}

RANKTAPE_HOOK int linkat(int from_folder, const char* from, int to_folder, const char* to,
                         int flags) noexcept {
  Before(FileChange::kLink, {to_folder, to});
  return Linked(0, {from_folder, from}, {to_folder, to},
                REAL(linkat)(from_folder, from, to_folder, to, flags));
}

RANKTAPE_HOOK int symlink(const char* content, const char* to) noexcept {
  Before(FileChange::kLink, {AT_FDCWD, to});
  return Linked(kSymbolic, {AT_FDCWD, content}, {AT_FDCWD, to}, REAL(symlink)(content, to));
}

RANKTAPE_HOOK int symlinkat(const char* content, int folder, const char* to) noexcept {
  Before(FileChange::kLink, {folder, to});
  return Linked(kSymbolic, {AT_FDCWD, content}, {folder, to}, REAL(symlinkat)(content, folder, to));
}

RANKTAPE_HOOK int unlink(const char* path) noexcept {
  Before(FileChange::kRemove, {AT_FDCWD, path});
  return Removed({AT_FDCWD, path}, REAL(unlink)(path));
}

RANKTAPE_HOOK int unlinkat(int folder, const char* path, int flags) noexcept {
  Before(FileChange::kRemove, {folder, path});
  return Removed({folder, path}, REAL(unlinkat)(folder, path, flags));
}

RANKTAPE_HOOK int remove(const char* path) noexcept {
  Before(FileChange::kRemove, {AT_FDCWD, path});
  return Removed({AT_FDCWD, path}, REAL(remove)(path));
}

RANKTAPE_HOOK int rmdir(const char* path) noexcept {
  Before(FileChange::kRemove, {AT_FDCWD, path});
  return Removed({AT_FDCWD, path}, REAL(rmdir)(path));
}

RANKTAPE_HOOK int truncate(const char* path, off_t length) noexcept {
  return Truncated(path, length, REAL(truncate)(path, length));
}

RANKTAPE_HOOK int truncate64(const char* path, off64_t length) noexcept {
  return Truncated(path, length, REAL(truncate64)(path, length));
}

}  // namespace ranktape::preload
