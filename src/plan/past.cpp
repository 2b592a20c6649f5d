#include "plan/past.hpp"

#include "base/glob.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "base/record.hpp"

namespace kjit {
namespace {

std::string past_file(const std::string& out, const std::string& name) {
  return fmt::format("{}/{}/past/{}", out, kOutputMarker, name);
}

template <class T>
T read_past_file(const std::string& file) {
  try {
    return record::decode<T>(try_read_file(file), file).value_or(T{});
  } catch (const Error& error) {
    log::debug("{}", error.what());
    return {};
  }
}

bool has_same_inputs(const std::vector<Entry>& entries, const Resolution& resolution) {
  return std::ranges::equal(entries, resolution.used, [](const Entry& entry, const auto& used) {
    const Entry& now = used.first->entry;
    return entry.key.fields == now.key.fields && entry.inputs.own == now.inputs.own &&
           entry.inputs.shared == now.inputs.shared;
  });
}

}  // namespace

void PastWriter::note(const Variant& variant, const Resolution& resolution,
                      const std::string& reason) {
  add_once(toolchains_, &project_.toolchains.of(variant.vendor, variant.engine).toolchain);
  const auto old = project_.ledger.records.find(artifact_path(variant, project_.request.mode));
  if (old == project_.ledger.records.end() || !old->second.has_file()) {
    return;
  }
  if (resolution.product ? !reason.empty() || !has_same_inputs(old->second.entries, resolution)
                         : project_.judge(variant).state != State::ready) {
    new_.changes[old->first] = {resolution.product ? reason : "", old->second.entries};
  }
}

void PastWriter::save() {
  const std::string& out = project_.out;
  const Ledger& ledger = project_.ledger;
  try {
    for (const Toolchain* toolchain : toolchains_) {
      for (const Programs* programs : {&toolchain->gpu_files, &toolchain->host_files}) {
        if (const std::string file = past_file(out, hash_value(*programs).hex());
            !stamp_of_entry(file)) {
          replace_file(file, record::encode(*programs), out);
        }
      }
    }
    if (new_.changes.empty()) {
      return;
    }
    Past old = load_past(out);
    new_.changes.merge(old.changes);
    std::erase_if(new_.changes,
                  [&](const auto& change) { return !ledger.records.contains(change.first); });
    for (const auto& change : new_.changes) {
      for (const auto& entry : change.second.entries) {
        for (const auto& name : entry.inputs.shared) {
          const FactLists& lists = old.lists.contains(name) ? old.lists : ledger.lists;
          if (const auto list = lists.find(name); list != lists.end()) {
            new_.lists.try_emplace(name, list->second);
          }
        }
      }
    }
    replace_file(past_file(out, "changes"), record::encode(new_), out);
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
}

Past load_past(const std::string& out) { return read_past_file<Past>(past_file(out, "changes")); }

Programs load_programs(const std::string& out, const std::string& identity) {
  const auto digest = Digest::from_hex(identity.substr(identity.rfind(' ') + 1));
  return digest ? read_past_file<Programs>(past_file(out, digest->hex())) : Programs{};
}

}  // namespace kjit
