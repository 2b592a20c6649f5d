// The parts from which the schema of a manifest is put together. A check throws Fault::usage.
#pragma once

#include <functional>
#include <map>

#include "base/text.hpp"
#include "spec/node.hpp"

namespace kjit::schema {

using Check = std::function<void(const Node&)>;
using Fields = std::map<std::string, Check>;

/// `what` is what was expected, such as "a string".
void expect(const Node& node, bool holds, std::string_view what);

void anything(const Node& node);
void text(const Node& node);
/// This and `count` also take a string with a placeholder.
void boolean(const Node& node);
void count(const Node& node);
void scalar(const Node& node);

Check list_of(const Check& check);
Check object_of(const Check& check);
Check one_of(const Strings& choices);
Check record(const Fields& fields, const Strings& required = {});
Check text_or(const Check& check);

}  // namespace kjit::schema
