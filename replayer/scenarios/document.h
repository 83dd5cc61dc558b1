// A YAML file, read strictly, with errors that name the file, line and column.
#pragma once

#include <yaml-cpp/yaml.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

// What `$name` and `${name}` stand for in a file's values. Other names are left to the shell.
struct Variables {
  std::map<std::string, std::string> values;
  std::set<std::string> used;
  uint64_t spent = 0;  // Bytes read so far, for all combinations of the file.
};

// A value in a YAML file. Each accessor fails if it is of another type.
class Field {
 public:
  static absl::StatusOr<Field> Load(const std::string& file);

  // The same value, read with these. They must outlive it.
  Field With(Variables* variables) const;

  // The key that the value stands under. A list's items share the list's.
  const std::string& key() const { return key_; }
  bool IsNull() const { return node_.IsNull(); }
  bool IsList() const { return node_.IsSequence(); }

  absl::StatusOr<std::string> Text() const;
  // Without the space around it. It must not be empty.
  absl::StatusOr<std::string> Trimmed() const;
  // Of each item. No value at all is an empty list.
  absl::StatusOr<std::vector<std::string>> TrimmedItems() const;
  // One of `choices`, in any letter case.
  absl::StatusOr<std::string> Choice(const std::vector<std::string>& choices) const;
  absl::StatusOr<uint64_t> Count(uint64_t limit) const;
  absl::StatusOr<bool> Bool() const;
  // A value that is no list counts as a list of one.
  std::vector<Field> Items() const;
  // A mapping's values, in order. Each key must appear once, and be among `known` if that has any.
  absl::StatusOr<std::vector<Field>> Members(const std::vector<std::string>& known) const;

  // Counts what the value expands to, and fails once the file has grown too large.
  absl::Status Spend(uint64_t bytes) const;
  absl::Status Error(const std::string& message) const;
  template <typename T>
  absl::StatusOr<T> Placed(absl::StatusOr<T> value) const {
    return value.ok() ? std::move(value) : Error(key_ + ": " + MessageOf(value.status()));
  }

 private:
  Field(std::string file, std::string key, const YAML::Node& node, const YAML::Mark& mark);
  Field Child(std::string key, const YAML::Node& node, const YAML::Mark& mark) const;
  absl::Status WrongType(const std::string& wanted) const;

  std::string file_;
  std::string key_;
  // Const, because assigning to a YAML::Node changes the document that it came from.
  const YAML::Node node_;
  YAML::Mark mark_;
  Variables* variables_ = nullptr;
};

}  // namespace ranktape
