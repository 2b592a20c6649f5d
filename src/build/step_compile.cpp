#include <fmt/format.h>

#include "build/step.hpp"
#include "plan/unity.hpp"
#include "toolchain/host.hpp"
#include "toolchain/stub.hpp"

namespace kjit {

using Ending = Outcome::Ending;

void Step::compile_failed(const Indices& open, const std::vector<Strings>& variants,
                          const Error& error) {
  for (const auto goal : open) {
    fail(goal, error);
  }
  if (action_.merged && !workspace_.out_of_memory && !workspace_.timed_out) {
    report_.outcomes[0] = {Ending::split};
  }
  if (open.size() == 1) {
    return;
  }

  const auto blamed = blamed_variants(action_.unit, variants, workspace_.log);
  if (blamed.empty() && !workspace_.out_of_memory && !workspace_.timed_out) {
    // What fails without any kernel fails for every variant.
    try {
      backend_.batch(order_.toolchain, action_.unit, workspace_)->translate({{}});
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
    report_.outcomes[open[i]] = {Ending::split,
                                 workspace_.out_of_memory ? "it ran out of memory" : error.what(),
                                 "", limit, blamed.contains(i)};
  }
}

void Step::compile(Indices open) {
  const Unit& unit = action_.unit;
  std::vector<Strings> variants;
  for (const auto goal : open) {
    variants.push_back(action_.goals[goal].arguments);
  }
  std::unique_ptr<Batch> batch;
  std::string object;
  try {
    ++report_.work.compiles;
    if (unit.product == Unit::Product::device_code) {
      batch = backend_.batch(order_.toolchain, unit, workspace_);
      batch->translate(variants);
    } else if (unit.language == Language::c || unit.language == Language::cxx) {
      object = host_compile(order_.toolchain, unit, workspace_);
    } else {
      object = backend_.compile(order_.toolchain, unit, workspace_);
    }
  } catch (const Error& error) {
    return compile_failed(open, variants, error);
  }
  recorder_.add_includes(workspace_.reads, unit.macros);
  if (!inputs_held(recorder_, open)) {
    return;
  }
  const Facts facts = recorder_.facts();
  const std::string shared_log = workspace_.log;
  report_.warnings = shared_log;
  for (std::size_t i = 0; i < open.size(); ++i) {
    workspace_.log.clear();
    std::optional<DeviceCode> code;
    try {
      code = batch ? batch->finish(i) : DeviceCode{object, {}};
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
    if (batch) {
      entry.contents = contents_of(code->bytes, false);
    }
    entry.contents.kernels = std::move(code->kernels);
    for (auto& kernel : entry.contents.kernels) {
      kernel.arch = unit.archs[0].name;
    }
    publish(open[i], std::move(entry), facts, code->bytes);
  }
  report_.warnings = order_.shown_roots.reveal(report_.warnings);
}

}  // namespace kjit
