#include "exec/view.hpp"

#include <fmt/format.h>

#include "exec/batches.hpp"
#include "exec/executor.hpp"
#include "util/lock.hpp"
#include "util/path.hpp"

namespace kjit::exec {

View::View(compiler::ToolChoices tools, const cache::CachePlaces& cache,
           const Environment& variables)
    : environment(variables),
      store(cache, disk),
      toolchains(tools, environment, store, disk),
      maker(disk, cache::store_root(cache.writable)),
      python_(std::move(tools.python)) {}

std::shared_ptr<const cache::Stored> View::find(const Step& step) {
  return store.find(step.goals[0].key.digest(), {step.paths, step.tree.get()});
}

void View::refresh() {
  disk.refresh();
  store.refresh();
}

StepRequest View::request_for(const Step& step) {
  StepRequest request{step, toolchains.of(step.vendor, step.engine).toolchain, store.places(),
                      scratch_base(environment),
                      makes_text(step) ? without_shell_state(environment.all())
                                       : compiler::compiler_environment(environment)};
  request.shown_paths = step.paths;
  request.planned_ns = wall_clock_ns();
  request.build_id = disk.build_id();
  // Jinja2, Triton and the compilers that are libraries tell for themselves what they read.
  request.observes = step.kind == Step::Kind::generate ||
                     (step.kind != Step::Kind::render && step.engine == compiler::Engine::driver);
  if (makes_text(step)) {
    request.environment["PYTHONDONTWRITEBYTECODE"] = "1";
    request.environment["PATH"] = compiler::compiler_environment(environment)["PATH"];
  }
  if (step.kind == Step::Kind::render) {
    Disk unrecorded;
    request.step.command =
        compiler::find_pythons(python_, environment, unrecorded, "a .jinja template",
                               "pass --python, or use an .inja template");
  }
  if (!step.tree) {
    return request;
  }

  std::string& generated =
      std::ranges::find(request.step.paths.items, kGeneratedRoot, &Root::name)->path;
  if (step.unit.line_info) {
    generated = keep_sources(step);
    return request;
  }
  if (!scratch_) {
    scratch_.emplace(request.scratch_base);
  }
  // Steps read a private copy: another build may be rewriting the one in the output directory.
  const auto [copy, is_new] =
      trees_.try_emplace(step.tree, fmt::format("{}/{}", scratch_->path(), trees_.size()));
  if (is_new) {
    for (const auto& [name, text] : step.tree->files) {
      write_file(path::join(copy->second, name), text);
    }
  }

  generated = copy->second;
  return request;
}

std::string View::keep_sources(const Step& step) {
  if (!step.tree || !step.unit.line_info || store.places().writable.empty()) {
    return {};
  }
  const std::string root = cache::store_root(store.places().writable);
  std::string directory = lasting_directory(root, *step.tree);
  for (const auto& [name, text] : step.tree->files) {
    const std::string file = path::join(directory, name);
    if (try_read_file(file) != text) {
      store.prepare_to_write();
      replace_file(file, text, root + "/tmp");
    }
  }
  return directory;
}

Outcome View::run(Step step, bool impatient) {
  constexpr int kMostTries = 8;
  maker.identify(step);
  store.prepare_to_write();
  const Locks locks(store.lock_file());
  const auto request = [&](const Step& wanted) {
    StepRequest made = request_for(wanted);
    made.impatient = impatient;
    return made;
  };
  Executor executor({}, {request, [](const Step&) { return guess_other(); },
                         [&](const Digest& lock) { return locks.is_taken(lock); },
                         [](const Step&, const StepResult&, const Span&) {}});
  ThisProcess workers;
  for (int tries = 1;; ++tries) {
    executor.add({step});
    executor.run(workers);
    store.forget(step.goals[0].key.digest());
    const Outcome& outcome = *executor.outcome(step.goals[0].id);
    if (outcome.ending != Outcome::Ending::changed || tries == kMostTries) {
      return outcome;
    }
  }
}

std::pair<Entry, std::string> View::make(const Step& step) {
  const Goal& goal = step.goals[0];
  const auto fetch = [&] { return store.fetch(goal.key.digest(), {step.paths, step.tree.get()}); };
  auto found = fetch();
  if (!found) {
    if (const Outcome outcome = run(step); outcome.ending == Outcome::Ending::failed) {
      throw Error(Fault::failed,
                  fmt::format("{}: {}\n{}", goal.label, outcome.reason, outcome.log));
    }
    refresh();
    found = fetch();
  }
  if (!found) {
    throw Error(Fault::failed, fmt::format("{}: its inputs keep changing", goal.label));
  }
  return {found->first->entry, std::move(found->second)};
}

}  // namespace kjit::exec
