#include "build/output_state.hpp"

#include <fmt/format.h>

#include "aot/query.hpp"
#include "plan/limits.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/signals.hpp"

namespace kjit::build {
namespace {

std::string field(const Key& key, const std::string& tag) {
  const auto found = key.fields.find(tag);
  return found == key.fields.end() ? "" : found->second;
}

/// The words that only one of two fields has.
std::string changed_words(const std::string& before, const std::string& now) {
  const Strings old_words = split_words(before);
  const Strings new_words = split_words(now);
  Strings added = new_words;
  Strings dropped = old_words;
  std::erase_if(added, [&](const auto& word) { return has(old_words, word); });
  std::erase_if(dropped, [&](const auto& word) { return has(new_words, word); });
  if (added.empty() && dropped.empty()) {
    return {};
  }
  return added.empty() ? fmt::format(" (no longer {:.80})", join(dropped, " "))
                       : fmt::format(" (now {:.80})", join(added, " "));
}

Staleness key_difference(const Key& before, const Step& step) {
  const Key& now = step.goals[0].key;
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
      return {step.paths.resolve(tag.substr(5)) + " changed"};
    }
    if (tag == "toolchain" || tag == "host compiler") {
      const std::string what = tag == "toolchain" ? "toolchain" : "toolchain's host compiler";
      return {"the " + what + " changed", true};
    }
    if (tag == "recipe") {
      return {"it was built by an older kjit", true};
    }
    if (tag == "objects") {
      return {"the sources changed"};
    }
    const bool is_readable =
        is_one_of(tag, {"architectures", "sources", "flags", "defines", "environment"});
    return {fmt::format("the {} changed{}", tag == "plain" ? "--plain option" : tag,
                        is_readable ? changed_words(field(before, tag), field(now, tag)) : ""),
            tag == "places of the sources"};
  }
  return {};
}

bool is_same_but_for_environment(Key one, Key other) {
  one.fields.erase(exec::kGeneratorEnvironment);
  other.fields.erase(exec::kGeneratorEnvironment);
  return one.fields == other.fields;
}

/// The entry that a step's new one replaces.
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

void try_generator(exec::View& view, const Step& step) {
  log::debug("{}: running it again, since the environment is another", step.goals[0].label);
  try {
    view.run(step, true);
  } catch (const Error& error) {
    stop_if_interrupted();
    log::debug("{}", error.what());
  }
}

}  // namespace

std::string to_string(State state) {
  constexpr std::array kNames{"ready", "stale", "missing", "failed", "skipped"};
  return kNames[static_cast<std::size_t>(state)];
}

OutputState::OutputState(plan::Planner& planner, BuildLog last)
    : out(planner.out),
      build_log(std::move(last)),
      provenance(planner.environment, planner.disk),
      planner_(planner),
      checker_(planner.disk, [this](const Digest& name) {
        const auto found = build_log.lists.find(name);
        return found == build_log.lists.end() ? std::nullopt : std::optional(found->second);
      }) {
  checker_.trusts_transient = true;
  planner.disk.trust(build_log.stamps);
  files.trust(build_log.stamps);
}

void OutputState::reload() {
  if (stamp_of_entry(build_log_path(out)) != build_log.read_at || !build_log.read_at) {
    build_log = load_build_log(out);
  }
  files = Disk();
  files.trust(build_log.stamps);
  download_damages_.clear();
}

Staleness OutputState::staleness(const Variant& variant, const BuildLog::Record& record,
                                 const plan::Mode& mode, bool runs_generators,
                                 std::vector<Digest>* wanted) {
  const Toolchain& toolchain = planner_.toolchain_of(variant);
  Staleness found =
      record.has_file() && record.entries.size() == 1 && plan::is_prebuilt(record.entries[0])
          ? Staleness{provenance.why_not_built_alike(variant, mode, toolchain, record.artifact)}
          : changed_inputs(variant, record, mode, runs_generators, wanted);
  if (!found.reason.empty()) {
    return found;
  }
  if (describe(variant, mode).downloads != record.artifact.downloads) {
    return {"its prebuilt directories changed"};
  }
  // A lookup goes by the parameters, even by those that the code does not depend on.
  const std::string& built = record.artifact.params;
  const auto phrases =
      variant.params == built ? Strings{} : aot::contradictions(variant.params, built);
  return {phrases.empty() ? plan::broken_limits(record.artifact.contents.kernels, variant.limits)
                          : join(phrases, " and ")};
}

