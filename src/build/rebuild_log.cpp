#include "build/rebuild_log.hpp"

#include "util/glob.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/record.hpp"

namespace kjit::build {
namespace {

std::string rebuild_file(const std::string& out, const std::string& name) {
  return fmt::format("{}/{}/past/{}", out, kOutputMarker, name);
}

template <class T>
T read_rebuild_file(const std::string& file) {
  try {
    return record::decode<T>(try_read_file(file), file).value_or(T{});
  } catch (const Error& error) {
    log::debug("{}", error.what());
    return {};
  }
}

bool has_same_inputs(const std::vector<Entry>& entries, const plan::Resolution& resolution) {
  return std::ranges::equal(entries, resolution.used, [](const Entry& entry, const auto& used) {
    const Entry& now = used.first->entry;
    return entry.key.fields == now.key.fields && entry.inputs.own == now.inputs.own &&
           entry.inputs.shared == now.inputs.shared;
  });
}

}  // namespace

void RebuildLogWriter::note(const Variant& variant, const plan::Resolution& resolution,
                            const std::string& reason) {
  add_once(toolchains_, &planner_.toolchains.of(variant.vendor, variant.engine).toolchain);
  const auto old =
      state_.build_log.records.find(plan::artifact_path(variant, planner_.request.mode));
  if (old == state_.build_log.records.end() || !old->second.has_file()) {
    return;
  }
  if (resolution.product ? !reason.empty() || !has_same_inputs(old->second.entries, resolution)
                         : state_.judge(variant).state != State::ready) {
    new_.changes[old->first] = {resolution.product ? reason : "", old->second.entries};
  }
}

void RebuildLogWriter::save() {
  const std::string& out = planner_.out;
  const BuildLog& build_log = state_.build_log;
  try {
    for (const Toolchain* toolchain : toolchains_) {
      for (const Programs* programs : {&toolchain->gpu_files, &toolchain->host_files}) {
        if (const std::string file = rebuild_file(out, hash_value(*programs).hex());
            !stamp_of_entry(file)) {
          replace_file(file, record::encode(*programs), out);
        }
      }
    }
    if (new_.changes.empty()) {
      return;
    }
    RebuildLog old = load_rebuild_log(out);
    new_.changes.merge(old.changes);
    std::erase_if(new_.changes,
                  [&](const auto& change) { return !build_log.records.contains(change.first); });
    for (const auto& change : new_.changes) {
      for (const auto& entry : change.second.entries) {
        for (const auto& name : entry.inputs.shared) {
          const cache::DependencyLists& lists =
              old.lists.contains(name) ? old.lists : build_log.lists;
          if (const auto list = lists.find(name); list != lists.end()) {
            new_.lists.try_emplace(name, list->second);
          }
        }
      }
    }
    replace_file(rebuild_file(out, "changes"), record::encode(new_), out);
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
}

RebuildLog load_rebuild_log(const std::string& out) {
  return read_rebuild_file<RebuildLog>(rebuild_file(out, "changes"));
}

Programs load_programs(const std::string& out, const std::string& identity) {
  const auto digest = Digest::from_hex(identity.substr(identity.rfind(' ') + 1));
  return digest ? read_rebuild_file<Programs>(rebuild_file(out, digest->hex())) : Programs{};
}

}  // namespace kjit::build
