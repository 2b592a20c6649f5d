#include "common.hpp"

#include <cstdio>

#include "base/error.hpp"
#include "base/log.hpp"

namespace kjit {

Request request_from(const Selection& selection) {
  return {selection.manifests,
          {},
          selection.only,
          {selection.debug, selection.lineinfo, selection.plain, selection.no_unity,
           selection.split_archs},
          {selection.nvcc, selection.hipcc, selection.python}};
}

void print_result(std::string_view text) {
  log::pin("");
  const bool written =
      std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (!written && errno != EPIPE) {
    throw os_error("write", "the standard output");
  }
}

}  // namespace kjit
