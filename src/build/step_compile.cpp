#include <fmt/format.h>

#include "build/step.hpp"
#include "plan/unity.hpp"
#include "toolchain/fingerprint.hpp"
#include "toolchain/stub.hpp"

namespace kjit {
namespace {

using Ending = Outcome::Ending;

/// The key of what a goal is after preprocessing: its own, with the text in place of all that led
/// to the text.
Key twin_key(const Action& action, Key key, const Fingerprint& print,
             const std::vector<std::size_t>& markers) {
  std::erase_if(key.fields, [&](const auto& field) {
    const std::string file = field.first.starts_with("file ") ? field.first.substr(5) : "";
    return is_one_of(field.first, {"flags", "defines", "names kept apart"}) ||
           has(action.unit.sources, file) || root_of(file) == kGeneratedRoot;
  });
  key.add("flags", quote_words(flags_after_preprocessing(action.unit.flags)));
  std::string text = print.text.hex();
  for (const auto marker : markers) {
    text += marker < print.markers.size() ? print.markers[marker].hex() : "?";
  }
  key.add("preprocessed", text);
  return key;
}

bool is_of_the_machine(const Workspace& workspace) {
  return workspace.out_of_memory || workspace.timed_out ||
         contains(workspace.log, "No space left") || contains(workspace.log, "quota exceeded");
}

}  // namespace

std::vector<Strings> Step::variants_of(const Indices& goals) const {
  std::vector<Strings> variants;
  for (const auto goal : goals) {
    variants.push_back(action_.goals[goal].arguments);
  }
  return variants;
}

std::optional<Facts> Step::facts_of_compile(const Reads& reads, const Indices& goals) {
  Recorder recorder = recorder_;
  if (reads.exact) {
    recorder.add_files(reads);
  } else {
    recorder.add_includes(reads, action_.unit.macros);
  }
  return inputs_held(recorder, goals) ? std::optional(recorder.facts()) : std::nullopt;
}

void Step::split_sources(const Error& error, bool preprocessed) {
  Entry entry;
  entry.groups = preprocessed ? split_group(action_.unit.sources, workspace_.log)
                              : singles(action_.unit.sources.size());
  // Without a list of what the merged unit read, those of its sources stand in.
  for (const auto& source : preprocessed ? Strings{} : action_.unit.sources) {
    Unit alone = action_.unit;
    alone.sources = {source};
    alone.apart.clear();
    alone.preambles.clear();
    workspace_.log.clear();
    try {
      start_compilation(order_.toolchain, alone, workspace_)->preprocess({{}});
    } catch (const Error& own) {
      return fail(0, own);
    }
  }
  if (const auto facts = facts_of_compile(workspace_.reads, {0})) {
    publish(0, std::move(entry), *facts, "");
    report_.outcomes[0].reason =
        fmt::format("does not merge, since {:.200}", trim(order_.shown_roots.reveal(error.what())));
  }
}

void Step::compile_failed(const Indices& open, const Error& error, bool preprocessed) {
  for (const auto goal : open) {
    fail(goal, error);
  }
  if (action_.merged && !is_of_the_machine(workspace_)) {
    return split_sources(error, preprocessed);
  }
  if (open.size() == 1 || workspace_.out_of_memory) {
    return;
  }

  const auto blamed = blamed_variants(action_.unit, variants_of(open), workspace_.log);
  if (blamed.empty() && !workspace_.timed_out) {
    // What fails without any kernel fails for every variant.
    try {
      start_compilation(order_.toolchain, action_.unit, workspace_)->translate({{}});
    } catch (const Error& again) {
      if (again.fault() == Fault::interrupted) {
        throw;
      }
      return;
    }
  }
  for (std::size_t i = 0; i < open.size(); ++i) {
    const std::size_t limit = blamed.empty()       ? (open.size() + 1) / 2
                              : blamed.contains(i) ? 1
                                                   : open.size() - blamed.size();
    report_.outcomes[open[i]] = {Ending::split, report_.outcomes[open[i]].reason, "", limit,
                                 blamed.contains(i)};
  }
}

Step::Indices Step::take_twins(const Indices& open, const Strings& passes) {
  const bool is_nvcc = action_.vendor == Vendor::cuda && action_.unit.language == Language::gpu;
  const auto print = fingerprint(passes, action_.unit, is_nvcc);
  if (!print) {
    return open;
  }
  const auto variants = variants_of(open);
  std::optional<Facts> facts;
  Indices rest;
  for (std::size_t i = 0; i < open.size(); ++i) {
    const Key& key = twins_[open[i]] =
        twin_key(action_, action_.goals[open[i]].key, *print, markers_of(variants, i));
    if (!locks_.try_take(key.digest())) {
      report_.outcomes[open[i]].ending = Ending::busy;
      report_.outcomes[open[i]].lock = key.digest();
      continue;
    }
    auto twin = order_.force ? std::nullopt : store_.follow(key.digest());
    if (!twin) {
      rest.push_back(open[i]);
      continue;
    }
    if (!facts) {
      facts = facts_of_compile(workspace_.reads, open);
    }
    if (!facts) {
      return {};
    }
    twins_.erase(open[i]);
    publish(open[i], std::move(twin->first), *facts, twin->second);
    report_.outcomes[open[i]] = {Ending::found,
                                 "the same after preprocessing as a unit in the cache"};
  }
  return rest;
}

void Step::compile(Indices open) {
  const Unit& unit = action_.unit;
  const auto compilation = start_compilation(order_.toolchain, unit, workspace_);
  Strings passes;
  try {
    if (!action_.plain && unit.stage.empty() && unit.language != Language::ptx) {
      passes = compilation->preprocess(variants_of(open));
    }
  } catch (const Error& error) {
    ++report_.work.compiles;
    return compile_failed(open, error, false);
  }
  const bool preprocessed = !passes.empty();
  open = take_twins(open, std::exchange(passes, {}));
  if (open.empty()) {
    return;
  }
  try {
    ++report_.work.compiles;
    compilation->translate(variants_of(open));
  } catch (const Error& error) {
    return compile_failed(open, error, preprocessed);
  }
  const auto facts = facts_of_compile(workspace_.reads, open);
  const std::string shared_log = workspace_.log;
  report_.warnings = facts ? shared_log : "";
  for (std::size_t i = 0; facts && i < open.size(); ++i) {
    workspace_.log.clear();
    std::optional<Code> code;
    try {
      code = compilation->finish(i);
    } catch (const Error& error) {
      fail(open[i], error);
      continue;
    }
    if (!code) {
      report_.outcomes[open[i]] = {Ending::split, "its code could depend on the others", "", 1};
      continue;
    }
    Entry entry;
    entry.log = shared_log + workspace_.log;
    report_.warnings += workspace_.log;
    if (unit.product == Unit::Product::device_code) {
      entry.contents = contents_of(code->bytes, false);
    }
    entry.contents.kernels = std::move(code->kernels);
    for (auto& kernel : entry.contents.kernels) {
      kernel.arch = unit.archs[0].name;
    }
    publish(open[i], std::move(entry), *facts, code->bytes);
  }
  report_.warnings = order_.shown_roots.reveal(report_.warnings);
}

}  // namespace kjit
