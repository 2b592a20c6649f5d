// The step of Triton variants. Each has its own imports, and is published as soon as it is done.
#include "build/step.hpp"
#include "toolchain/triton.hpp"

namespace kjit {
namespace {

/// Code that reaches outside the roots does so from where they lie, so its result holds only there.
void tie_to_roots(Facts& facts, const Roots& roots, Disk& disk) {
  if (std::ranges::none_of(facts, [](const Fact& fact) { return fact.path.starts_with('/'); })) {
    return;
  }
  for (const auto& root : roots.items) {
    if (root.name != kGeneratedRoot) {
      facts.push_back({Fact::Is::located, root.name, hash(disk.real(root.path))});
    }
  }
}

}  // namespace

void Step::compile_triton(const Indices& open) {
  std::vector<TritonJob> jobs;
  for (const auto goal : open) {
    jobs.push_back(wire::decode<TritonJob>(action_.goals[goal].arguments[0]).value_or(TritonJob{}));
  }
  ++report_.work.compiles;
  const auto take = [&](std::size_t job, TritonResult result) {
    if (!result.error.empty()) {
      workspace_.log = result.log;
      workspace_.out_of_memory = result.out_of_memory;
      return fail(open[job], {Fault::failed, result.error});
    }
    Recorder recorder = recorder_;
    recorder.add_files(result.reads);
    if (!inputs_held(recorder, {open[job]})) {
      return;
    }
    Facts facts = recorder.facts();
    tie_to_roots(facts, action_.roots, disk_);
    Entry entry;
    entry.log = result.log;
    if (!contains(report_.warnings, entry.log)) {
      report_.warnings += entry.log;
    }
    entry.contents = contents_of(result.code.bytes, false);
    entry.contents.kernels = std::move(result.code.kernels);
    publish(open[job], std::move(entry), facts, result.code.bytes);
  };
  run_triton(order_.toolchain, action_.roots, jobs, action_.unit.stage, workspace_, take);
  report_.warnings = order_.shown_roots.reveal(report_.warnings);
}

}  // namespace kjit
