#pragma once

#include <memory>
#include <string>
#include <vector>

#include "store/entry.hpp"
#include "store/history.hpp"
#include "store/recorder.hpp"
#include "toolchain/backend.hpp"

namespace kjit {

/// Starts a key. Raise the recipe whenever kjit would make other bytes from the same fields.
inline Key new_key(const std::string& kind) {
  Key key;
  key.add("kind", kind);
  key.add("recipe", "2");
  return key;
}

constexpr const char* kGeneratorEnvironment = "generator's environment";

/// One entry that an action is to store.
struct Goal {
  Key key;
  /// Tells goals apart within a build: the key, and where its logical paths lead.
  Digest id;
  /// The same in every process that wants this entry, wherever its files lie.
  Digest lock;
  std::string label;
  Strings names;
  /// For device code: the name expressions. For Jinja2: the template and the names it sees.
  Strings arguments;
  KJIT_FIELDS(key, id, lock, label, names, arguments)
};

/// What one step does. Several goals share one pass of a compiler, or one Python process.
struct Action {
  enum class Kind : std::uint8_t { compile, link, generate, render };

  Kind kind = Kind::compile;
  Vendor vendor = Vendor::cuda;
  Engine engine = Engine::driver;
  std::vector<Goal> goals;
  Roots roots;
  /// The files whose content is in the keys.
  Facts known;
  Unit unit;
  bool plain = false;
  /// The unit is a unity group, whose failure is no error.
  bool merged = false;
  Link link;
  std::vector<Stored> objects;
  /// A generator's, or Python's.
  Strings command;
  KJIT_FIELDS(kind, vendor, engine, goals, roots, known, unit, plain, merged, link, objects,
              command)

  // The rest stays with the planning process.
  std::shared_ptr<const Tree> tree;
  /// Equal for actions that can be one; empty for an action that must stay alone.
  std::optional<Digest> batch;
  History::Name history;

  /// For each of the unit's flags, where it was written.
  std::vector<const Place*> flag_places;
};

inline bool makes_text(const Action& action) {
  return action.kind == Action::Kind::generate || action.kind == Action::Kind::render;
}

}  // namespace kjit
