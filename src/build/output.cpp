#include "build/output.hpp"

#include "base/log.hpp"
#include "base/machine.hpp"
#include "base/path.hpp"
#include "base/quantity.hpp"
#include "base/secrets.hpp"
#include "plan/past.hpp"

namespace kjit {
namespace {

std::string log_name(const std::string& artifact) { return "logs/" + side_name(artifact) + ".log"; }

/// Leaves out what differs between machines that make the same bytes.
void add_portable_inputs(const Entry& entry, std::vector<Digest>& inputs) {
  if (!entry.key.fields.contains(kGeneratorEnvironment)) {
    inputs.push_back(entry.key.digest());
    for (const auto& fact : entry.inputs.own) {
      if (fact.is == Fact::Is::content && fact.path.starts_with("src")) {
        inputs.push_back(fact.digest);
      }
    }
  }
  inputs.push_back(entry.payload);
}

}  // namespace

OutputDirectory::OutputDirectory(Project& project)
    : project_(project), ledger_(project.ledger), ownership_(project.out) {
  if (stamp_of_entry(ledger_path(project.out)) != ledger_.read_at || !ledger_.read_at) {
    ledger_ = load_ledger(project.out);
  }
  project.outputs = Disk();
  project.outputs.trust(ledger_.stamps);
  collect_abandoned(project.out, kTemporaryFile);
  collect_abandoned(project.out + "/aot", kTemporaryFile);
}

bool OutputDirectory::holds(const std::string& name, std::string_view bytes) {
  const std::string path = path::join(project_.out, name);
  return project_.outputs.stamp(path).size == bytes.size() &&
         project_.outputs.digest(path) == hash(bytes);
}

void OutputDirectory::replace(const std::string& name, std::string_view bytes, bool executable) {
  const std::string path = path::join(project_.out, name);
  // aot/ may be a mount of its own, and a rename cannot cross one.
  replace_file(path, bytes, name.starts_with("aot/") ? project_.out + "/aot" : project_.out,
               executable);
  project_.outputs.wrote(path, hash(bytes));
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
  if (is_foreign(project_.out, name)) {
    return false;
  }
  replace(name, bytes, false);
  return true;
}

void OutputDirectory::remove(const std::string& name) {
  ownership_.remove(name);
  project_.outputs.wrote(path::join(project_.out, name), std::nullopt);
}

void OutputDirectory::check_names(const std::vector<Standing>& standings) {
  ownership_.check("aot/index.json");
  ownership_.check("aot/checksums.txt");
  for (const auto& standing : standings) {
    const std::string path = artifact_path(*standing.variant, project_.request.mode);
    if (const auto& product = standing.resolution.product;
        product &&
        project_.outputs.digest(project_.out + "/aot/" + path) != product->entry.payload) {
      ownership_.check("aot/" + path);
    }
    if (standing.resolution.product) {
      note_own_libraries(standing);
    }
    if (const auto& tree = standing.resolution.tree) {
      for (const auto& [file, text] : tree->files) {
        if (const auto name = path::join(generated_directory(path), file); !holds(name, text)) {
          ownership_.check(name);
        }
      }
    }
    if (standing.failure) {
      ownership_.check(log_name(path));
    }
  }
}

Strings OutputDirectory::install(const std::vector<Standing>& standings) {
  check_names(standings);
  Strings damaged;
  for (const auto& standing : standings) {
    const auto& product = standing.resolution.product;
    if (!product) {
      continue;
    }
    const std::string path = artifact_path(*standing.variant, project_.request.mode);
    if (project_.outputs.digest(project_.out + "/aot/" + path) != product->entry.payload) {
      const auto payload = read_payload(*product);
      if (!payload) {
        add_once(damaged, product->path);
        continue;
      }
      write("aot/" + path, *payload, standing.variant->spec->output == Output::library);
    }
    installed_.insert(path);
  }
  return damaged;
}

void OutputDirectory::replace_record(const std::string& path,
                                     std::optional<Ledger::Record> record) {
  if (const auto old = ledger_.records.extract(path)) {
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
    ledger_.records[path] = std::move(*record);
  }
}

void OutputDirectory::add_side_files(const Standing& standing, Ledger::Record& record) {
  const auto add = [&](std::string name, std::string_view text) {
    write(name, text);
    record.side_files.push_back(std::move(name));
  };
  if (standing.resolution.tree) {
    for (const auto& [name, text] : standing.resolution.tree->files) {
      add(path::join(generated_directory(record.artifact.path), name), text);
    }
  }
  if (standing.failure) {
    record.failure = standing.failure->reason;
    record.failed_key = standing.failure->key;
    record.log = log_name(record.artifact.path);
    add(record.log, standing.failure->log);
  }
  std::ranges::sort(record.side_files);
}

Row OutputDirectory::take_in(const Standing& standing) {
  const Variant& variant = *standing.variant;
  Ledger::Record record{project_.describe(variant), {}, variant.spec->manifest,
                        project_.request.mode,      {}, standing.resolution.commands};
  for (auto& command : record.commands) {
    std::ranges::transform(command.arguments, command.arguments.begin(), hide_manifest_secrets);
  }
  Artifact& artifact = record.artifact;
  const std::string path = artifact.path;
  const auto& product = standing.resolution.product;
  const bool is_reused = product && is_prebuilt(product->entry);
  Row row{{},
          State::ready,
          standing.compiled  ? "compiled"
          : is_reused        ? "aot"
          : standing.fetched ? "remote"
                             : "cache",
          standing.reason.empty() ? "up to date" : standing.reason};
  std::vector<Digest> inputs;
  for (const auto& used : standing.resolution.used) {
    Entry& entry = record.entries.emplace_back(used.first->entry);
    entry.log.clear();
    entry.names.clear();
    entry.contents = {};
    add_portable_inputs(entry, inputs);
    for (const auto& name : entry.inputs.shared) {
      if (const Facts* list =
              ledger_.lists.contains(name) ? nullptr : project_.store.checker().list(name)) {
        ledger_.lists[name] = *list;
      }
    }
  }
  if (installed_.contains(path)) {
    const Toolchain& toolchain = project_.toolchains.of(variant.vendor, variant.engine).toolchain;
    record.content = product->entry.payload;
    artifact.contents = product->entry.contents;
    artifact.inputs =
        is_reused ? Digest::from_hex(product->entry.key.fields.at("inputs")).value_or(Digest{})
                  : hash_value(inputs);
    artifact.sources = project_.provenance.record(variant, record.mode, standing.resolution,
                                                  toolchain, project_.store.checker());
    artifact.toolkit_version = toolchain.version;
    artifact.host_cpu = host_cpu();
  } else {
    // A file that is still current stays, even if the cache had lost it and the build did not get
    // to it.
    if (Row old = project_.judge(variant); old.state == State::ready && !standing.failure) {
      return old;
    }
    row = {{},
           standing.failure ? State::failed : State::missing,
           "",
           standing.failure ? standing.failure->reason : "the build stopped before it"};
  }
  add_side_files(standing, record);
  row.artifact = artifact;
  if (standing.failure) {
    row.log = path::join(project_.out, record.log);
  }
  replace_record(path, std::move(record));
  return row;
}

void OutputDirectory::sweep(const std::set<std::string>& selected, bool prune) {
  std::map<std::string, std::optional<Ledger::Record>> changes;
  Strings removed;
  for (auto& [path, record] : ledger_.records) {
    if (selected.contains(path)) {
      continue;
    }
    const bool is_lost = record.has_file() &&
                         project_.outputs.digest(project_.out + "/aot/" + path) != record.content;
    if (is_lost) {
      log::warning(
          "aot/{} is damaged or gone, and this build was not given its spec; it leaves the index",
          path);
    }
    const Review review =
        prune && !project_.leaves_out(path) ? Review::obsolete : project_.review(record);
    const bool is_removed = record.has_file() && (is_lost || review != Review::kept);
    if (is_removed && !is_lost) {
      removed.push_back(path);
    }
    // The directory owes what has no file, unless the build says what all of it is to be.
    if (review == Review::obsolete ||
        ((prune || project_.is_shard) && (is_removed || !record.has_file()))) {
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

std::vector<Row> OutputDirectory::commit(const std::vector<Standing>& standings, bool prune) {
  PastWriter past(project_);
  for (const auto& one : standings) {
    past.note(*one.variant, one.resolution, one.compiled ? one.reason : "");
  }
  past.save();
  std::vector<Row> rows;
  std::set<std::string> selected;
  auto standing = standings.begin();
  for (const auto& variant : project_.variants) {
    rows.push_back(variant.skipped.empty() ? take_in(*standing++) : project_.judge(variant));
    selected.insert(rows.back().artifact.path);
  }
  sweep(selected, prune);
  update_runtimes();

  const Index index = index_of(ledger_);
  const std::string text = format_index(index);
  ledger_.index = hash(text);
  write("aot/index.json", text);
  write("aot/checksums.txt", format_checksums(index, text));
  return rows;
}

void OutputDirectory::save() {
  std::set<Digest> used;
  for (const auto& record : ledger_.records) {
    for (const auto& entry : record.second.entries) {
      used.insert(entry.inputs.shared.begin(), entry.inputs.shared.end());
    }
  }
  std::erase_if(ledger_.lists, [&](const auto& list) { return !used.contains(list.first); });
  ledger_.request = project_.request;
  for (auto& manifest : ledger_.request.manifests) {
    manifest = path::absolute(manifest);
  }
  for (auto* tool : {&ledger_.request.tools.nvcc, &ledger_.request.tools.hipcc}) {
    if (contains(*tool, "/")) {
      *tool = path::absolute(*tool);
    }
  }
  ledger_.variables = project_.expander.variables();
  ledger_.stamps = project_.disk.observations();
  append(ledger_.stamps, project_.outputs.observations());
  std::erase_if(ledger_.stamps, [](const Observation& seen) { return seen.stamp == Stamp{}; });
  write(ledger_path(""), format_ledger(ledger_, project_.out));
}

}  // namespace kjit
