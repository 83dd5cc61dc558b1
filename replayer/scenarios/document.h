// Reads the YAML of a scenario file. It wraps yaml-cpp so that every error names the file, line and
// column, unknown and repeated keys are refused, and a small file cannot expand without limit. It
// knows nothing of what the keys mean; scenario.cc does.
#pragma once

#include <yaml-cpp/yaml.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

// The variables of one combination of a scenario's matrix. In the file's values, `$name` and
// `${name}` are replaced if `values` has that name, and are otherwise left for the shell.
struct Variables {
  std::map<std::string, std::string> values;
  std::set<std::string> used;  // The names that have been replaced at least once.
  uint64_t spent = 0;          // Bytes of expanded values so far, over all combinations.
};

// One value in a YAML file: a scalar, a list or a mapping. An accessor returns an error if the
// value is not of the type that it reads.
class Field {
 public:
  // Returns the file's top-level value.
  static absl::StatusOr<Field> Load(const std::string& file);

  // Returns a copy that substitutes `variables` in this value and all below it. The variables must
  // outlive the copy.
  Field With(Variables* variables) const;

  // Returns a copy that belongs to another key.
  Field Named(std::string key) const { return Child(std::move(key), node_, mark_); }

  // The key that this value belongs to. The items of a list have the key of the list.
  const std::string& key() const { return key_; }
  bool IsNull() const { return node_.IsNull(); }
  bool IsMapping() const { return node_.IsMap(); }
  bool IsList() const { return node_.IsSequence(); }

  absl::StatusOr<std::string> Text() const;
  // The text without leading and trailing white space. Empty text is an error.
  absl::StatusOr<std::string> Trimmed() const;
  // Trimmed() of each item. A key with no value gives an empty list.
  absl::StatusOr<std::vector<std::string>> TrimmedItems() const;
  // The text in lower case, which must be one of `choices`.
  absl::StatusOr<std::string> Choice(const std::vector<std::string>& choices) const;
  // A whole number from 0 to `limit`.
  absl::StatusOr<uint64_t> Count(uint64_t limit) const;
  absl::StatusOr<bool> Bool() const;
  // The items of a list. Any other value is a list of one, so `tags: a` means `tags: [a]`.
  std::vector<Field> Items() const;
  // The values of a mapping, in the file's order. A repeated key is an error. So is a key that is
  // not in `known`, unless `known` is empty.
  absl::StatusOr<std::vector<Field>> Members(const std::vector<std::string>& known) const;

  // Adds `bytes` to the expanded size of the file, and fails once that is above 64 MiB. Call it
  // when a short value becomes something large, as the ranks `0-999999` do.
  absl::Status Spend(uint64_t bytes) const;
  // An error that starts with this value's place, as "FILE:LINE:COLUMN: ".
  absl::Status Error(const std::string& message) const;
  // Passes a parser's result through, and adds this value's place and key if it is an error.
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
