#include "aot/lookup.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <set>

#include "aot/choices.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"

namespace kjit::aot {
namespace {

using Rows = std::vector<const Artifact*>;

bool is_of_spec(const Query& query, const Artifact& artifact) {
  return query.spec.empty() ? names_spec(query.name, artifact.spec) : query.spec == artifact.spec;
}

/// The rows that the query names. A match on a variant's name wins over one on a spec's full name,
/// and that over one on its short name. `undecided` gets the rows that would fit if the query gave
/// more parameters.
Rows rows_for(const Index& index, const Query& query, Vendor vendor, Rows& undecided,
              Strings& missing) {
  std::array<Rows, 3> ranks;
  for (const auto& artifact : index.artifacts) {
    const bool is_named = artifact.name == query.name;
    // Where the manifest names the variant, a row under another name must prove to be it.
    if (!(is_named || (is_of_spec(query, artifact) && (query.spec.empty() || artifact.choices))) ||
        !differences(query.params, artifact.params).empty()) {
      continue;
    }
    if (Strings lacking; is_named || is_meant_by(artifact, query.params, lacking)) {
      ranks[is_named ? 0 : artifact.spec == query.name ? 1 : 2].push_back(&artifact);
    } else if (!lacking.empty() && artifact.vendor == vendor && query.spec.empty()) {
      undecided.push_back(&artifact);
      missing = lacking;
    }
  }
  Rows rows = !ranks[0].empty() ? ranks[0] : !ranks[1].empty() ? ranks[1] : ranks[2];
  const auto is_foreign = [&](const Artifact* row) { return row->vendor != vendor; };
  if (!std::ranges::all_of(rows, is_foreign)) {
    std::erase_if(rows, is_foreign);
  }
  return rows;
}

void refuse_ambiguity(const Rows& rows, const Query& query, bool are_meant) {
  Strings names;
  Strings keys;
  std::set<std::string_view> seen;
  for (const auto* row : rows) {
    if (seen.insert(row->name).second) {
      names.push_back(row->name);
    }
    for (const auto& key : varying_params(row->params, rows[0]->params)) {
      add_once(keys, key);
    }
  }
  // One variant may have been asked for with an override for one target, and without for another.
  const auto is_same_variant = [&](const Artifact* row) {
    return row->choices && row->spec == rows[0]->spec &&
           (row->archs != rows[0]->archs || varying_params(row->params, rows[0]->params).empty());
  };
  if (names.size() > 1 && !(are_meant && std::ranges::all_of(rows, is_same_variant))) {
    throw Error(Fault::usage,
                fmt::format("{} fits {} variants, such as {} and {}", describe(query), names.size(),
                            names[0], names[1]),
                keys.empty() ? "give the variant's name" : "give " + join(keys, ", "));
  }
}

std::string read_checked(const std::string& path, std::uint64_t size, const std::string& sum) {
  std::string bytes = read_file(path, std::max(size, size + 1));
  if (bytes.size() != size || sha256(bytes) != sum) {
    throw Error(Fault::failed,
                fmt::format("{} is damaged: its checksum is not the one in index.json", path));
  }
  return bytes;
}

}  // namespace

AotPath::AotPath(const Strings& directories) {
  for (const auto& directory : directories) {
    directories_.push_back({path::absolute(directory)});
  }
}

void AotPath::refresh(Directory& directory) {
  const std::string inner = path::join(directory.given, "aot");
  directory.root = access((directory.given + "/index.json").c_str(), F_OK) != 0 &&
                           access((inner + "/index.json").c_str(), F_OK) == 0
                       ? inner
                       : directory.given;
  const std::string file = path::join(directory.root, "index.json");
  const auto stamp = stamp_of_entry(real_path(file));
  if (stamp && stamp == directory.stamp && directory.error.empty()) {
    return;
  }
  directory = {directory.given, directory.root, stamp};
  try {
    directory.index = parse_index(read_file(file, kLargestIndex + 1), file);
  } catch (const Error& error) {
    directory.error = error.what();
  }
}

Lookup AotPath::find(const Query& query, const Host& host, const Veto& veto) {
  Lookup lookup;
  for (auto& directory : directories_) {
    refresh(directory);
    if (!directory.error.empty()) {
      lookup.warnings.push_back(directory.error);
    }
    Rows usable;
    Rows undecided;
    Strings axes;
    const Rows rows = rows_for(directory.index, query, host.gpu.arch.vendor(), undecided, axes);
    if (rows.empty() && !undecided.empty()) {
      refuse_ambiguity(undecided, query, false);
      throw Error(Fault::usage, fmt::format("{} has several variants that fit", undecided[0]->spec),
                  "give " + join(axes, ", "));
    }
    for (const auto* row : rows) {
      if (const auto reason = why_not(*row, host); reason.empty()) {
        usable.push_back(row);
      } else {
        lookup.refusals.push_back(path::join(directory.root, row->path) + ": " + reason);
      }
    }
    refuse_ambiguity(usable, query, true);
    const auto arch_of = [&](const Artifact* row) {
      return *target::best_for(row->archs, host.gpu, row->toolkit_version);
    };
    std::ranges::stable_sort(usable, std::greater(),
                             [&](const Artifact* row) { return target::merit(arch_of(row)); });
    for (const auto* row : usable) {
      Prebuilt prebuilt{path::join(directory.root, row->path), *row, arch_of(row)};
      const Contents& contents = row->contents;
      try {
        prebuilt.bytes = read_checked(prebuilt.path, contents.bytes, contents.sha256);
        for (const auto& runtime : directory.index.runtimes) {
          if (has(contents.needs, path::name(runtime.path))) {
            read_checked(path::join(directory.root, runtime.path), runtime.bytes, runtime.sha256);
          }
        }
      } catch (const Error& error) {
        lookup.warnings.emplace_back(error.what());
        continue;
      }
      const Strings missing = host.is_loader && !contents.needs.empty()
                                  ? missing_libraries(prebuilt.path, prebuilt.bytes, contents.needs)
                                  : Strings{};
      if (!missing.empty()) {
        lookup.refusals.push_back(fmt::format("{}: it needs {}, which the loader cannot find",
                                              prebuilt.path, join(missing, ", ")));
      } else if (const auto reason = veto ? veto(prebuilt) : ""; !reason.empty()) {
        lookup.warnings.push_back(prebuilt.path + ": " + reason);
      } else {
        lookup.found = std::move(prebuilt);
        return lookup;
      }
    }
  }
  lookup.nearest = nearest(query, host);
  return lookup;
}

std::string AotPath::nearest(const Query& query, const Host& host) const {
  std::string best;
  // Fewer differing parameters first, then what the GPU can run, then the nearer numbers.
  std::tuple<std::size_t, bool, double> least{SIZE_MAX, true, 0};
  Strings names;
  for (const auto& directory : directories_) {
    for (const auto& artifact : directory.index.artifacts) {
      names.push_back(artifact.name);
      if (!contains(artifact.spec, "{")) {
        names.push_back(artifact.spec);
      }
      if (artifact.name != query.name && !is_of_spec(query, artifact)) {
        continue;
      }
      Strings phrases = differences(query.params, artifact.params);
      if (Strings missing; phrases.empty() && artifact.name != query.name &&
                           !is_meant_by(artifact, query.params, missing)) {
        phrases.push_back(
            fmt::format("it is {}, and what a request leaves out has its default",
                        describe(Query{std::string(short_name(artifact.spec)), artifact.params})));
      }
      const std::string reason = why_not(artifact, host);
      const std::tuple distance(phrases.size(), !reason.empty(),
                                numeric_distance(query.params, artifact.params));
      if (distance < least) {
        least = distance;
        if (!reason.empty()) {
          phrases.push_back(reason);
        }
        best = phrases.empty() ? ""
                               : fmt::format("the nearest prebuilt is {} in {}: {}", artifact.name,
                                             directory.root, join(phrases, "; "));
      }
    }
  }
  return std::get<0>(least) == SIZE_MAX ? suggest(query.name, names) : best;
}

std::string AotPath::explain(const Query& query, const Host& host, const Lookup& lookup) const {
  const Strings places = transformed(directories_, &Directory::given);
  Strings lines{
      fmt::format("no prebuilt {} for {}{}", describe(query), host.gpu.arch.name,
                  places.empty() ? ": no AOT directory was given" : " in " + join(places, ", "))};
  append(lines, lookup.warnings);
  append(lines, lookup.refusals);
  if (!lookup.nearest.empty()) {
    lines.push_back(lookup.nearest);
  }
  return join(lines, "\n  ");
}

Strings aot_directories(const Strings& given, const Environment& environment) {
  return given.empty() ? environment.paths("KJIT_AOT_PATH") : given;
}

}  // namespace kjit::aot
