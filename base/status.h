// Early returns for absl::Status, and errors from system calls.
#pragma once

#include <cerrno>
#include <cstring>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status status_ = (expression); !status_.ok()) return status_; \
  } while (false)

#define RANKTAPE_JOIN_(a, b) a##b
#define RANKTAPE_JOIN(a, b) RANKTAPE_JOIN_(a, b)
#define ASSIGN_OR_RETURN(target, expression)                                                    \
  auto RANKTAPE_JOIN(result_, __LINE__) = (expression);                                         \
  if (!RANKTAPE_JOIN(result_, __LINE__).ok()) return RANKTAPE_JOIN(result_, __LINE__).status(); \
  target = *std::move(RANKTAPE_JOIN(result_, __LINE__))

namespace ranktape {

// The user's to mend: exit code 2. Every other error means "could not run": exit code 3.
inline absl::Status BadInput(const std::string& message) {
  return absl::InvalidArgumentError(message);
}
inline absl::Status CannotRun(const std::string& message) {
  return absl::FailedPreconditionError(message);
}

inline std::string WithErrno(const std::string& what) { return what + ": " + std::strerror(errno); }

inline std::string MessageOf(const absl::Status& status) { return std::string(status.message()); }

}  // namespace ranktape
