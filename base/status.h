// How errors travel through ranktape. A function that can fail returns absl::Status or
// absl::StatusOr, with a message written for the user. Callers pass an error up with these macros:
//
//   RETURN_IF_ERROR(WriteFile(path, text));
//   ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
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

// An error in what the user gave, such as a bad flag or a damaged file. ranktape exits with 2.
inline absl::Status BadInput(const std::string& message) {
  return absl::InvalidArgumentError(message);
}
// The input is fine but the work cannot be done, for example without a GPU. ranktape exits with 3.
inline absl::Status CannotRun(const std::string& message) {
  return absl::FailedPreconditionError(message);
}

// Appends the reason for the last failed system call, as in "cannot open x: Permission denied".
inline std::string WithErrno(const std::string& what) { return what + ": " + std::strerror(errno); }

inline std::string MessageOf(const absl::Status& status) { return std::string(status.message()); }

}  // namespace ranktape
