#include "spec/checks.hpp"

#include <fmt/format.h>

namespace kjit::schema {

void expect(const Node& node, bool holds, std::string_view what) {
  if (!holds) {
    node.refuse(fmt::format("expected {}, not {}", what,
                            node.value.is_array()    ? "a list"
                            : node.value.is_object() ? "an object"
                                                     : node.value.dump().substr(0, 80)));
  }
}

void anything(const Node& /*node*/) {}
void text(const Node& node) { expect(node, node.value.is_string(), "a string"); }
void boolean(const Node& node) {
  expect(node, node.value.is_boolean() || (node.value.is_string() && contains(node.text(), "{{")),
         "true or false");
}
void count(const Node& node) {
  expect(node,
         node.value.is_number_unsigned() || (node.value.is_string() && contains(node.text(), "{{")),
         "a whole number");
}

void scalar(const Node& node) {
  expect(node, !node.value.is_structured(), "a string, number, boolean or null");
}

Check list_of(const Check& check) {
  return [check](const Node& node) {
    expect(node, node.value.is_array(), "a list");
    std::ranges::for_each(node.children, check);
  };
}

Check object_of(const Check& check) {
  return [check](const Node& node) {
    expect(node, node.value.is_object(), "an object");
    std::ranges::for_each(node.children, check);
  };
}

Check one_of(const Strings& choices) {
  return [choices](const Node& node) {
    text(node);
    if (!has(choices, node.text())) {
      node.refuse(fmt::format("'{}' is not one of {}", node.text(), join(choices, ", ")),
                  suggest(node.text(), choices));
    }
  };
}

Check record(const Fields& fields, const Strings& required) {
  return [fields, required](const Node& node) {
    expect(node, node.value.is_object(), "an object");
    for (const auto& member : node.children) {
      if (const auto field = fields.find(member.key); field != fields.end()) {
        field->second(member);
        continue;
      }
      Strings known;
      for (const auto& field : fields) {
        known.push_back(field.first);
      }
      const std::string guess = suggest(member.key, known);
      member.refuse(fmt::format("unknown key '{}'", member.key),
                    guess.empty() ? "the keys here are " + join(known, ", ") : guess);
    }
    for (const auto& key : required) {
      if (node.find(key) == nullptr) {
        node.refuse(fmt::format("'{}' is missing", key));
      }
    }
  };
}

Check text_or(const Check& check) {
  return [check](const Node& node) {
    if (!node.value.is_string()) {
      check(node);
    }
  };
}

}  // namespace kjit::schema
