#include "plan/faults.hpp"

#include <fmt/format.h>

#include <array>
#include <list>

#include "base/log.hpp"
#include "base/path.hpp"
#include "base/signals.hpp"
#include "plan/limits.hpp"

namespace kjit {
namespace {

constexpr const char* kNoSuchFile = "the spec no longer gives such a file";
/// How the reasons start that lie in the machine, and not in the sources.
constexpr std::array kCircumstances{"the toolchain", "the places of the sources",
                                    "it was built by an older kjit"};

/// Compares the files of a ledger with their manifests, in a project that selects nothing.
class Freshness {
 public:
  explicit Freshness(Project& project)
      : project_(project),
        expander_([this](Vendor /*vendor*/, Engine /*engine*/) { return version_; },
                  project.environment, project.disk) {}

  /// Empty also where that cannot be known.
  std::string why_stale(const Ledger::Record& record) {
    const Artifact& artifact = record.artifact;
    version_ = artifact.toolkit_version;
    const Spec* spec = spec_of(record);
    if (spec == nullptr) {
      return {};
    }
    auto picked = pick_artifact(*spec, artifact, expander_);
    if (!picked) {
      return kNoSuchFile;
    }
    const Pick& pick = picks_.emplace_back(std::move(*picked));
    const auto verdict = compare_prebuilt(pick, artifact, expander_, project_.provenance);
    // With only some of its sources, this is no machine that merely ships.
    const auto is_present = [&](const CompileCommand& command) {
      return !path::is_under(command.file, project_.out) && project_.disk.is_file(command.file);
    };
    const auto is_gone = [&](const CompileCommand& command) {
      return !project_.disk.is_file(command.file);
    };
    if (const auto gone = std::ranges::find_if(record.commands, is_gone);
        verdict.difference.empty() && !verdict.doubt.empty() && gone != record.commands.end() &&
        std::ranges::any_of(record.commands, is_present)) {
      return gone->file + " is gone";
    }
    if (!verdict.difference.empty() || !verdict.doubt.empty()) {
      doubt(*spec, verdict.difference.empty() ? verdict.doubt : "");
      return verdict.difference;
    }
    const Variant& variant =
        variants_.emplace_back(std::move(expander_.expand(pick.spec, artifact.archs, false)[0]));
    const std::string reason = broken_limits(artifact.contents.kernels, variant.limits);
    return reason.empty() ? by_keys(variant, record) : reason;
  }

 private:
  void doubt(const Spec& spec, const std::string& why) {
    if (!why.empty() && doubted_.insert(spec.manifest).second) {
      log::warning("{} could not be checked against the sources: {}", spec.name, why);
    }
  }

  const Spec* spec_of(const Ledger::Record& record) {
    const std::string& manifest = record.manifest;
    const auto [known, is_new] = specs_.try_emplace(manifest);
    // A spec that was given as text lives in a record of variants.
    const Strings files = path::name(manifest) == kRequestManifest
                              ? project_.ledger.request.manifests
                              : Strings{manifest};
    try {
      if (is_new && std::ranges::all_of(files, [&](const auto& file) {
            return !file.empty() && project_.disk.is_file(file);
          })) {
        for (auto& spec : load_manifests(files, project_.disk)) {
          known->second.emplace(spec.name, spec);
        }
      }
    } catch (const Error& error) {
      stop_if_interrupted();
      log::warning("what {} built could not be checked: {}", manifest, error.what());
    }
    const Spec* found = nullptr;
    const auto [first, last] = known->second.equal_range(record.artifact.spec);
    for (auto at = first; at != last; ++at) {
      // Specs may share a name where they support different targets.
      const Spec& spec = at->second;
      if (has(spec.vendors, record.artifact.vendor) &&
          (found == nullptr || gives(spec, record.artifact))) {
        found = &spec;
      }
    }
    return found;
  }

  bool gives(const Spec& spec, const Artifact& artifact) {
    const auto pick = pick_artifact(spec, artifact, expander_);
    return pick &&
           compare_prebuilt(*pick, artifact, expander_, project_.provenance).difference.empty();
  }

