#include "spec/expression.hpp"

#include <fmt/format.h>

#include <cmath>
#include <inja/inja.hpp>
#include <numeric>
#include <unordered_map>

#include "util/text.hpp"

namespace kjit::spec {
namespace {

using Operation = inja::FunctionStorage::Operation;
using Expression = std::shared_ptr<inja::ExpressionNode>;

constexpr double kLargestExact = 9e15;
constexpr std::int64_t kMostIterations = 1'000'000;
constexpr std::size_t kMostOperators = 500;

template <class Json>
bool is_whole(const Json& value) {
  if (!value.is_number_float()) {
    return value.is_number();
  }
  const double number = value.template get<double>();
  return number == std::floor(number) && std::abs(number) < kLargestExact;
}

template <class Json>
Json without_point_zero(Json value) {
  if (value.is_structured()) {
    for (auto& part : value) {
      part = without_point_zero(std::move(part));
    }
  }
  return value.is_number_float() && is_whole(value) ? Json(value.template get<std::int64_t>())
                                                    : value;
}

std::int64_t whole(const Scope* value) {
  if (!is_whole(*value) || std::abs(value->get<double>()) > 4e18) {
    throw std::domain_error(value->dump() + " is not a whole number below 4e18");
  }
  return value->get<std::int64_t>();
}

std::int64_t divisor(const Scope* value) {
  if (whole(value) == 0) {
    throw std::domain_error("division by zero");
  }
  return whole(value);
}

std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
std::int64_t ceil_div(const inja::Arguments& args) {
  return -floor_div(-whole(args[0]), divisor(args[1]));
}

/// The first argument, which must be a non-empty list: inja would read past the end of an empty
/// one.
const Scope& filled_list(const inja::Arguments& args) {
  if (!args.at(0)->is_array() || args[0]->empty()) {
    throw std::domain_error("expected a list with members, not " + args[0]->dump());
  }
  return *args[0];
}

/// inja's own lists hold only literals, so each becomes a call of `list`.
std::string with_list_calls(std::string_view tag) {
  std::string result;
  bool quoted = false;
  int objects = 0;
  for (std::size_t i = 0; i < tag.size(); ++i) {
    const char c = tag[i];
    objects += quoted ? 0 : c == '{' ? 1 : c == '}' ? -1 : 0;
    if (quoted && c == '\\') {
      result += tag.substr(i++, 2);
    } else if (quoted || objects > 0 || (c != '[' && c != ']')) {
      quoted = quoted != (c == '"');
      result += c;
    } else if (tag.substr(i, 2) == "[]") {
      result += tag.substr(i++, 2);
    } else if (c == '[' && i > 0 && (is_word(tag[i - 1]) || tag[i - 1] == ')')) {
      throw std::domain_error("inja has no indexing with []; write at(list, index) or list.0");
    } else {
      result += c == '[' ? "list(" : ")";
    }
  }
  return result;
}

/// Rewrites a template for inja. Its parser and renderer recurse once for each operator and open
/// block, so too many of those are refused.
std::string prepared(std::string_view text) {
  std::string result;
  std::size_t done = 0;
  std::size_t blocks = 0;
  for (auto open = text.find('{'); open != std::string_view::npos && open + 1 < text.size();
       open = text.find('{', open + 1)) {
    if (text[open + 1] != '{' && text[open + 1] != '%') {
      continue;
    }
    const auto close =
        std::min(text.find(text[open + 1] == '{' ? "}}" : "%}", open + 2), text.size());
    const auto tag = text.substr(open + 2, close - open - 2);
    const auto words = split(tag, " -\t\n");
    if (text[open + 1] == '%' && !words.empty()) {
      blocks += is_one_of(words[0], {"if", "for", "block"}) ? 1 : 0;
      blocks -= words[0].starts_with("end") && blocks > 0 ? 1 : 0;
    }
    const auto operators =
        std::ranges::count_if(tag, [](char c) { return contains("([{+-*/%^<>=|", {&c, 1}); });
    if (blocks > kMostOperators || static_cast<std::size_t>(operators) > kMostOperators ||
        words.size() > 20 * kMostOperators) {
      throw std::domain_error(
          fmt::format("more than the limit of {} operators or open blocks", kMostOperators));
    }
    result.append(text.substr(done, open + 2 - done)).append(with_list_calls(tag));
    done = open = close;
  }
  return result.append(text.substr(done));
}

}  // namespace

std::string print(const Value& value) {
  if (value.is_string()) {
    return value;
  }
  return value.is_null() ? "" : without_point_zero(value).dump();
}

bool has_placeholder(std::string_view text) { return contains(text, "{{") || contains(text, "{%"); }

bool is_true(const Value& value) {
  if (value.is_string()) {
    return !is_one_of(trim(value.get_ref<const std::string&>()), {"", "0", "false"});
  }
  return value.is_boolean() ? value.get<bool>() : value.is_number() ? value != 0 : !value.empty();
}

struct Renderer::Engine {
  Engine() {
    // At the start of a line, ## is the preprocessor's.
    environment.set_line_statement("\x01\x02");
    environment.set_search_included_templates_in_files(false);
    environment.add_callback(
        "div", 2, [](auto& args) { return floor_div(whole(args[0]), divisor(args[1])); });
    environment.add_callback("ceil_div", 2, ceil_div);
    environment.add_callback("list", [](auto& args) {
      Scope list = Scope::array();
      for (const Scope* member : args) {
        list.push_back(*member);
      }
      return list;
    });
    environment.add_callback("align", 2,
                             [](auto& args) { return ceil_div(args) * whole(args[1]); });
    environment.add_callback("select", 3,
                             [](auto& args) { return *args[is_true(*args[0]) ? 1 : 2]; });
  }

