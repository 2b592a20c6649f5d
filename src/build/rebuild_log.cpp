#include "build/rebuild_log.hpp"

#include "util/glob.hpp"
#include "util/log.hpp"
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

void update_rebuild_log(plan::Planner& planner, OutputState& output,
                        const std::vector<VariantState>& states) {
  const std::string& out = planner.out;
  const BuildLog& build_log = output.build_log;
  std::vector<const Toolchain*> toolchains;
  RebuildLog next;
  for (const auto& state : states) {
    add_once(toolchains, &planner.toolchain_of(*state.variant));
    const auto old = build_log.records.find(planner.path_of(*state.variant));
    if (old == build_log.records.end() || !old->second.has_file()) {
      continue;
    }
    const plan::Resolution& resolution = state.resolution;
    const std::string reason = state.compiled && resolution.product ? state.reason : "";
    if (resolution.product ? !reason.empty() || !has_same_inputs(old->second.entries, resolution)
                           : output.judge(*state.variant).state != State::ready) {
      next.changes[old->first] = {reason, old->second.entries};
    }
  }
  try {
    for (const Toolchain* toolchain : toolchains) {
      for (const Programs* programs : {&toolchain->gpu_files, &toolchain->host_files}) {
        if (const std::string file = rebuild_file(out, hash_value(*programs).hex());
            !stamp_of_entry(file)) {
          replace_file(file, record::encode(*programs), out);
        }
      }
    }
    if (next.changes.empty()) {
      return;
    }
    RebuildLog old = load_rebuild_log(out);
    next.changes.merge(old.changes);
    std::erase_if(next.changes,
                  [&](const auto& change) { return !build_log.records.contains(change.first); });
    for (const auto& change : next.changes) {
      for (const auto& entry : change.second.entries) {
        for (const auto& name : entry.inputs.shared) {
          const cache::DependencyLists& lists =
              old.lists.contains(name) ? old.lists : build_log.lists;
          if (const auto list = lists.find(name); list != lists.end()) {
            next.lists.try_emplace(name, list->second);
          }
        }
      }
    }
    replace_file(rebuild_file(out, "changes"), record::encode(next), out);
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
