// Puts environment variables in the place of a command's secrets, so that the command can be shared
// and still runs for whoever sets them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/privacy/secrets.h"
#include "faults/plan.h"

namespace ranktape {

class SecretVariables {
 public:
  // A line for a shell, which gives these very words once the variables are set.
  std::string Line(const std::vector<std::string>& words);
  // The fault's text, with the same done to its command.
  std::string FaultText(const PlannedFault& planned);

  // In the order of their first use.
  const std::vector<std::string>& names() const { return names_; }
  // It knows the values that were taken out.
  Masker& masker() { return masker_; }

 private:
  std::string NameFor(const std::string& value, const std::string& option);

  Masker masker_;
  std::vector<std::string> names_;
  std::map<std::string, std::string> names_by_value_;
};

}  // namespace ranktape