  /// The keys see more, such as where a library is looked for, but they hold only with the
  /// toolchain and the variables of the build. A machine that only ships need have neither.
  std::string by_keys(const Variant& variant, const Ledger::Record& record) {
    if (record.entries.empty() || lacking_.contains({variant.vendor, variant.engine})) {
      return {};
    }
    try {
      const Toolchain& toolchain = project_.toolchains.of(variant.vendor, variant.engine).toolchain;
      const std::string reason =
          project_.provenance.why_not_built_alike(variant, record.mode, toolchain, record.artifact)
                  .empty()
              ? project_.outdated_by(variant, record, record.mode)
              : "";
      const auto is_cause = [&](const char* words) { return reason.starts_with(words); };
      return std::ranges::any_of(kCircumstances, is_cause) ? "" : reason;
    } catch (const Error& error) {
      stop_if_interrupted();
      if (error.fault() == Fault::toolchain) {
        lacking_.emplace(variant.vendor, variant.engine);
      }
      log::debug("{}", error.what());
      return {};
    }
  }

  Project& project_;
  std::string version_;
  Expander expander_;
  std::map<std::string, std::multimap<std::string, Spec>> specs_;
  /// The planner keeps pointers into them.
  std::list<Pick> picks_;
  std::list<Variant> variants_;
  std::set<std::string> doubted_;
  std::set<std::pair<Vendor, Engine>> lacking_;
};

}  // namespace

Provenance::Verdict compare_prebuilt(const Pick& pick, const Artifact& artifact, Expander& expander,
                                     Provenance& provenance) {
  const std::string params =
      expander.outline(pick.spec, pick.spec.points->front(), artifact.archs).params;
  if (const Strings phrases = contradictions(params, artifact.params); !phrases.empty()) {
    return {join(phrases, " and ")};
  }
  Provenance::Verdict verdict;
  try {
    const auto variants = expander.expand(pick.spec, artifact.archs, false);
    verdict =
        variants.size() != 1 || !variants[0].skipped.empty() || variants[0].archs != artifact.archs
            ? Provenance::Verdict{kNoSuchFile}
            : provenance.compare(variants[0], artifact.sources);
  } catch (const Error& error) {
    if (error.fault() != Fault::usage) {
      throw;
    }
    // A machine that only runs kernels may have the manifest and none of the sources.
    verdict.doubt = error.what();
  }
  // Only the sources can show that a parameter which one side lacks changes nothing.
  if (!verdict.doubt.empty() && verdict.difference.empty() &&
      !(differences(params, artifact.params).empty() &&
        differences(artifact.params, params).empty())) {
    return {"the spec has other parameters"};
  }
  return verdict;
}

Row row_of(const Lack& lack) {
  return {{lack.name, lack.spec, "{}", lack.archs[0].vendor(), lack.archs, lack.path},
          lack.why == Lack::Why::failed ? State::failed : State::missing,
          "",
          describe(lack.why)};
}

std::vector<Row> faults_of(const std::string& out, Ledger ledger,
                           const std::function<bool(const Artifact&)>& is_wanted,
                           const CachePlaces& cache, Environment environment) {
  environment.fall_back_on(ledger.variables);
  Request request;
  request.tools = ledger.request.tools;
  Project project(std::move(request), out, std::move(ledger), cache, environment);
  Freshness freshness(project);
  std::vector<Row> rows;
  for (const auto& [path, record] : project.ledger.records) {
    stop_if_interrupted();
    if (!is_wanted(record.artifact)) {
      continue;
    }
    if (!record.failure.empty()) {
      rows.push_back({record.artifact, State::failed, "", record.failure,
                      record.log.empty() ? "" : path::join(out, record.log)});
    } else if (!record.has_file()) {
      rows.push_back({record.artifact, State::missing, "", describe(record.why_lacking())});
    } else if (!project.outputs.is_file(out + "/aot/" + path)) {
      rows.push_back({record.artifact, State::missing, "", "the file was removed"});
    } else if (const std::string damage = project.damage(record); !damage.empty()) {
      rows.push_back({record.artifact, State::stale, "", damage});
    } else if (const std::string reason = freshness.why_stale(record); !reason.empty()) {
      rows.push_back({record.artifact, State::stale, "", reason});
    }
  }
  return rows;
}

}  // namespace kjit
