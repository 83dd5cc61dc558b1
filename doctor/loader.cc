#include "doctor/loader.h"

#include <sys/utsname.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <filesystem>
#include <set>

#include "absl/strings/str_split.h"
#include "base/files.h"
#include "doctor/elf_file.h"

namespace ranktape {
namespace {

bool IsProgram(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

bool IsLoadable(const std::string& path) {
  const std::optional<ElfFile> file = ElfFile::Open(path);
  return file && file->IsNative();
}

// glibc's cache is a header, then entries that give a name and a path as offsets from the header.
std::string FindInLoaderCache(const std::string& name) {
  constexpr size_t kCountAt = 20, kHeaderBytes = 48, kEntryBytes = 24, kNameAt = 4, kPathAt = 8;
  static const std::string cache = [] {
    const std::string whole = ReadFile("/etc/ld.so.cache").value_or("");
    return whole.substr(std::min(whole.find("glibc-ld.so.cache1.1"), whole.size()));
  }();
  const auto number = [](size_t at) {
    uint32_t value = 0;
    if (at + sizeof value <= cache.size()) std::memcpy(&value, &cache[at], sizeof value);
    return value;
  };
  const auto text = [&](size_t at) { return &cache[std::min<size_t>(number(at), cache.size())]; };
  for (size_t i = 0; i < std::min<size_t>(number(kCountAt), cache.size() / kEntryBytes); ++i) {
    const size_t entry = kHeaderBytes + i * kEntryBytes;
    if (name == text(entry + kNameAt) && IsLoadable(text(entry + kPathAt)))
      return text(entry + kPathAt);
  }
  return "";
}

// `rpath` is the user's own, and that of each file which led to it.
std::string FindNeeded(const std::string& name, const ElfFile& user,
                       const std::vector<std::string>& rpath) {
  if (name.find('/') != std::string::npos) return IsLoadable(name) ? name : "";
  const std::vector<std::string> runpath = user.Runpath();
  std::string path = runpath.empty() ? FindLibraryIn(rpath, name) : "";
  if (path.empty()) path = FindLibraryIn(ListInVariable("LD_LIBRARY_PATH"), name);
  if (path.empty()) path = FindLibraryIn(runpath, name);
  return path.empty() ? FindSystemLibrary(name) : path;
}

}  // namespace

std::vector<std::string> ListInVariable(const char* name, const char* separators) {
  const char* value = std::getenv(name);
  return absl::StrSplit(value != nullptr ? value : "", absl::ByAnyChar(separators),
                        absl::SkipEmpty());
}

std::string FindProgram(const std::string& word) {
  if (word.find('/') != std::string::npos) return IsProgram(word) ? word : "";
  const char* list = std::getenv("PATH");
  for (const auto folder : absl::StrSplit(list != nullptr ? list : "/bin:/usr/bin", ':')) {
    std::string path = (folder.empty() ? "." : std::string(folder)) + "/" + word;
    if (IsProgram(path)) return path;
  }
  return "";
}

std::string FindLibraryIn(const std::vector<std::string>& folders, const std::string& name) {
  for (const std::filesystem::path folder : folders) {
    if (IsLoadable(folder / name)) return folder / name;
  }
  return "";
}

std::string FindSystemLibrary(const std::string& name) {
  if (std::string path = FindInLoaderCache(name); !path.empty()) return path;
  utsname system{};
  uname(&system);
  const std::string debian = std::string("/usr/lib/") + system.machine + "-linux-gnu";
  return FindLibraryIn({debian, "/lib64", "/usr/lib64", "/lib", "/usr/lib"}, name);
}

std::vector<Dependency> DependenciesOf(const std::string& path) {
  struct Pending {
    std::string path;
    std::vector<std::string> rpath;
  };
  std::error_code ignored;
  std::deque<Pending> queue = {{std::filesystem::canonical(path, ignored)}};
  std::vector<std::string> names = ListInVariable("LD_PRELOAD", ": ");
  std::vector<Dependency> found;
  std::set<std::string> seen;
  for (; !queue.empty(); queue.pop_front(), names.clear()) {
    const std::optional<ElfFile> file = ElfFile::Open(queue.front().path);
    if (!file) continue;
    std::vector<std::string> rpath = file->Rpath();
    rpath.insert(rpath.end(), queue.front().rpath.begin(), queue.front().rpath.end());
    for (const std::string& name : file->Needed()) names.push_back(name);
    for (const std::string& name : names) {
      if (!seen.insert(BaseName(name)).second) continue;
      found.push_back({BaseName(name), FindNeeded(name, *file, rpath)});
      queue.push_back({found.back().path, rpath});
    }
  }
  return found;
}

}  // namespace ranktape