  /// What takes the place of an operation that inja would crash on, or nothing.
  inja::CallbackFunction checked(Operation operation) {
    switch (operation) {
      case Operation::Modulo:
        return [](auto& args) { return whole(args.at(0)) % divisor(args.at(1)); };
      case Operation::DivisibleBy:
        return [](auto& args) { return whole(args.at(0)) % divisor(args.at(1)) == 0; };
      case Operation::Min:
        return [](auto& args) { return *std::ranges::min_element(filled_list(args)); };
      case Operation::Max:
        return [](auto& args) { return *std::ranges::max_element(filled_list(args)); };
      case Operation::First:
        return [](auto& args) { return filled_list(args).front(); };
      case Operation::Last:
        return [](auto& args) { return filled_list(args).back(); };
      case Operation::Range:
        return [this](auto& args) {
          const auto count = std::max<std::int64_t>(whole(args.at(0)), 0);
          iterations += count;
          if (iterations > kMostIterations) {
            throw std::domain_error("the ranges have more than a million members");
          }
          std::vector<int> range(static_cast<std::size_t>(count));
          std::iota(range.begin(), range.end(), 0);
          return range;
        };
      default:
        return {};
    }
  }

  void patch(const Expression& expression) {
    auto* function = dynamic_cast<inja::FunctionNode*>(expression.get());
    if (function == nullptr) {
      return;
    }
    for (const auto& argument : function->arguments) {
      patch(argument);
    }
    if (function->operation == Operation::AtId && function->arguments.size() == 2) {
      const auto* member = dynamic_cast<inja::DataNode*>(function->arguments[1].get());
      if (member == nullptr) {
        throw std::domain_error("a name must follow '.'");
      }
      function->arguments[1] =
          std::make_shared<inja::LiteralNode>(Scope(member->name).dump(), member->pos);
      function->operation = Operation::At;
    } else if (auto callback = checked(function->operation)) {
      function->callback = std::move(callback);
      function->operation = Operation::Callback;
    }
  }

