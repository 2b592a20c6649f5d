#include "compiler/huge_pages.hpp"

#include "util/disk.hpp"
#include "util/path.hpp"
#include "util/process.hpp"

namespace kjit::compiler {
namespace {

/// The heap must grow and shrink by many huge pages at a time, or it is never given one.
constexpr const char* kTunables =
    "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x2000000:"
    "glibc.malloc.mmap_threshold=0x2000000:glibc.malloc.trim_threshold=0x8000000";

}  // namespace

Variables with_huge_pages(Variables variables) {
  if (is_switched_on(Environment(variables).get("KJIT_NO_HUGE_PAGES"))) {
    return variables;
  }
  // The user's own tunables come last, so that they win.
  std::string& tunables = variables["GLIBC_TUNABLES"];
  tunables = kTunables + (tunables.empty() ? "" : ":" + tunables);
  const std::string library = path::join(path::parent(own_executable()), "kjit_pages.so");
  // LD_PRELOAD has no way to quote these characters.
  if (library.find_first_of(" :$") == std::string::npos && stamp_of_entry(library)) {
    variables["LD_PRELOAD"] = library;
  }
  return variables;
}

}  // namespace kjit::compiler
