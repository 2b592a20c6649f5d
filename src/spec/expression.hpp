#pragma once

#include <memory>
#include <string>

#include "spec/node.hpp"

namespace kjit::spec {

/// The names that expressions see.
using Scope = nlohmann::json;

/// Formats a value as a placeholder prints it: a whole number has no ".0", and null is empty.
std::string print(const Value& value);
/// Whether a text holds an inja expression or statement.
bool has_placeholder(std::string_view text);
bool is_true(const Value& value);

/// Renders with inja, parsing each distinct text once. Errors are Fault::usage at `place`.
class Renderer {
 public:
  Renderer();
  ~Renderer();

  /// A text that is one placeholder keeps the value's type; any other gives a string.
  Value evaluate(const std::string& text, const Scope& scope, const Place& place);
  /// Renders every string in the node.
  Value evaluate(const Node& node, const Scope& scope);
  /// Renders a name. A null placeholder would leave a gap in it, so that is an error here.
  std::string name(const Node& node, const Scope& scope);
  /// Evaluates a condition, which is an expression with or without its braces.
  bool holds(const Node& condition, const Scope& scope);
  /// Renders the text of a template file. Errors name the line in that file.
  std::string render_file(const std::string& text, const Scope& scope, const std::string& path);

 private:
  struct Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace kjit::spec
