#include "build/output.hpp"

#include "build/rebuild_log.hpp"
#include "util/log.hpp"
#include "util/machine.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"
#include "util/secrets.hpp"

namespace kjit::build {
namespace {

std::string log_name(const std::string& artifact) {
  return "logs/" + plan::side_name(artifact) + ".log";
}

/// Adds the digests of an entry's inputs, without those that differ between machines which make the
/// same bytes.
void add_portable_inputs(const Entry& entry, std::vector<Digest>& inputs) {
  if (!entry.key.fields.contains(exec::kGeneratorEnvironment)) {
    inputs.push_back(entry.key.digest());
    for (const auto& dep : entry.inputs.own) {
      if (dep.is == Dependency::Is::content && dep.path.starts_with("src")) {
        inputs.push_back(dep.digest);
      }
    }
  }
  inputs.push_back(entry.payload);
}

}  // namespace

OutputDirectory::OutputDirectory(plan::Planner& planner, plan::Selection& selection,
                                 OutputState& state)
    : planner_(planner),
      selection_(selection),
      state_(state),
      build_log_(state.build_log),
      ownership_(state.out) {
  state.reload();
  collect_abandoned(planner.out, kTemporaryFile);
  collect_abandoned(planner.out + "/aot", kTemporaryFile);
}

bool OutputDirectory::holds(const std::string& name, std::string_view bytes) {
  const std::string path = path::join(state_.out, name);
  return state_.files.stamp(path).size == bytes.size() && state_.files.digest(path) == hash(bytes);
}

void OutputDirectory::replace(const std::string& name, std::string_view bytes, bool executable) {
  const std::string path = path::join(state_.out, name);
  // aot/ may be a mount of its own, and a rename cannot cross one.
  replace_file(path, bytes, name.starts_with("aot/") ? state_.out + "/aot" : state_.out,
               executable);
  state_.files.wrote(path, hash(bytes));
}

void OutputDirectory::write(const std::string& name, std::string_view bytes, bool executable) {
  if (!holds(name, bytes)) {
    ownership_.claim(name);
    replace(name, bytes, executable);
  }
}

bool OutputDirectory::offer(const std::string& name, std::string_view bytes) {
  if (holds(name, bytes)) {
    return true;
  }
  if (is_foreign(state_.out, name)) {
    return false;
  }
  replace(name, bytes, false);
  return true;
}

void OutputDirectory::remove(const std::string& name) {
  ownership_.remove(name);
  state_.files.wrote(path::join(state_.out, name), std::nullopt);
}

void OutputDirectory::check_names(const std::vector<VariantState>& states) {
  ownership_.check("aot/index.json");
  ownership_.check("aot/checksums.txt");
  for (const auto& state : states) {
    const std::string path = planner_.path_of(*state.variant);
    if (const auto& product = state.resolution.product) {
      if (state_.digest(path) != product->entry.payload) {
        ownership_.check("aot/" + path);
      }
      note_own_libraries(state);
    }
    if (const auto& tree = state.resolution.tree) {
      for (const auto& [file, text] : tree->files) {
        if (const auto name = path::join(plan::generated_directory(path), file);
            !holds(name, text)) {
          ownership_.check(name);
        }
      }
    }
    if (state.failure) {
      ownership_.check(log_name(path));
    }
  }
}

Strings OutputDirectory::install(const std::vector<VariantState>& states) {
  check_names(states);
  Strings damaged;
  for (const auto& state : states) {
    const auto& product = state.resolution.product;
    if (!product) {
      continue;
    }
    const std::string path = planner_.path_of(*state.variant);
    if (state_.digest(path) != product->entry.payload) {
      const auto payload = cache::read_payload(*product);
      if (!payload) {
        add_once(damaged, product->path);
        continue;
      }
      write("aot/" + path, *payload, plan::makes_library(*state.variant));
    }
    installed_.insert(path);
  }
  return damaged;
}

void OutputDirectory::replace_record(const std::string& path,
                                     std::optional<BuildLog::Record> record) {
  if (const auto old = build_log_.records.extract(path)) {
    if (old.mapped().has_file() && !(record && record->has_file())) {
      remove("aot/" + path);
    }
    for (const auto& file : old.mapped().side_files) {
      if (!record || !std::ranges::binary_search(record->side_files, file)) {
        remove(file);
      }
    }
  }
  if (record) {
    build_log_.records[path] = std::move(*record);
  }
}

void OutputDirectory::add_side_files(const VariantState& state, BuildLog::Record& record) {
  const auto add = [&](std::string name, std::string_view text) {
    write(name, text);
    record.side_files.push_back(std::move(name));
  };
  if (state.resolution.tree) {
    for (const auto& [name, text] : state.resolution.tree->files) {
      add(path::join(plan::generated_directory(record.artifact.path), name), text);
    }
  }
  if (state.failure) {
    record.failure = state.failure->reason;
    record.failed_key = state.failure->key;
    record.log = log_name(record.artifact.path);
    add(record.log, state.failure->log);
  }
  std::ranges::sort(record.side_files);
}

Row OutputDirectory::record_variant(const VariantState& state) {
  const Variant& variant = *state.variant;
  const plan::Mode& mode = planner_.request.mode;
  BuildLog::Record record{describe(variant, mode), {}, variant.spec->manifest, mode};
  record.commands = state.resolution.commands;
  for (auto& command : record.commands) {
    std::ranges::transform(command.arguments, command.arguments.begin(), hide_manifest_secrets);
  }
  Artifact& artifact = record.artifact;
  const std::string path = artifact.path;
  const auto& product = state.resolution.product;
  const bool is_reused = product && plan::is_prebuilt(product->entry);
  const char* hit = is_reused ? "aot" : state.fetched ? "remote" : "cache";
  Row row{{}, State::ready, state.compiled ? "compiled" : hit};
  row.reason = state.reason.empty() ? "up to date" : state.reason;
  std::vector<Digest> inputs;
  for (const auto& used : state.resolution.used) {
    Entry& entry = record.entries.emplace_back(used.first->entry);
    entry.log.clear();
    entry.names.clear();
    entry.contents = {};
    add_portable_inputs(entry, inputs);
    for (const auto& name : entry.inputs.shared) {
      if (const cache::Dependencies* list =
              build_log_.lists.contains(name) ? nullptr : planner_.store.checker().list(name)) {
        build_log_.lists[name] = *list;
      }
    }
  }
  if (installed_.contains(path)) {
    const Toolchain& toolchain = planner_.toolchain_of(variant);
    record.content = product->entry.payload;
    artifact.contents = product->entry.contents;
    artifact.inputs =
        is_reused ? Digest::from_hex(product->entry.key.fields.at("inputs")).value_or(Digest{})
                  : hash_value(inputs);
    artifact.sources = state_.provenance.record(variant, record.mode, state.resolution, toolchain,
                                                planner_.store.checker());
    artifact.toolkit_version = toolchain.version;
    artifact.host_cpu = host_cpu();
  } else {
    // A file that is still current stays, even if the cache had lost it and the build did not get
    // to it.
    if (Row old = state_.judge(variant); old.state == State::ready && !state.failure) {
      return old;
    }
    row = state.failure ? Row{{}, State::failed, "", state.failure->reason}
                        : Row{{}, State::missing, "", "the build stopped before it"};
  }
  add_side_files(state, record);
  row.artifact = artifact;
  row.log = state.failure ? path::join(state_.out, record.log) : "";
  replace_record(path, std::move(record));
  return row;
}

void OutputDirectory::sweep(const std::set<std::string>& selected, bool prune) {
  std::map<std::string, std::optional<BuildLog::Record>> changes;
  Strings removed;
  for (auto& [path, record] : build_log_.records) {
    if (selected.contains(path)) {
      continue;
    }
    const bool is_lost = record.has_file() && state_.digest(path) != record.content;
    if (is_lost) {
      log::warning(
          "aot/{} is damaged or gone, and this build was not given its spec; it leaves the index",
          path);
    }
    const Review review = prune && !selection_.leaves_out(path) ? Review::obsolete
                                                                : state_.review(record, selection_);
    const bool is_removed = record.has_file() && (is_lost || review != Review::kept);
    if (is_removed && !is_lost) {
      removed.push_back(path);
    }
    // A record without a file marks the artifact as lacking. It goes where the build defines the
    // whole directory, as --prune and a shard do.
    if (review == Review::obsolete ||
        ((prune || selection_.is_shard) && (is_removed || !record.has_file()))) {
      changes[path] = std::nullopt;
    } else if (is_removed) {
      changes[path] = record.removed();
    }
  }
  if (!removed.empty()) {
    log::info("removed {} that {}: {:.300}", plural(removed.size(), "artifact"),
              prune ? "this build did not select" : "this build did not select and found outdated",
              join(removed, ", "));
  }
  for (auto& [path, record] : changes) {
    log::debug("removing aot/{}", path);
    replace_record(path, std::move(record));
  }
}

std::vector<Row> OutputDirectory::commit(const std::vector<VariantState>& states, bool prune) {
  update_rebuild_log(planner_, state_, states);
  std::vector<Row> rows;
  std::set<std::string> selected;
  auto state = states.begin();
  for (const auto& variant : selection_.variants) {
    rows.push_back(variant.skipped.empty() ? record_variant(*state++) : state_.judge(variant));
    selected.insert(rows.back().artifact.path);
  }
  sweep(selected, prune);
  update_runtimes();

  const aot::Index index = index_of(build_log_);
  const std::string text = aot::format_index(index);
  build_log_.index = hash(text);
  write("aot/index.json", text);
  write("aot/checksums.txt", aot::format_checksums(index, text));
  return rows;
}

void OutputDirectory::save() {
  std::set<Digest> used;
  for (const auto& record : build_log_.records) {
    for (const auto& entry : record.second.entries) {
      used.insert(entry.inputs.shared.begin(), entry.inputs.shared.end());
    }
  }
  std::erase_if(build_log_.lists, [&](const auto& list) { return !used.contains(list.first); });
  build_log_.request = planner_.request;
  for (auto& manifest : build_log_.request.manifests) {
    manifest = path::absolute(manifest);
  }
  for (auto* tool : {&build_log_.request.tools.nvcc, &build_log_.request.tools.hipcc}) {
    if (contains(*tool, "/")) {
      *tool = path::absolute(*tool);
    }
  }
  build_log_.variables = selection_.expander.variables();
  build_log_.stamps = planner_.disk.observations();
  append(build_log_.stamps, state_.files.observations());
  std::erase_if(build_log_.stamps, [](const Observation& seen) { return seen.stamp == Stamp{}; });
  write(build_log_path(""), format_build_log(build_log_, planner_.out));
}

}  // namespace kjit::build
