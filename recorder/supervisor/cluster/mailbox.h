// The folder through which the supervisors of a multi-host job exchange messages.
//
// ranktape listens on no port, so its supervisors talk through small files in the tape's `live-*`
// folder on the shared file system. This file stores and loads the bytes. messages.h says which
// files exist and what they hold.
//
// The mailbox relies on only two guarantees, which NFS also gives: creating a file with O_EXCL
// succeeds for exactly one caller, and opening a file shows what another host wrote before it
// closed that file. It uses no locks, memory mappings or timestamps.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace ranktape {

class Mailbox {
 public:
  explicit Mailbox(std::string folder) : folder_(std::move(folder)) {}

  const std::string& folder() const { return folder_; }
  std::string PathOf(const std::string& name) const { return folder_ + "/" + name; }

  bool Has(const std::string& name) const;
  // Creates an empty file. If several supervisors try, one succeeds and the others get EEXIST.
  bool Claim(const std::string& name) const;
  // Overwrites the file in place, with a checksum. Renaming a new file over it would change the
  // folder, which every other host would then have to read again.
  bool Put(const std::string& name, std::string_view bytes) const;
  // Returns the bytes that were put, or nothing if the file is missing, half written or damaged.
  std::optional<std::string> Get(const std::string& name) const;

 private:
  std::string folder_;
};

}  // namespace ranktape
