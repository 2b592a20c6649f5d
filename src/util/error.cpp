#include "util/error.hpp"

#include <fmt/format.h>

#include <system_error>

namespace kjit::inline util {

Error::Error(Fault fault, const std::string& what, const std::string& remedy, int code)
    : std::runtime_error(remedy.empty() ? what
                                        : what + (what.ends_with('?') ? " " : "; ") + remedy),
      fault_(fault),
      code_(code) {}

Error os_error(std::string_view verb, std::string_view path, int code) {
  const bool full = code == ENOSPC || code == EDQUOT;
  return {Fault::failed,
          fmt::format("cannot {} {}: {}", verb, path, std::generic_category().message(code)),
          full ? "free some space there, or choose another directory" : "", code};
}

}  // namespace kjit::inline util
