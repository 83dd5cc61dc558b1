// The environment variables that load the recorder into a program, such as LD_PRELOAD, and the code
// that adds them to an environment and removes them again.
//
// A job never sees these variables. The preload library removes them from each process as it
// starts, and adds them again for each program that the process runs. So `${PYTHONPATH:-.}` means
// the same as without ranktape, and a script that overwrites LD_PRELOAD still has its children
// recorded.
//
// Hooks call this code between vfork and exec, so it needs only libc and allocates nothing.
#pragma once

#include <climits>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <initializer_list>

namespace ranktape {

// Holds the path of the session's folder. An environment in which it has any other value is left
// alone, because it belongs to another `ranktape record` or is meant to go unrecorded.
inline constexpr char kSessionVariable[] = "RANKTAPE_SESSION";

// These paths are relative to ranktape's library folder.
inline constexpr char kPreloadLibrary[] = "libranktape_preload.so";
inline constexpr char kSimulatorLibrary[] = "sim/libranktape_sim.so";

// What ranktape adds to an environment. `hidden` and `settings` are lists of "NAME=value" entries.
// Each entry ends in a null byte, and an empty entry ends the list.
struct Additions {
  static constexpr size_t kMaxEntries = 16;
  static constexpr size_t kMaxBytes = 5 * PATH_MAX;

  // The variables that the job must not see. If the job sets one too, our value goes in front of
  // its own, with a colon between them. kSessionVariable is the first entry.
  char hidden[kMaxBytes];
  // Folders that are added to PYTHONPATH only for a Python interpreter that is starting.
  char python_path[kMaxBytes];
  // The simulator's settings, which are added only where they are missing.
  const char* settings;

  // Each process computes the additions for itself, because the session may be gone by the time
  // that it starts. `lib` is ranktape's library folder.
  void Fill(const char* session, const char* lib, bool is_simulated) {
    char* next = hidden;
    const auto add = [&](const char* format, auto... values) {
      next += std::snprintf(next, hidden + sizeof hidden - next, format, values...) + 1;
    };
    add("%s=%s", kSessionVariable, session);
    // A program built with AddressSanitizer would refuse to start behind a preload. The comma tells
    // our option from the same one of the job's own.
    add("ASAN_OPTIONS=%s", "verify_asan_link_order=0,");
    if (is_simulated) {
      add("LD_LIBRARY_PATH=%s/sim", lib);
      add("LD_PRELOAD=%s/%s:%s/%s", lib, kPreloadLibrary, lib, kSimulatorLibrary);
    } else {
      add("LD_PRELOAD=%s/%s", lib, kPreloadLibrary);
    }
    *next = '\0';
    std::snprintf(python_path, sizeof python_path,
                  is_simulated ? "%s/python:%s/sim/python" : "%s/python", lib, lib);
  }
};

inline const char* NextEntry(const char* entry) { return entry + std::strlen(entry) + 1; }

// The length of "NAME=" in an entry.
inline size_t NameLength(const char* entry) { return std::strcspn(entry, "=") + 1; }

// The entry of a list that sets the same variable as `entry`, or null.
inline const char* FindEntry(const char* list, const char* entry) {
  for (; *list != '\0'; list = NextEntry(list)) {
    if (std::strncmp(list, entry, NameLength(list)) == 0) return list;
  }
  return nullptr;
}

// Returns where `items` occurs as whole items in `value`, a list with colons or spaces, or null.
inline const char* FindItems(const char* value, const char* items) {
  const size_t size = std::strlen(items);
  for (const char* at = value; (at = std::strstr(at, items)) != nullptr; ++at) {
    if ((at == value || at[-1] == ':' || at[-1] == ' ') && std::strchr(": ", at[size]) != nullptr)
      return at;
  }
  return nullptr;
}

// Builds a program's environment with the additions in it, in memory that the caller provides.
class RecordedEnvironment {
 public:
  // `own` is the environment that the job gives the program. It may be null, as for execve.
  RecordedEnvironment(const Additions& additions, char* const* own)
      : additions_(additions), own_(own) {
    for (; own != nullptr && own[count_] != nullptr; ++count_) {
      const char* addition = FindEntry(additions.hidden, own[count_]);
      if (addition == nullptr) continue;
      text_bytes_ += 2 * std::strlen(addition) + std::strlen(own[count_]) + 1;
      if (addition == additions.hidden && std::strcmp(addition, own[count_]) != 0)
        is_another_sessions_ = true;
    }
  }

  bool is_another_sessions() const { return is_another_sessions_; }
  size_t Bytes() const { return PointerBytes() + text_bytes_; }

  // `room` has Bytes() bytes, aligned for pointers. Entries keep their order, and new ones go last.
  char** Build(void* room) const {
    auto* entries = static_cast<char**>(room);
    char* text = static_cast<char*>(room) + PointerBytes();
    size_t count = 0;
    for (; count < count_; ++count) entries[count] = Extend(own_[count], text);
    for (const char* list : {+additions_.hidden, additions_.settings}) {
      for (const char* addition = list; *addition != '\0'; addition = NextEntry(addition)) {
        if (!Has(addition)) entries[count++] = const_cast<char*>(addition);
      }
    }
    entries[count] = nullptr;
    return entries;
  }

 private:
  size_t PointerBytes() const { return (count_ + Additions::kMaxEntries + 1) * sizeof(char*); }

  bool Has(const char* addition) const {
    for (size_t i = 0; i < count_; ++i) {
      if (std::strncmp(own_[i], addition, NameLength(addition)) == 0) return true;
    }
    return false;
  }

  // If the job's value is empty, our items are written twice, so that RemoveAddition can restore
  // it. A trailing colon would not do, because it adds the current folder to a search path.
  char* Extend(char* entry, char*& text) const {
    const char* addition = FindEntry(additions_.hidden, entry);
    if (addition == nullptr) return entry;
    const char* value = entry + NameLength(entry);
    const char* items = addition + NameLength(addition);
    if (FindItems(value, items) != nullptr) return entry;
    char* extended = text;
    text = stpcpy(stpcpy(stpcpy(text, addition), ":"), *value != '\0' ? value : items) + 1;
    return extended;
  }

  const Additions& additions_;
  char* const* own_;
  size_t count_ = 0;
  size_t text_bytes_ = 0;
  bool is_another_sessions_ = false;
};

// Undoes what RecordedEnvironment did to an entry, in place. Returns false if the job never set it.
inline bool RemoveAddition(const char* addition, char* entry) {
  const char* items = addition + NameLength(addition);
  char* value = entry + NameLength(entry);
  if (std::strcmp(value, items) == 0) return false;
  const char* found = FindItems(value, items);
  if (found == nullptr) return true;
  char* at = value + (found - value);
  const char* rest = at + std::strlen(items);
  if (*rest == '\0') {
    at[-1] = '\0';
  } else {
    std::memmove(at, rest + 1, std::strlen(rest));
  }
  if (std::strcmp(value, items) == 0) *value = '\0';
  return true;
}

}  // namespace ranktape
