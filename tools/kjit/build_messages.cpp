#include "base/log.hpp"
#include "base/path.hpp"
#include "base/quantity.hpp"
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

Strings closing_notes(const Status& status, const Project& project) {
  Strings notes = skip_notes(status);
  Strings orphans;
  for (const auto& [path, record] : project.ledger.records) {
    if (record.has_file() && project.has_lost_its_spec(record)) {
      orphans.push_back(path);
    }
  }
  if (!orphans.empty()) {
    notes.push_back(fmt::format("kept {} whose spec has left its manifest: {:.300}; see --prune",
                                plural(orphans.size(), "artifact"), join(orphans, ", ")));
  }
  return notes;
}

void suggest_causes(const std::vector<Standing>& standings) {
  Disk disk;
  Strings hints;
  for (const auto& standing : standings) {
    if (!standing.failure) {
      continue;
    }
    const Variant& variant = *standing.variant;
    const Spec& spec = *variant.spec;
    const std::string& reason = standing.failure->reason;
    if (!variant.kernels.empty() &&
        (reason.starts_with("unit.") || reason.starts_with("./unit."))) {
      add_once(hints,
               fmt::format("{}: the error is in the lines that instantiate the 'kernels' of {}",
                           spec.manifest, spec.name));
    }
    const bool lacks_header = contains(reason, "No such file") ||
                              contains(reason, "file not found") ||
                              contains(reason, "open source file");
    // Each directory follows its flag.
    for (std::size_t i = 1; lacks_header && i < variant.include_flags.size(); i += 2) {
      const auto& [name, place, is_literal] = variant.include_flags[i];
      const std::string directory = path::join(path::parent(spec.manifest), name);
      if (!disk.is_directory(directory)) {
        const std::string guess =
            suggest(path::name(directory), disk.list(path::parent(directory)));
        add_once(hints, std::string(
                            place->error(fmt::format("'{}' is no directory", name), guess).what()));
      }
    }
  }
  for (const auto& hint : hints) {
    log::warning("{}", hint);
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