  /// Patches every expression of a block, and routes each printed value through `printed`.
  void patch(inja::BlockNode& block) {
    for (const auto& node : block.nodes) {
      if (auto* placeholder = dynamic_cast<inja::ExpressionListNode*>(node.get())) {
        if (!placeholder->root) {
          throw std::domain_error("a placeholder is empty");
        }
        patch(placeholder->root);
        auto wrapper = std::make_shared<inja::FunctionNode>("", placeholder->pos);
        wrapper->arguments = {placeholder->root};
        wrapper->callback = [this](auto& args) {
          printed_null = printed_null || args[0]->is_null();
          return printed = without_point_zero(*args[0]);
        };
        placeholder->root = wrapper;
      } else if (auto* loop = dynamic_cast<inja::ForStatementNode*>(node.get())) {
        patch(loop->condition.root);
        patch(loop->body);
      } else if (auto* branch = dynamic_cast<inja::IfStatementNode*>(node.get())) {
        patch(branch->condition.root);
        patch(branch->true_statement);
        patch(branch->false_statement);
      } else if (auto* assignment = dynamic_cast<inja::SetStatementNode*>(node.get())) {
        patch(assignment->expression.root);
      } else if (dynamic_cast<inja::TextNode*>(node.get()) == nullptr) {
        throw std::domain_error("include, extends and block need a .jinja template");
      }
    }
  }

  const inja::Template& parse(const std::string& text) {
    auto found = templates.find(text);
    if (found == templates.end()) {
      inja::Template parsed = environment.parse(prepared(text));
      patch(parsed.root);
      found = templates.emplace(text, std::move(parsed)).first;
    }
    return found->second;
  }

  std::string render(const std::string& text, const Scope& scope, Place place, bool is_file) {
    try {
      iterations = 0;
      return environment.render(parse(text), scope);
    } catch (const inja::InjaError& error) {
      place.line = is_file ? std::max<std::size_t>(error.location.line, 1) : place.line;
      const auto quoted = split(error.message, "'");
      if (!error.message.starts_with("variable '") || quoted.size() < 2) {
        throw place.error(error.message);
      }
      const Strings known = keys_of(scope);
      const std::string guess = suggest(quoted[1], known);
      throw place.error(fmt::format("'{}' is undefined", quoted[1]),
                        guess.empty() ? "the names here are " + join(known, ", ") : guess);
    } catch (const std::exception& error) {
      throw place.error(error.what());
    }
  }

  inja::Environment environment;
  std::unordered_map<std::string, inja::Template> templates;
  Scope printed;
  bool printed_null = false;
  std::int64_t iterations = 0;
};

Renderer::Renderer() : engine_(std::make_unique<Engine>()) {}
Renderer::~Renderer() = default;

Value Renderer::evaluate(const std::string& text, const Scope& scope, const Place& place) {
  if (!has_placeholder(text)) {
    return text;
  }
  std::string rendered = engine_->render(text, scope, place, false);
  const auto& nodes = engine_->parse(text).root.nodes;
  const bool is_placeholder =
      nodes.size() == 1 && dynamic_cast<inja::ExpressionListNode*>(nodes[0].get()) != nullptr;
  return is_placeholder ? Value(engine_->printed) : Value(std::move(rendered));
}

Value Renderer::evaluate(const Node& node, const Scope& scope) {
  if (node.value.is_string()) {
    return evaluate(node.text(), scope, *node.place);
  }
  Value result = without_point_zero(node.value);
  for (const auto& child : node.children) {
    (result.is_object() ? result[child.key] : result.emplace_back()) = evaluate(child, scope);
  }
  return result;
}

std::string Renderer::name(const Node& node, const Scope& scope) {
  engine_->printed_null = false;
  std::string text = print(evaluate(node, scope));
  if (engine_->printed_null) {
    node.refuse(fmt::format("a placeholder is null, which leaves a gap in the name '{}'", text),
                R"(give the parameter a value, or write {{ select(x, x, "none") }})");
  }
  return text;
}

bool Renderer::holds(const Node& condition, const Scope& scope) {
  const std::string& text = condition.text();
  return is_true(
      evaluate(contains(text, "{{") ? text : "{{ " + text + " }}", scope, *condition.place));
}

std::string Renderer::render_file(const std::string& text, const Scope& scope,
                                  const std::string& path) {
  return engine_->render(text, scope, {path, 1, ""}, true);
}

}  // namespace kjit::spec
