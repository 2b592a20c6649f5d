#include "spec/schema.hpp"

#include <fmt/format.h>

#include <functional>
#include <map>

#include "base/text.hpp"
#include "spec/version.hpp"
#include "target/flags.hpp"

namespace kjit {
namespace {

using Check = std::function<void(const Node&)>;
using Fields = std::map<std::string, Check>;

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

Check record(const Fields& fields, const Strings& required = {}) {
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

void parameter(const Node& node) {
  if (!is_identifier(node.key)) {
    node.refuse("a parameter's name must be letters, digits and underscores");
  }
  if (is_one_of(node.key, {"name", "vendor", "arch", "toolkit_version"})) {
    node.refuse(fmt::format("kjit itself defines '{}'", node.key),
                "give the parameter another name");
  }
}

void axis(const Node& node) {
  parameter(node);
  expect(node, node.value.is_array(), "a list of values");
  if (node.children.empty()) {
    node.refuse("the list is empty, so there would be no variant");
  }
}

void version_range(const Node& node) {
  text(node);
  if (!is_version_range(node.text())) {
    node.refuse(fmt::format("'{}' is not a range of versions", node.text()),
                "write it like >=12.8 or >=12.4,<13");
  }
}

void flag(const Node& node) {
  text(node);
  if (sets_target(node.text())) node.refuse(fmt::format("'{}' sets a target", node.text()), kTargetFlagRemedy);
}

void unsupported(const Node& node) {
  node.refuse(fmt::format("'{}' is not supported by this version of kjit", node.key));
}

/// The fields that a `when` can add to.
Fields settings() {
  const Check texts = list_of(text);
  const Check source = record({{"path", text},
                               {"language", one_of({"cuda", "hip", "c++", "cpp", "c", "ptx"})},
                               {"matrix", object_of(axis)},
                               {"archs", texts},
                               {"defines", object_of(scalar)},
                               {"flags", list_of(flag)}},
                              {"path"});
  Fields fields{{"filename", text},
                {"sources", list_of(text_or(source))},
                {"generated", object_of(text)},
                {"generate", record({{"command", texts}, {"inputs", texts}})},
                {"params", object_of(parameter)},
                {"defines", object_of(scalar)},
                {"needs_device_linking", boolean},
                {"unity", [](const Node& node) {
                   if (!node.value.is_object()) {
                     return boolean(node);
                   }
                   record({{"groups", list_of(list_of(text))}, {"apart", list_of(text)}})(node);
                 }}};
  for (const char* key : {"kernels", "extra_cflags", "extra_cuda_cflags", "extra_hip_cflags",
                          "extra_ldflags", "extra_include_dirs", "extra_system_include_dirs"}) {
    // FlashInfer's specs hold None for a list that is not given.
    fields[key] = [check = contains(key, "flags") ? list_of(flag) : texts](const Node& node) {
      if (!node.value.is_null()) { check(node); }
    };
  }
  for (const char* key : {"rtc", "triton", "embed", "limits", "prebuilt"}) {
    fields[key] = unsupported;
  }
  return fields;
}

Check spec_check() {
  const Check condition =
      record({{"arch", text_or(list_of(text))}, {"toolkit", version_range}, {"expr", text}});
  Fields fields = settings();
  fields.insert({{"name", text},
                 {"output", one_of({"library", "device"})},
                 {"matrix", object_of(axis)},
                 {"exclude", list_of(text_or(object_of(anything)))},
                 {"variants", list_of(object_of(parameter))},
                 {"vendors", list_of(one_of({"cuda", "rocm"}))},
                 {"archs", list_of(text)},
                 {"when", list_of(record({{"if", condition}, {"then", record(settings())}},
                                         {"if", "then"}))}});
  return record(fields);
}

}  // namespace

void check_wrapper(const Node& root) {
  // First, since a newer format may well have keys that are unknown here.
  if (const Node* version = root.find("version")) {
    expect(*version, version->value.is_number_unsigned() && version->value != 0,
           "a version number");
    if (version->value > kManifestVersion) {
      version->refuse(fmt::format("version {} is newer than this kjit reads ({})",
                                  version->value.dump(), kManifestVersion),
                      "upgrade kjit");
    }
  }
  record({{"version", anything},
          {"$schema", text},
          {"defaults", check_spec},
          {"specs", list_of(anything)}},
         {"specs"})(root);
}

void check_spec(const Node& spec) {
  static const Check check = spec_check();
  check(spec);
}

}  // namespace kjit
