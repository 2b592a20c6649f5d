#pragma once

#include <cerrno>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace kjit::inline util {

/// Whose fault an error is. The values are the exit statuses.
enum class Fault : std::uint8_t { failed = 1, usage = 2, toolchain = 3, interrupted = 130 };

/// The one error type: what failed with its cause, and what to do about it.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& what, const std::string& remedy = {}, int code = 0);

  [[nodiscard]] Fault fault() const { return fault_; }
  /// The errno behind the error, or 0.
  [[nodiscard]] int code() const { return code_; }

 private:
  Fault fault_;
  int code_;
};

/// "cannot VERB PATH: REASON", from a failed system call.
Error os_error(std::string_view verb, std::string_view path, int code = errno);

}  // namespace kjit::inline util
