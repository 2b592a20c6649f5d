#pragma once

#include <string>
#include <string_view>

#include "aot/artifact.hpp"

namespace kjit::aot {

/// A variant by its own name, or by its spec's name and parameters.
struct Query {
  std::string name;
  /// The text of a JSON object. Values are compared as they print, so "64" is 64.
  std::string params = "{}";
  /// Where a manifest has said which variant `name` is: its spec's name as written.
  std::string spec;
};

/// The query as text, such as "gemm n=64 k=128".
std::string describe(const Query& query);
/// A spec's name up to its first placeholder: "gemm" for "gemm_{{ n }}".
std::string_view short_name(std::string_view spec);
/// Whether `name` stands for the spec: it is the name as written, or the short one.
bool names_spec(std::string_view name, std::string_view spec);
/// Whether a glob of --only matches a variant's name, or its spec's as written or short.
bool selects(const std::string& glob, const std::string& name, const std::string& spec);
/// Whether two parameter values are equal, or print alike, as "64" and 64 do.
bool is_same_value(const nlohmann::ordered_json& one, const nlohmann::ordered_json& other);
/// One phrase for each of the `wanted` parameters that `held` lacks or has another value for, such
/// as "n is 64, not 128". Both are JSON objects; throws Fault::usage where one is not.
Strings differences(const std::string& wanted, const std::string& held);
/// Like `differences`, for only the parameters that both have.
Strings contradictions(const std::string& wanted, const std::string& held);
/// The sum of the gaps between the numbers that both have.
double numeric_distance(const std::string& wanted, const std::string& held);
/// The names of the parameters that differ between two variants.
Strings varying_params(const std::string& one, const std::string& other);

}  // namespace kjit::aot
