#include "build/orders.hpp"

#include <fmt/format.h>

#include "base/glob.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "build/step.hpp"

namespace kjit {

Order OrderWriter::write(const Action& action) {
  const Environment& environment = project_.environment;
  Order order{action, project_.toolchains.of(action.vendor, action.engine).toolchain,
              project_.store.places(), scratch_base(environment),
              makes_text(action) ? without_shell_state(environment.all())
                                 : compiler_environment(environment)};
  order.shown_roots = action.roots;
  order.planned_ns = wall_clock_ns();
  order.moment = project_.disk.moment();
  // Jinja2, Triton and the compilers that are libraries tell for themselves what they read.
  order.observes = action.kind == Action::Kind::generate ||
                   (action.kind != Action::Kind::render && action.engine == Engine::driver);
  if (makes_text(action)) {
    order.environment["PYTHONDONTWRITEBYTECODE"] = "1";
    order.environment["PATH"] = compiler_environment(environment)["PATH"];
  }
  if (action.kind == Action::Kind::render) {
    Disk disk;
    order.action.command =
        find_pythons(project_.request.tools.python, environment, disk, "a .jinja template",
                     "pass --python, or use an .inja template");
  }
  if (!action.tree) {
    return order;
  }

  std::string& generated =
      std::ranges::find(order.action.roots.items, kGeneratedRoot, &Root::name)->path;
  if (action.unit.line_info) {
    generated = keep_sources(action);
    return order;
  }
  if (!scratch_) {
    scratch_.emplace(order.scratch_base);
  }
  // Steps read a private copy: another build may be rewriting the one in the output directory.
  const auto [copy, is_new] = trees_.try_emplace(
      action.tree.get(), action.tree, fmt::format("{}/{}", scratch_->path(), trees_.size()));
  if (is_new) {
    for (const auto& [name, text] : action.tree->files) {
      write_file(path::join(copy->second.second, name), text);
    }
  }

  generated = copy->second.second;
  return order;
}

std::string OrderWriter::keep_sources(const Action& action) {
  if (!action.tree || !action.unit.line_info || project_.store.places().writable.empty()) {
    return {};
  }
  const std::string store = store_root(project_.store.places().writable);
  std::string directory = lasting_directory(store, *action.tree);
  for (const auto& [name, text] : action.tree->files) {
    const std::string file = path::join(directory, name);
    if (try_read_file(file) != text) {
      project_.store.prepare_to_write();
      replace_file(file, text, store + "/tmp");
    }
  }
  return directory;
}

std::pair<Entry, std::string> make_now(Project& project, Action action) {
  constexpr int kMostTries = 8;
  project.planner.identify(action);
  const Goal& goal = action.goals[0];
  OrderWriter orders(project);
  Suspects suspects;
  bool is_observable = true;
  for (int tries = 0; tries < kMostTries; ++tries) {
    if (auto found = project.store.fetch(goal.key.digest(), {action.roots, action.tree.get()})) {
      return {found->first->entry, std::move(found->second)};
    }
    project.store.prepare_to_write();
    Order order = orders.write(action);
    order.suspects = suspects;
    order.observes = order.observes && is_observable;
    const Report report = Step(order, -1).run();
    const Outcome& outcome = report.outcomes[0];
    suspects = report.suspects;
    is_observable = is_observable && !report.is_disturbed;
    if (outcome.ending == Outcome::Ending::busy) {
      Locks(project.store.lock_file()).take(outcome.lock, goal.label);
    } else if (outcome.ending == Outcome::Ending::failed ||
               outcome.ending == Outcome::Ending::out_of_memory) {
      throw Error(Fault::failed,
                  fmt::format("{}: {}\n{}", goal.label, outcome.reason, outcome.log));
    }
    project.refresh();
  }
  throw Error(Fault::failed, fmt::format("{}: its inputs keep changing", goal.label));
}

void try_generator(Project& project, Action action) {
  log::debug("{}: running it again, since the environment is another", action.goals[0].label);
  try {
    project.planner.identify(action);
    project.store.prepare_to_write();
    OrderWriter orders(project);
    Order order = orders.write(action);
    order.impatient = true;
    Step(order, -1).run();
    project.store.forget(action.goals[0].key.digest());
  } catch (const Error& error) {
    if (error.fault() == Fault::interrupted) {
      throw;
    }
    log::debug("{}", error.what());
  }
}

}  // namespace kjit
