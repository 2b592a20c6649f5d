#include "build/subjects.hpp"

#include <fmt/format.h>

#include "aot/query.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "binary/images.hpp"

namespace kjit {
namespace {

/// The directory that holds the index, of an AOT or output directory; empty without one.
std::string aot_root(const std::string& directory, Disk& disk) {
  for (const auto& root : {directory, path::join(directory, "aot")}) {
    if (disk.is_file(path::join(root, "index.json"))) {
      return root;
    }
  }
  return {};
}

}  // namespace

Subjects::Subjects(Strings directories, Archs archs, ToolChoices tools, CachePlaces cache,
                   Environment& environment)
    : directories_(std::move(directories)),
      archs_(std::move(archs)),
      tools_(std::move(tools)),
      cache_(std::move(cache)),
      environment_(environment) {}

bool Subjects::wants(const std::string& arch) const {
  return archs_.empty() || matches_arch(names_of(archs_), {arch}) ||
         std::ranges::any_of(archs_, [&](const Arch& one) { return one.processor() == arch; });
}

const std::vector<Subject>& Subjects::listing(const std::string& directory) {
  const std::string root = aot_root(path::absolute(directory), disk_);
  if (const auto known = listings_.find(root); known != listings_.end() || root.empty()) {
    return listings_[root];
  }
  const std::string index = path::join(root, "index.json");
  const std::string out = path::parent(root);
  const bool has_ledger = path::name(root) == "aot" && disk_.is_file(ledger_path(out));
  const auto& records = (ledgers_[out] = has_ledger ? load_ledger(out) : Ledger{}).records;
  std::vector<Subject> subjects;
  for (auto& artifact : parse_index(read_file(index), index).artifacts) {
    const auto record = records.find(artifact.path);
    const bool is_known = record != records.end() && !record->second.manifest.empty();
    const std::string file = path::join(root, artifact.path);
    subjects.push_back({std::move(artifact), file, is_known ? out : ""});
  }
  for (const auto& entry : records) {
    if (!entry.second.has_file()) {
      subjects.push_back({entry.second.artifact, "", out});
    }
  }
  return listings_[root] = std::move(subjects);
}

Subject Subjects::of_file(const std::string& file) {
  // ROOT/VENDOR/NAME/FILE
  const std::string absolute = path::absolute(file);
  try {
    const std::string root = path::parent(path::parent(path::parent(absolute)));
    for (const auto& subject : listing(root)) {
      if (subject.file == absolute && subject.artifact.contents.sha256 == sha256(read_file(file))) {
        return subject;
      }
    }
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
  const std::string name = path::name(file);
  return {{name.substr(0, name.find('.', 1))}, absolute};
}

std::vector<Subject> Subjects::of_name(const std::string& name) {
  for (const auto& directory : directories_) {
    std::vector<Subject> found;
    const auto& all = listing(directory);
    // A variant's own name wins over the stem of a spec's.
    const bool is_exact =
        std::ranges::any_of(all, [&](const Subject& one) { return one.artifact.name == name; });
    std::ranges::copy_if(all, std::back_inserter(found), [&](const Subject& subject) {
      const Artifact& artifact = subject.artifact;
      return matches(name, artifact.name) ||
             (!is_exact && (matches(name, artifact.spec) || names_spec(name, artifact.spec)));
    });
    if (!found.empty()) {
      return found;
    }
  }
  return {};
}

std::vector<Subject> Subjects::select(const Strings& targets) {
  std::vector<Subject> selected;
  std::set<std::string> seen;
  for (const auto& target : targets.empty() ? directories_ : targets) {
    std::vector<Subject> found;
    if (!targets.empty() && !contains(target, "/")) {
      found = of_name(target);
    }
    const std::string place = path::absolute(target);
    if (found.empty() && disk_.is_file(place)) {
      found = {of_file(target)};
    } else if (found.empty() && (targets.empty() || disk_.is_directory(place))) {
      if (aot_root(place, disk_).empty()) {
        throw Error(Fault::usage,
                    fmt::format("there is no build in {}: it has no index.json", target),
                    "run `kjit build`, name a file, or pass --out or --aot");
      }
      std::ranges::copy_if(listing(target), std::back_inserter(found),
                           [](const Subject& subject) { return !subject.file.empty(); });
    } else if (found.empty()) {
      Strings names;
      for (const auto& directory : directories_) {
        for (const auto& subject : listing(directory)) {
          names.push_back(subject.artifact.name);
        }
      }
      throw Error(
          Fault::failed,
          fmt::format("'{}' is no file, and no variant or spec in {}", target,
                      join(directories_, " or ")),
          names.empty() ? "run `kjit build`, or pass --out or --aot" : suggest(target, names));
    }
    Archs held;
    std::erase_if(found, [&](const Subject& subject) {
      const Archs& archs = subject.artifact.archs;
      append(held, archs);
      return !archs.empty() &&
             std::ranges::none_of(archs, [&](const Arch& arch) { return wants(arch.name); });
    });
    if (found.empty() && !held.empty()) {
      throw Error(Fault::failed,
                  fmt::format("{} was built for {}, and not for {}", target,
                              join(names_of(in_order(held)), ", "), join(names_of(archs_), ", ")));
    }
    std::ranges::copy_if(found, std::back_inserter(selected), [&](const Subject& subject) {
      return seen.insert(subject.file + subject.artifact.path).second;
    });
  }
  return selected;
}

std::pair<Project&, const Variant&> Subjects::origin(const Subject& subject) {
  const Ledger& ledger = ledgers_.at(subject.out);
  const Ledger::Record& record = ledger.records.at(subject.artifact.path);
  Request request{{record.manifest}, subject.artifact.archs, {}, record.mode, ledger.request.tools};
  for (const auto member : {&ToolChoices::nvcc, &ToolChoices::hipcc, &ToolChoices::python}) {
    if (!(tools_.*member).empty()) {
      request.tools.*member = tools_.*member;
    }
  }
  auto& project = projects_[hash_value(std::pair(request, subject.out))];
  if (!project) {
    environment_.fall_back_on(ledger.variables);
    project = std::make_unique<Project>(request, subject.out, ledger, cache_, environment_);
  }
  for (const auto& variant : project->variants) {
    if (project->describe(variant).path == subject.artifact.path) {
      return {*project, variant};
    }
  }
  throw Error(Fault::failed,
              fmt::format("{} no longer describes {}", record.manifest, subject.artifact.name),
              "run `kjit build` again");
}

bool Subjects::is_current(const Subject& subject) {
  if (subject.out.empty()) {
    return false;
  }
  try {
    const auto [project, variant] = origin(subject);
    return project.judge(variant).state == State::ready;
  } catch (const Error& error) {
    if (error.fault() == Fault::interrupted) {
      throw;
    }
    log::debug("{}", error.what());
    return false;
  }
}

std::string Subjects::bytes_of(const Subject& subject) {
  if (!subject.file.empty()) {
    std::string bytes = read_file(subject.file);
    const std::string& expected = subject.artifact.contents.sha256;
    if (!expected.empty() && sha256(bytes) != expected) {
      throw Error(Fault::failed, subject.file + " is damaged: its checksum is not the index's",
                  "build or fetch it again");
    }
    return bytes;
  }
  const auto [project, variant] = origin(subject);
  Store& store = project.store;
  const auto product = project.planner
                           .resolve(variant, project.request.mode,
                                    [&](Action& action) {
                                      return store.find(action.goals[0].key.digest(),
                                                        {action.roots, action.tree.get()});
                                    })
                           .product;
  if (auto bytes = product ? read_payload(*product) : std::nullopt) {
    return std::move(*bytes);
  }
  const std::string& failure = project.ledger.records.at(subject.artifact.path).failure;
  throw Error(Fault::failed, fmt::format("{} has not been built{}{}", subject.artifact.path,
                                         failure.empty() ? "" : ": ", failure));
}

std::vector<Figures> Subjects::figures_of(const Subject& subject, std::string_view bytes) const {
  const Artifact& artifact = subject.artifact;
  if (artifact.path.ends_with(".ptx")) {
    return {};
  }
  std::vector<Figures> all;
  try {
    all = figures_in(bytes, [&](const std::string& arch) { return wants(arch); });
  } catch (const Error& error) {
    throw Error(Fault::failed, fmt::format("cannot read {}: {}", subject.file, error.what()),
                "name a cubin, hsaco, fatbin, offload bundle, object or library");
  }
  std::map<std::pair<std::string_view, std::string_view>, const Kernel*> listed;
  for (const auto& kernel : artifact.contents.kernels) {
    listed.try_emplace({kernel.arch, kernel.symbol}, &kernel);
  }
  for (auto& figures : all) {
    if (const auto found = listed.find({figures.kernel.arch, figures.kernel.symbol});
        found != listed.end()) {
      figures.kernel = *found->second;
    }
  }
  return all;
}

}  // namespace kjit
