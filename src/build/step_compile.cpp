#include <fmt/format.h>

#include "base/path.hpp"
#include "build/step.hpp"
#include "plan/unity.hpp"
#include "toolchain/macros.hpp"
#include "toolchain/observed_reads.hpp"
#include "toolchain/real_paths.hpp"
#include "toolchain/stub.hpp"

namespace kjit {
namespace {

using Ending = Outcome::Ending;

bool is_of_the_machine(const Workspace& workspace) {
  return workspace.out_of_memory || workspace.timed_out ||
         contains(workspace.log, "No space left") || contains(workspace.log, "quota exceeded");
}

/// Adds what the compile proper read beyond the preprocessor, such as a file of the assembler's.
/// False where that is only the toolchain's own.
bool add_later_reads(Reads& reads, const Reads& later) {
  const std::set<std::string> earlier(reads.files.begin(), reads.files.end());
  const auto is_news = [&](const std::string& file) {
    const auto holds_it = [&](const std::string& directory) {
      return path::is_under(file, directory);
    };
    const auto is_searched = [&](const SearchPath& search) {
      return std::ranges::any_of(search.directories, holds_it);
    };
    return !earlier.contains(file) &&
           (file.starts_with('/') ? std::ranges::none_of(later.search_paths, is_searched)
                                  : !is_toolchain_root(root_of(file)));
  };
  const bool has_news = later.exact != reads.exact || !later.unknown.empty() ||
                        std::ranges::any_of(later.files, is_news);
  if (has_news) {
    reads = later;
  }
  return has_news;
}

}  // namespace

Reads Step::as_logical(Reads reads) const {
  return unit_.line_info ? with_logical_paths(std::move(reads), action_.roots) : reads;
}

Reads Step::compile_reads() const {
  return as_logical(reads_of_tools(workspace_, order_.toolchain, action_.roots, false));
}

std::vector<Strings> Step::variants_of(const Indices& goals) const {
  std::vector<Strings> variants;
  for (const auto goal : goals) {
    variants.push_back(action_.goals[goal].arguments);
  }
  return variants;
}

std::optional<Facts> Step::facts_of_compile(const Reads& reads, const Indices& goals) {
  Recorder recorder = recorder_;
  const Strings macros = macros_in(unit_.dialect, unit_.flags);
  if (reads.exact) {
    recorder.add_files(reads);
  } else {
    recorder.add_includes(reads, macros, unit_.archs.empty() && !toolchain_.host_is_clang);
  }
  recorder.add_clocks(macros, has(toolchain_.features, kFixesDates));
  return inputs_held(recorder, goals) ? std::optional(recorder.facts()) : std::nullopt;
}

void Step::split_sources(const Error& error, bool preprocessed) {
  Entry entry;
  entry.groups =
      preprocessed ? split_group(unit_.sources, workspace_.log) : singles(unit_.sources.size());
  // Without a list of what the merged unit read, those of its sources stand in.
  for (const auto& source : preprocessed ? Strings{} : unit_.sources) {
    Unit alone = unit_;
    alone.sources = {source};
    alone.apart.clear();
    alone.preambles.clear();
    workspace_.log.clear();
    try {
      start_compilation(toolchain_, alone, workspace_)->preprocess({{}});
    } catch (const Error& own) {
      return fail(0, own);
    }
  }
  if (const auto facts = facts_of_compile(compile_reads(), {0})) {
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

  const auto blamed = blamed_variants(unit_, variants_of(open), workspace_.log);
  if (blamed.empty() && !workspace_.timed_out) {
    // What fails without any kernel fails for every variant.
    try {
      start_compilation(toolchain_, unit_, workspace_)->translate({{}});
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

void Step::compile(Indices open) {
  const Unit& unit = unit_;
  const auto compilation = start_compilation(toolchain_, unit, workspace_);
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
  Reads reads = preprocessed ? compile_reads() : Reads{};
  open = preprocessed ? take_twins(open, std::exchange(passes, {}), reads) : open;
  if (open.empty()) {
    return;
  }
  try {
    ++report_.work.compiles;
    compilation->translate(variants_of(open));
  } catch (const Error& error) {
    return compile_failed(open, error, preprocessed);
  }
  if (!preprocessed) {
    reads = compile_reads();
  } else if (const bool was_exact = reads.exact;
             add_later_reads(reads, compile_reads()) &&
             (was_exact == reads.exact || !reads.unknown.empty())) {
    twins_.clear();
  }
  const auto facts = facts_of_compile(reads, open);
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
