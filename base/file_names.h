// Guesses from a path whether a file is a log or a checkpoint. ranktape never looks at the content
// of a job's files, so the name is all that it has. The preload library includes this file, so it
// may depend only on libc.
#pragma once

#include <initializer_list>
#include <string_view>

namespace ranktape {

inline bool EndsWithAny(std::string_view path, std::initializer_list<std::string_view> endings) {
  for (const std::string_view ending : endings) {
    if (path.ends_with(ending)) return true;
  }
  return false;
}

// Logs, metrics and other small bookkeeping, such as train.log, metrics.csv or job.pid.
inline bool LooksLikeLog(std::string_view path) {
  return EndsWithAny(path,
                     {".log", ".out", ".err", ".txt", ".csv", ".tsv", ".jsonl", ".lock", ".pid"}) ||
         path.find(".tfevents.") != path.npos;
}

// Files that hold tensors, such as model.pt, model.safetensors or ckpt-100. Only the last part of
// the path has to look like one.
inline bool LooksLikeCheckpoint(std::string_view path) {
  if (EndsWithAny(path, {".py", ".pyc", ".so", ".sh"}) || LooksLikeLog(path)) return false;
  // Python reads its own .pth files at every start.
  if (path.ends_with(".pth") && path.find("-packages/") != path.npos) return false;
  std::string_view name = path;
  name.remove_prefix(path.rfind('/') + 1);
  return EndsWithAny(name, {".pt", ".pth", ".safetensors", ".distcp", ".pdparams", ".pdopt",
                            "model.bin"}) ||
         name.find("ckpt") != name.npos || name.find("checkpoint") != name.npos ||
         (name.ends_with(".bin") && name.starts_with("pytorch_model"));
}

// Like LooksLikeCheckpoint, but also true for the files that go with the tensors: `.metadata`, a
// pointer such as `latest`, and files directly inside a folder such as checkpoint-100/.
inline bool MayBelongToCheckpoint(std::string_view path) {
  if (LooksLikeCheckpoint(path)) return true;
  if (EndsWithAny(path, {".py", ".pyc", ".so", ".sh"}) || path.find("-packages/") != path.npos) {
    return false;
  }
  std::string_view name = path;
  name.remove_prefix(path.rfind('/') + 1);
  if (name == ".metadata" || name.starts_with("latest")) return true;
  path.remove_suffix(name.size());
  if (path.ends_with('/')) path.remove_suffix(1);
  path.remove_prefix(path.rfind('/') + 1);
  return path.starts_with("checkpoint") || path.starts_with("ckpt");
}

}  // namespace ranktape
