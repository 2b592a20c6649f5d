#include "plan/project.hpp"

#include <fmt/format.h>

#include "aot/query.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "plan/limits.hpp"

namespace kjit {
namespace {

std::string field(const Key& key, const std::string& tag) {
  const auto found = key.fields.find(tag);
  return found == key.fields.end() ? "" : found->second;
}

/// The words that only one of two fields has.
std::string changed_words(const std::string& before, const std::string& now) {
  const Strings old_words = split_words(before);
  const Strings new_words = split_words(now);
  Strings added;
  Strings dropped;
  std::ranges::copy_if(new_words, std::back_inserter(added),
                       [&](const auto& word) { return !has(old_words, word); });
  std::ranges::copy_if(old_words, std::back_inserter(dropped),
                       [&](const auto& word) { return !has(new_words, word); });
  if (added.empty() && dropped.empty()) {
    return {};
  }
  return added.empty() ? fmt::format(" (no longer {:.80})", join(dropped, " "))
                       : fmt::format(" (now {:.80})", join(added, " "));
}

std::string key_difference(const Key& before, const Action& action) {
  const Key& now = action.goals[0].key;
  Strings tags{"recipe",  "toolchain", "host compiler", "architectures",
               "sources", "flags",     "defines"};
  for (const Key* key : {&now, &before}) {
    for (const auto& item : key->fields) {
      tags.push_back(item.first);
    }
  }
  for (const auto& tag : tags) {
    if (field(before, tag) == field(now, tag)) {
      continue;
    }
    if (tag.starts_with("file ") && !field(now, tag).empty()) {
      return action.roots.resolve(tag.substr(5)) + " changed";
    }
    if (tag == "toolchain" || tag == "host compiler") {
      return tag == "toolchain" ? "the toolchain changed" : "the toolchain's host compiler changed";
    }
    if (tag == "recipe") {
      return "it was built by an older kjit";
    }
    if (tag == "objects") {
      return "the sources changed";
    }
    const bool is_readable =
        is_one_of(tag, {"architectures", "sources", "flags", "defines", "environment"});
    return fmt::format("the {} changed{}", tag == "plain" ? "--plain option" : tag,
                       is_readable ? changed_words(field(before, tag), field(now, tag)) : "");
  }
  return {};
}

bool is_same_but_for_environment(Key one, Key other) {
  one.fields.erase(kGeneratorEnvironment);
  other.fields.erase(kGeneratorEnvironment);
  return one.fields == other.fields;
}

/// The entry that an action's new one replaces.
const Entry* predecessor(const std::vector<Entry>& entries, const Key& key) {
  const Entry* best = nullptr;
  std::size_t most = 0;
  for (const auto& entry : entries) {
    const auto shared = static_cast<std::size_t>(std::ranges::count_if(
        key.fields, [&](const auto& item) { return field(entry.key, item.first) == item.second; }));
    if (field(entry.key, "kind") == field(key, "kind") && shared > most) {
      best = &entry;
      most = shared;
    }
  }
  return best;
}

}  // namespace

Project::Project(Request wanted, std::string out_directory, Ledger past, const CachePlaces& cache,
                 const Environment& variables)
    : request(std::move(wanted)),
      out(std::move(out_directory)),
      environment(variables),
      ledger(std::move(past)),
      store(cache, disk),
      toolchains(request.tools, environment, store, disk),
      planner(out, toolchains, store, environment, disk),
      provenance(environment, disk),
      expander([this](Vendor vendor,
                      Engine engine) { return toolchains.of(vendor, engine).toolchain.version; },
               environment, disk),
      checker_(disk, [this](const Digest& name) {
        const auto found = ledger.lists.find(name);
        return found == ledger.lists.end() ? std::nullopt : std::optional(found->second);
      }) {
  checker_.trusts_passing = true;
  disk.trust(ledger.stamps);
  outputs.trust(ledger.stamps);
  specs = load_manifests(request.manifests, disk);
  for (const auto& spec : specs) {
    std::ranges::move(expander.expand(spec, request.archs, request.mode.split_archs),
                      std::back_inserter(variants));
  }
  check_unique_names(variants);
  const auto is_selected = [](const std::string& pattern, const Variant& variant) {
    return selects(pattern, variant.name, variant.spec->name);
  };
  for (const auto& pattern : request.only) {
    if (std::ranges::none_of(
            variants, [&](const Variant& variant) { return is_selected(pattern, variant); })) {
      Strings names;
      for (const auto& variant : variants) {
        names.push_back(variant.name);
      }
      for (const auto& spec : specs) {
        names.emplace_back(short_name(spec.name));
      }
      throw Error(Fault::usage, fmt::format("--only: no variant or spec matches '{}'", pattern),
                  suggest(pattern, names));
    }
  }
  leave_out([&](const Variant& variant) {
    return !request.only.empty() && std::ranges::none_of(request.only, [&](const auto& pattern) {
      return is_selected(pattern, variant);
    });
  });
  for (const auto& variant : variants) {
    if (variant.skipped.empty()) {
      toolchains.check(variant.archs, variant.engine);
    }
  }
}

void Project::leave_out(const std::function<bool(const Variant&)>& is_left_out) {
  std::erase_if(variants, [&](const Variant& variant) {
    if (!is_left_out(variant)) {
      return false;
    }
    left_out_.insert(describe(variant).path);
    return true;
  });
}

Artifact Project::describe(const Variant& variant) const {
  Artifact artifact{
      variant.name,   variant.spec->name,
      variant.params, variant.vendor,
      variant.archs,  variant.skipped.empty() ? artifact_path(variant, request.mode) : ""};
  if (variant.params != "{}") {
    artifact.chosen = variant.chosen;
    artifact.choices = variant.spec->choices;
  }
  for (const auto& pin : variant.prebuilt) {
    add_once(artifact.downloads, pinned_path(pin));
  }
  return artifact;
}

void Project::refresh() {
  disk.refresh();
  store.refresh();
  checker_.refresh();
  provenance.refresh();
  download_damages_.clear();
}

std::string Project::outdated_by(const Variant& variant, const Ledger::Record& record,
                                 const Mode& mode, std::vector<Digest>* wanted) {
  const std::string reason =
      record.has_file() && record.entries.size() == 1 && is_prebuilt(record.entries[0])
          ? provenance.why_not_built_alike(variant, mode,
                                           toolchains.of(variant.vendor, variant.engine).toolchain,
                                           record.artifact)
          : outdated_inputs(variant, record, mode, wanted);
  if (reason.empty() && describe(variant).downloads != record.artifact.downloads) {
    return "its prebuilt directories changed";
  }
  // A lookup goes by the parameters, even by those that the code does not depend on.
  if (reason.empty() && variant.params != record.artifact.params) {
    if (const Strings phrases = contradictions(variant.params, record.artifact.params);
        !phrases.empty()) {
      return join(phrases, " and ");
    }
  }
  return reason.empty() ? broken_limits(record.artifact.contents.kernels, variant.limits) : reason;
}

std::string Project::outdated_inputs(const Variant& variant, const Ledger::Record& record,
                                     const Mode& mode, std::vector<Digest>* wanted) {
  std::string reason;
  const auto find = [&](Action& action) -> std::shared_ptr<const Stored> {
    const Key& key = action.goals[0].key;
    const Site site{action.roots, action.tree.get()};
    std::string why;
    if (action.kind == Action::Kind::generate && reruns_generators && run_generator &&
        !store.find(key.digest(), site) &&
        std::ranges::any_of(record.entries, [&](const Entry& entry) {
          return is_same_but_for_environment(entry.key, key) &&
                 checker_.difference(entry.inputs, site).empty();
        })) {
      run_generator(*this, action);
    }
    for (const auto& entry : record.entries) {
      if (entry.key.fields != key.fields) {
        continue;
      }
      why = checker_.difference(entry.inputs, site);
      if (why.empty()) {
        return std::make_shared<const Stored>(Stored{"", entry});
      }
    }
    const Entry* before = why.empty() ? predecessor(record.entries, key) : nullptr;
    // What a generator would make now may be known, and may be the same.
    auto made = makes_text(action) ? store.find(key.digest(), site) : nullptr;
    if (reason.empty() && !(made && before != nullptr && made->entry.payload == before->payload)) {
      reason = before != nullptr ? key_difference(before->key, action)
               : why.empty()     ? "the spec changed"
                                 : why;
    }
    return made;
  };
  const Resolution resolution = planner.resolve(variant, mode, find);
  for (const auto& action : wanted == nullptr ? std::vector<Action>{} : resolution.wanted) {
    wanted->push_back(action.goals[0].key.digest());
  }
  if (resolution.product && wanted != nullptr) {
    wanted->push_back(hash_value(variant.limits));
  }
  if (resolution.product && resolution.product->entry.payload == record.content) {
    return variant.archs == record.artifact.archs ? "" : "the architectures changed";
  }
  if (record.entries.empty()) {
    return "what it was built from is not recorded";
  }
  return reason.empty() ? "its generated files are no longer in the cache" : reason;
}

std::string Project::damage(const Ledger::Record& record) {
  if (outputs.digest(out + "/aot/" + record.artifact.path) != record.content) {
    return "the file was changed or damaged";
  }
  for (const auto& library : record.artifact.contents.needs) {
    const auto runtime = ledger.runtimes.find("lib/" + library);
    if (runtime != ledger.runtimes.end() &&
        outputs.digest(out + "/aot/" + runtime->first) != runtime->second.content) {
      return runtime->first + " is missing or damaged";
    }
  }
  for (const auto& directory : record.artifact.downloads) {
    if (const std::string& found = download_damage(directory); !found.empty()) {
      return found;
    }
  }
  return {};
}

const std::string& Project::download_damage(const std::string& directory) {
  const auto [entry, is_new] = download_damages_.try_emplace(directory);
  for (auto file = ledger.runtimes.lower_bound(directory);
       is_new && file != ledger.runtimes.end() && file->first.starts_with(directory); ++file) {
    if (outputs.digest(out + "/aot/" + file->first) != file->second.content) {
      entry->second = file->first + " is missing or damaged";
    }
  }
  return entry->second;
}

Row Project::judge(const Variant& variant) {
  Row row{describe(variant), State::skipped, "", variant.skipped};
  if (!variant.skipped.empty()) {
    return row;
  }
  const auto found = ledger.records.find(row.artifact.path);
  row.state = State::missing;
  row.reason = "never built";
  if (found == ledger.records.end()) {
    return row;
  }
  const Ledger::Record& record = found->second;
  if (!record.has_file()) {
    std::vector<Digest> wanted;
    outdated_by(variant, record, request.mode, &wanted);
    const bool still_fails = !record.failure.empty() && has(wanted, record.failed_key);
    if (still_fails) {
      return {row.artifact, State::failed, "", record.failure, path::join(out, record.log)};
    }
    row.reason = record.failure.empty() ? kjit::describe(record.why_lacking())
                                        : "it has changed since it failed";
    return row;
  }
  if (!outputs.is_file(out + "/aot/" + row.artifact.path)) {
    row.reason = "the file was removed";
    return row;
  }
  row.reason = outdated_by(variant, record, request.mode);
  if (row.reason.empty()) {
    row.reason = damage(record);
  }
  row.artifact.contents = record.artifact.contents;
  row.state = row.reason.empty() ? State::ready : State::stale;
  if (row.state == State::ready) {
    row.origin = "cache";
    row.reason = "up to date";
  }
  return row;
}

bool Project::has_lost_its_spec(const Ledger::Record& record) const {
  bool is_given = false;
  for (const auto& spec : specs) {
    if (spec.manifest == record.manifest) {
      if (spec.name == record.artifact.spec) {
        return false;
      }
      is_given = true;
    }
  }
  return is_given;
}

Review Project::review(Ledger::Record& record) {
  Artifact& artifact = record.artifact;
  if (!record.has_file() && has_lost_its_spec(record)) {
    return Review::obsolete;
  }
  if (std::ranges::none_of(request.archs,
                           [&](const Arch& arch) { return arch.vendor() == artifact.vendor; })) {
    return Review::kept;
  }
  Review result = Review::kept;
  for (const auto& spec : specs) {
    // A spec of the same name in another manifest is another spec, unless the project has moved.
    if (spec.name != artifact.spec ||
        (spec.manifest != record.manifest && disk.is_file(record.manifest))) {
      continue;
    }
    result = result == Review::kept ? Review::obsolete : result;
    try {
      const auto [known, is_new] = others_.try_emplace(fmt::format(
          "{} {}", &spec - specs.data(), wire::encode(std::pair(artifact.archs, record.mode))));
      for (auto& variant : is_new ? expander.expand(spec, artifact.archs, record.mode.split_archs)
                                  : std::vector<Variant>{}) {
        if (variant.skipped.empty()) {
          known->second.emplace(artifact_path(variant, record.mode), std::move(variant));
        }
      }
      const auto variant = known->second.find(artifact.path);
      if (variant == known->second.end()) {
        continue;
      }
      if (!record.has_file() ||
          (outdated_by(variant->second, record, record.mode).empty() && damage(record).empty())) {
        const Artifact now = describe(variant->second);
        artifact.params = now.params;
        artifact.chosen = now.chosen;
        artifact.choices = now.choices;
        return Review::kept;
      }
    } catch (const Error& error) {
      if (error.fault() == Fault::interrupted) {
        return Review::kept;
      }
      log::debug("{} cannot be planned any more: {}", artifact.path, error.what());
    }
    result = Review::outdated;
  }
  return result;
}

}  // namespace kjit
