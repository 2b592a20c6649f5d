// Units that are the same after preprocessing, and so compile once.
#include "compiler/deps/fingerprint.hpp"
#include "compiler/stub.hpp"
#include "exec/runner.hpp"
#include "util/path.hpp"

namespace kjit::exec {
namespace {

/// The key of what a goal is after preprocessing: its own, with the text in place of all that led
/// to the text.
Key twin_key(const Step& step, Key key, const compiler::Fingerprint& print,
             const std::vector<std::size_t>& markers) {
  std::erase_if(key.fields, [&](const auto& field) {
    const std::string file = field.first.starts_with("file ") ? field.first.substr(5) : "";
    return is_one_of(field.first, {"flags", "defines", "names kept apart"}) ||
           has(step.unit.sources, file) || root_of(file) == kGeneratedRoot;
  });
  key.add("flags", quote_words(compiler::flags_after_preprocessing(step.unit)));
  std::string text = print.text.hex();
  for (const auto marker : markers) {
    text += marker < print.markers.size() ? print.markers[marker].hex() : "?";
  }
  key.add("preprocessed", text);
  return key;
}

/// What a preprocessor read that its text does not show.
struct Unshown {
  /// The files that are no headers, such as a plug-in's.
  Digest others;
  /// The user's sources and headers: whole, and as far as they say which tokens come from macros.
  Digest sources;
  Digest code;
};

Unshown unshown_in(const compiler::Reads& reads, const compiler::Reads& listed,
                   const PathMap& roots, bool compiler_reads_sources) {
  std::set<std::string> headers;
  for (const auto& file : listed.files) {
    headers.insert(roots.logical(file));
  }
  Unshown unshown;
  const auto add = [](Digest& all, const Digest& one) { all = hash_value(std::pair(all, one)); };
  for (const auto& printed : std::set(reads.files.begin(), reads.files.end())) {
    const std::string file = roots.logical(printed);
    if (!headers.contains(file)) {
      add(unshown.others, Disk().digest(roots.resolve(file)).value_or(Digest{}));
    } else if (compiler_reads_sources && !is_toolchain_root(root_of(file))) {
      const std::string text = try_read_file(roots.resolve(file)).value_or("");
      add(unshown.sources, hash(text));
      add(unshown.code, hash(compiler::without_comments_and_definitions(text)));
    }
  }
  return unshown;
}

}  // namespace

StepRunner::Indices StepRunner::take_preprocessed_hits(const Indices& open, const Strings& passes,
                                                       const compiler::Reads& reads) {
  const bool is_nvcc = unit_.dialect == compiler::Dialect::nvcc;
  const auto print =
      reads.unknown.empty() ? compiler::fingerprint(passes, unit_, toolchain_) : std::nullopt;
  if (!print) {
    return open;
  }
  const Unshown unshown = unshown_in(reads, as_logical(workspace_.reads), step_.roots, !is_nvcc);
  const auto variants = variants_of(open);
  std::optional<cache::Dependencies> deps;
  Indices rest;
  for (std::size_t i = 0; i < open.size(); ++i) {
    // Comments, spacing and macros change what a compiler warns of, and so whether it fails.
    PreprocessedKeys& twins = preprocessed_keys_[open[i]];
    twins.identical =
        twin_key(step_, step_.goals[open[i]].key, *print, compiler::markers_of(variants, i));
    twins.identical.add("other files", unshown.others.hex());
    if (print->ignores_layout && workspace_.log.empty()) {
      twins.equivalent.emplace(twins.identical).add("code", unshown.code.hex());
    }
    twins.identical.add(
        "layout", hash_value(std::tuple(print->layout, unshown.sources, workspace_.log)).hex());
    const Digest widest = twins.equivalent.value_or(twins.identical).digest();
    if (!locks_.try_take(widest)) {
      result_.outcomes[open[i]].ending = Outcome::Ending::busy;
      result_.outcomes[open[i]].lock = widest;
      continue;
    }
    auto twin = request_.force ? std::nullopt : store_.follow(widest);
    twin = twin || request_.force ? std::move(twin) : store_.follow(twins.identical.digest());
    if (!twin) {
      rest.push_back(open[i]);
      continue;
    }
    deps = deps ? deps : deps_of_compile(reads, open);
    if (!deps) {
      return {};
    }
    preprocessed_keys_.erase(open[i]);
    result_.warnings = request_.shown_paths.unmap(twin->first.log);
    publish(open[i], std::move(twin->first), *deps, twin->second);
    result_.outcomes[open[i]] = {Outcome::Ending::found,
                                 "the same after preprocessing as a unit in the cache"};
  }
  return rest;
}

}  // namespace kjit::exec
