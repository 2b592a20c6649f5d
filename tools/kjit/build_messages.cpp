#include "base/log.hpp"
#include "build.hpp"

namespace kjit {

void show_cached_warnings(const std::vector<Standing>& standings) {
  std::set<std::string> shown;
  for (const auto& standing : standings) {
    for (const auto& [stored, roots] : standing.resolution.used) {
      if (!standing.compiled && !stored->entry.log.empty() &&
          shown.insert(stored->entry.log).second) {
        log::warning("from when {} was built:\n{}", standing.variant->name,
                     roots.reveal(stored->entry.log));
      }
    }
  }
}

void warn_of_empty_code(const std::vector<Standing>& standings) {
  std::set<const Spec*> warned;
  for (const auto& standing : standings) {
    const Variant& variant = *standing.variant;
    const auto& product = standing.resolution.product;
    if (standing.compiled && product && product->entry.contents.kernels.empty() &&
        variant.spec->output == Output::device && !variant.archs[0].is_ptx() &&
        warned.insert(variant.spec).second) {
      log::warning("{} holds no kernel; list the instances of templates in 'kernels'",
                   variant.name);
    }
  }
}

void show_failures(const Status& status) {
  constexpr std::size_t kMostShown = 10;
  const std::size_t failed = status.count(State::failed);
  if (failed > kMostShown) {
    log::error("{} artifacts failed; `kjit status` lists them all", failed);
  }
  std::size_t shown = 0;
  for (const auto& row : status.rows) {
    if (row.state == State::failed && shown++ < kMostShown) {
      log::error("{} ({}) failed: {:.2000}\n  log: {}", row.artifact.name,
                 join(names_of(row.artifact.archs), ","), row.reason, row.log);
    }
  }
}

}  // namespace kjit