Staleness OutputState::changed_inputs(const Variant& variant, const BuildLog::Record& record,
                                      const plan::Mode& mode, bool runs_generators,
                                      std::vector<Digest>* wanted) {
  Staleness found;
  const auto find = [&](Step& step) -> std::shared_ptr<const cache::Stored> {
    const Key& key = step.goals[0].key;
    const cache::Site site{step.paths, step.tree.get()};
    std::string why;
    if (step.kind == Step::Kind::generate && runs_generators && !planner_.find(step) &&
        std::ranges::any_of(record.entries, [&](const Entry& entry) {
          return is_same_but_for_environment(entry.key, key) &&
                 checker_.difference(entry.inputs, site).empty();
        })) {
      try_generator(planner_, step);
    }
    for (const auto& entry : record.entries) {
      if (entry.key.fields != key.fields) {
        continue;
      }
      why = checker_.difference(entry.inputs, site);
      if (why.empty()) {
        return std::make_shared<const cache::Stored>(cache::Stored{"", entry});
      }
    }
    const Entry* before = why.empty() ? predecessor(record.entries, key) : nullptr;
    // What a generator would make now may be known, and may be the same.
    auto made = exec::makes_text(step) ? planner_.find(step) : nullptr;
    if (found.reason.empty() &&
        !(made && before != nullptr && made->entry.payload == before->payload)) {
      found = before != nullptr ? key_difference(before->key, step)
                                : Staleness{why.empty() ? "the spec changed" : why};
    }
    return made;
  };
  const plan::Resolution resolution = planner_.resolve(variant, mode, find);
  for (const auto& step : wanted == nullptr ? std::vector<Step>{} : resolution.wanted) {
    wanted->push_back(step.goals[0].key.digest());
  }
  if (resolution.product && wanted != nullptr) {
    wanted->push_back(hash_value(variant.limits));
  }
  if (resolution.product && resolution.product->entry.payload == record.content) {
    return {variant.archs == record.artifact.archs ? "" : "the architectures changed"};
  }
  if (record.entries.empty()) {
    return {"what it was built from is not recorded"};
  }
  return found.reason.empty() ? Staleness{"its generated files are no longer in the cache"} : found;
}

std::string OutputState::damage(const BuildLog::Record& record) {
  if (digest(record.artifact.path) != record.content) {
    return "the file was changed or damaged";
  }
  for (const auto& library : record.artifact.contents.needs) {
    const auto runtime = build_log.runtimes.find("lib/" + library);
    if (runtime != build_log.runtimes.end() && digest(runtime->first) != runtime->second.content) {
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

const std::string& OutputState::download_damage(const std::string& directory) {
  const auto [entry, is_new] = download_damages_.try_emplace(directory);
  for (auto file = build_log.runtimes.lower_bound(directory);
       is_new && file != build_log.runtimes.end() && file->first.starts_with(directory); ++file) {
    if (digest(file->first) != file->second.content) {
      entry->second = file->first + " is missing or damaged";
    }
  }
  return entry->second;
}

Row OutputState::judge(const Variant& variant, bool runs_generators) {
  const plan::Mode& mode = planner_.request.mode;
  Row row{describe(variant, mode), State::skipped, "", variant.skipped};
  if (!variant.skipped.empty()) {
    return row;
  }
  const auto found = build_log.records.find(row.artifact.path);
  row.state = State::missing;
  row.reason = "never built";
  if (found == build_log.records.end()) {
    return row;
  }
  const BuildLog::Record& record = found->second;
  if (!record.has_file()) {
    std::vector<Digest> wanted;
    staleness(variant, record, mode, runs_generators, &wanted);
    if (!record.failure.empty() && has(wanted, record.failed_key)) {
      return {row.artifact, State::failed, "", record.failure, path::join(out, record.log)};
    }
    row.reason =
        record.failure.empty() ? describe(record.why_lacking()) : "it has changed since it failed";
    return row;
  }
  if (!files.is_file(out + "/aot/" + row.artifact.path)) {
    row.reason = "the file was removed";
    return row;
  }
  const std::string change = staleness(variant, record, mode, runs_generators).reason;
  row.reason = change.empty() ? damage(record) : change;
  row.artifact.contents = record.artifact.contents;
  row.state = State::stale;
  return row.reason.empty() ? Row{row.artifact, State::ready, "cache", "up to date"} : row;
}

std::string OutputState::explain_miss(const Variant& variant) {
  // The build is about to run the generators.
  const Row row = judge(variant, false);
  const auto record = build_log.records.find(row.artifact.path);
  return row.state == State::stale           ? row.reason
         : record == build_log.records.end() ? "first build"
         : record->second.has_file()         ? "not in the cache"
                                             : "the last build did not make it";
}

Review OutputState::review(BuildLog::Record& record, plan::Selection& selection) {
  Artifact& artifact = record.artifact;
  if (!record.has_file() && selection.has_lost(record.manifest, artifact.spec)) {
    return Review::obsolete;
  }
  if (std::ranges::none_of(planner_.request.archs,
                           [&](const Arch& arch) { return arch.vendor() == artifact.vendor; })) {
    return Review::kept;
  }
  Review result = Review::kept;
  for (const auto& spec : selection.specs) {
    // A spec of the same name in another manifest is another spec, unless the project has moved.
    if (spec.name != artifact.spec ||
        (spec.manifest != record.manifest && planner_.disk.is_file(record.manifest))) {
      continue;
    }
    result = result == Review::kept ? Review::obsolete : result;
    try {
      const auto [known, is_new] =
          others_.try_emplace(fmt::format("{} {}", &spec - selection.specs.data(),
                                          wire::encode(std::pair(artifact.archs, record.mode))));
      for (auto& variant :
           is_new ? selection.expander.expand(spec, artifact.archs, record.mode.split_archs)
                  : std::vector<Variant>{}) {
        if (variant.skipped.empty()) {
          known->second.emplace(plan::artifact_path(variant, record.mode), std::move(variant));
        }
      }
      const auto variant = known->second.find(artifact.path);
      if (variant == known->second.end()) {
        continue;
      }
      if (!record.has_file() || (staleness(variant->second, record, record.mode).reason.empty() &&
                                 damage(record).empty())) {
        const Artifact now = describe(variant->second, record.mode);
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

}  // namespace kjit::build
