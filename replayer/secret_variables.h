// Takes the secrets out of a command that is saved in a scenario, and puts references to
// environment variables in their place. The scenario can then be committed or shared, and still
// runs for anyone who sets those variables. base/privacy/secrets.h decides what counts as a secret.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/privacy/secrets.h"
#include "faults/plan.h"

namespace ranktape {

class SecretVariables {
 public:
  // Returns a shell command line without the secrets. With the variables set, a shell expands it to
  // exactly `words`.
  std::string Line(const std::vector<std::string>& words);
  // Returns the fault's text, with the same done to its `reader=` or `writer=` command.
  std::string FaultText(const PlannedFault& planned);

  // The variables that were put in, in the order of their first use.
  const std::vector<std::string>& names() const { return names_; }
  // A masker that knows the values which were taken out, and so can hide them in other text too.
  Masker& masker() { return masker_; }

 private:
  std::string NameFor(const std::string& value, const std::string& option);

  Masker masker_;
  std::vector<std::string> names_;
  std::map<std::string, std::string> names_by_value_;
};

}  // namespace ranktape
