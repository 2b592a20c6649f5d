// Units that are the same after preprocessing, and so compile once.
#include "compiler/deps/fingerprint.hpp"
#include "compiler/stub.hpp"
#include "exec/runner.hpp"

namespace kjit::exec {
namespace {

/// A goal's key for preprocessor mode: its own key, with the preprocessed text in place of the
/// sources and flags that led to that text.
Key preprocessed_key(const Step& step, Key key, const compiler::Fingerprint& print,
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
struct HiddenInputs {
  /// The files that are no headers, such as a plug-in's.
  Digest others;
  /// The user's sources and headers: whole, and as far as they say which tokens come from macros.
  Digest sources;
  Digest code;
};

HiddenInputs hidden_inputs(const compiler::Reads& reads, const compiler::Reads& listed,
                           const PathMap& paths, bool compiler_reads_sources) {
  std::set<std::string> headers;
  for (const auto& file : listed.files) {
    headers.insert(paths.logical(file));
  }
  HiddenInputs hidden;
  const auto add = [](Digest& all, const Digest& one) { all = hash_value(std::pair(all, one)); };
  for (const auto& printed : std::set(reads.files.begin(), reads.files.end())) {
    const std::string file = paths.logical(printed);
    if (!headers.contains(file)) {
      add(hidden.others, Disk().digest(paths.resolve(file)).value_or(Digest{}));
    } else if (compiler_reads_sources && !is_toolchain_root(root_of(file))) {
      const std::string text = try_read_file(paths.resolve(file)).value_or("");
      add(hidden.sources, hash(text));
      add(hidden.code, hash(compiler::without_comments_and_definitions(text)));
    }
  }
  return hidden;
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
  const HiddenInputs hidden =
      hidden_inputs(reads, as_logical(workspace_.reads), step_.paths, !is_nvcc);
  const auto variants = variants_of(open);
  std::optional<cache::Dependencies> deps;
  Indices rest;
  for (std::size_t i = 0; i < open.size(); ++i) {
    // Comments, spacing and macros change what a compiler warns of, and so whether it fails.
    PreprocessedKeys& keys = preprocessed_keys_[open[i]];
    keys.identical = preprocessed_key(step_, step_.goals[open[i]].key, *print,
                                      compiler::markers_of(variants, i));
    keys.identical.add("other files", hidden.others.hex());
    if (print->ignores_layout && workspace_.log.empty()) {
      keys.equivalent.emplace(keys.identical).add("code", hidden.code.hex());
    }
    keys.identical.add("layout",
                       hash_value(std::tuple(print->layout, hidden.sources, workspace_.log)).hex());
    const Digest widest = keys.equivalent.value_or(keys.identical).digest();
    if (!locks_.try_take(widest)) {
      result_.outcomes[open[i]] = {.ending = Ending::busy, .lock = widest};
      continue;
    }
    auto hit = request_.force ? std::nullopt : store_.follow(widest);
    hit = hit || request_.force ? std::move(hit) : store_.follow(keys.identical.digest());
    if (!hit) {
      rest.push_back(open[i]);
      continue;
    }
    deps = deps ? deps : deps_of_compile(reads, open);
    if (!deps) {
      return {};
    }
    preprocessed_keys_.erase(open[i]);
    result_.warnings = request_.shown_paths.unmap(hit->first.log);
    publish(open[i], std::move(hit->first), *deps, hit->second);
    result_.outcomes[open[i]] = {Ending::found,
                                 "the same after preprocessing as a unit in the cache"};
  }
  return rest;
}

}  // namespace kjit::exec
