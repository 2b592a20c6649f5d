// The step of Triton variants. Each has its own imports, and is published as soon as it is done.
#include "compiler/triton/backend.hpp"
#include "exec/runner.hpp"

namespace kjit::exec {
namespace {

/// Python code that reads outside the path map may do so relative to where it lies, so its result
/// holds only while the roots stay at their real paths.
void tie_to_roots(cache::Dependencies& deps, const PathMap& paths, Disk& disk) {
  const auto is_outside = [](const Dependency& dep) { return dep.path.starts_with('/'); };
  const bool reaches_outside = std::ranges::any_of(deps, is_outside);
  for (const auto& root : paths.items) {
    if (reaches_outside && root.name != kGeneratedRoot) {
      deps.push_back({Dependency::Is::located, root.name, hash(disk.real(root.path))});
    }
  }
}

}  // namespace

void StepRunner::compile_triton(const Indices& open) {
  std::vector<compiler::TritonJob> jobs;
  for (const auto goal : open) {
    jobs.push_back(wire::decode<compiler::TritonJob>(step_.goals[goal].arguments[0])
                       .value_or(compiler::TritonJob{}));
  }
  ++result_.work.compiles;
  const auto take = [&](std::size_t job, compiler::TritonResult result) {
    if (!result.error.empty()) {
      workspace_.log = result.log;
      workspace_.out_of_memory = result.out_of_memory;
      return fail(open[job], {Fault::failed, result.error});
    }
    compiler::Recorder recorder = recorder_;
    recorder.add_files(result.reads);
    if (!inputs_held(recorder, {open[job]})) {
      return;
    }
    cache::Dependencies deps = recorder.deps();
    tie_to_roots(deps, step_.paths, disk_);
    Entry entry;
    entry.log = result.log;
    if (!contains(result_.warnings, entry.log)) {
      result_.warnings += entry.log;
    }
    entry.contents = contents_of(result.code.bytes, false);
    entry.contents.kernels = std::move(result.code.kernels);
    publish(open[job], std::move(entry), deps, result.code.bytes);
  };
  compiler::run_triton(request_.toolchain, step_.paths, jobs, step_.unit.stage, workspace_, take);
  result_.warnings = request_.shown_paths.unmap(result_.warnings);
}

}  // namespace kjit::exec
