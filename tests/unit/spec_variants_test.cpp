#include "spec/expand.hpp"
#include "support.hpp"

namespace kjit {
namespace {

/// Expands manifests whose specs are built from m.c, as if the toolkit were CUDA 12.8.
struct Expansion {
  Expansion() { dir.write("m.c"); }

  std::vector<Variant> of_manifest(std::string_view text, const Archs& archs = {{"sm_90a"}}) {
    specs = spec::parse_manifest(text, dir / "m.json");
    std::vector<Variant> variants;
    for (const auto& spec : specs) {
      append(variants, expander.expand(spec, archs, false));
    }
    return variants;
  }

  /// `members` are those of one spec, other than its sources.
  std::vector<Variant> of_spec(const std::string& members, const Archs& archs = {{"sm_90a"}}) {
    return of_manifest(R"({"sources": ["m.c"], )" + members + "}", archs);
  }

  /// Each variant's name and its -D flags.
  static Strings summary(const std::vector<Variant>& variants) {
    Strings lines;
    for (const auto& variant : variants) {
      std::string& line = lines.emplace_back(variant.name);
      for (const auto& define : variant.defines) {
        line += " " + define.value;
      }
    }
    return lines;
  }

  /// The variants 1a, 1b, 2a and 2b, less what the rules exclude.
  std::vector<Variant> excluding(const std::string& rules) {
    return of_spec(R"("name": "m_{{ n }}{{ t }}", "matrix": {"n": [1, 2], "t": ["a", "b"]},
                      "params": {"d": "{{ n * 2 }}"}, "exclude": [)" +
                   rules + "]");
  }

  TestDirectory dir;
  Environment environment{Variables{}};
  Disk disk;
  spec::Expander expander{[](Vendor, compiler::Engine) { return "12.8.93"; }, environment, disk};
  std::vector<Spec> specs;
};

/// The JSON list of the numbers from 0 to count - 1.
std::string axis_of(int count) {
  Strings values;
  for (int i = 0; i < count; ++i) {
    values.push_back(std::to_string(i));
  }
  return "[" + join(values, ",") + "]";
}

TEST_CASE_METHOD(Expansion, "A name without placeholders gets the parameters in order", "[spec]") {
  CHECK(summary(of_spec(R"("name": "m", "matrix": {"z": [1, 2], "a": ["x"]},
                           "defines": {"V": "{{ z }}"})")) ==
        Strings{"m_z_1_a_x -DV=1", "m_z_2_a_x -DV=2"});
}

TEST_CASE_METHOD(Expansion, "A matrix's values may be objects", "[spec]") {
  CHECK(summary(of_spec(R"("name": "t{{ tile.m }}", "defines": {"V": "{{ tile.m * tile.n }}"},
                           "matrix": {"tile": [{"m": 1, "n": 2}, {"m": 3, "n": 4}]})")) ==
        Strings{"t1 -DV=2", "t3 -DV=12"});
}

TEST_CASE_METHOD(Expansion, "Expressions give whole numbers and see the variant", "[spec]") {
  const Variables values{{"div(7, 2)", "3"},
                         {"ceil_div(7, 2)", "4"},
                         {"ceil_div(8, 2)", "4"},
                         {"align(17, 16)", "32"},
                         {"align(32, 16)", "32"},
                         {"select(n > 4, 10, 20)", "10"},
                         {"select(n > 8, 10, 20)", "20"},
                         {"min([div(100, n), 16])", "12"},
                         {"n / 2", "4"},
                         {"n / 16", "0.5"},
                         {"n * 1073741824", "8589934592"},
                         {"n > 4", "true"},
                         {"name", "m"},
                         {"vendor", "cuda"}};
  for (const auto& [expression, value] : values) {
    const std::string defines = R"("defines": {"V": "({{ )" + expression + R"x( }})"})x";
    CHECK(summary(of_spec(R"("name": "m", "params": {"n": 8}, )" + defines)) ==
          Strings{"m -DV=(" + value + ")"});
  }
}

TEST_CASE_METHOD(Expansion, "Derived parameters go in order and keep their type", "[spec]") {
  CHECK(summary(of_spec(R"("name": "m{{ n }}", "matrix": {"n": [3, 5]},
                           "params": {"z": "{{ n * 2 }}", "a": "{{ z + 1 }}", "big": "{{ a > 9 }}",
                                      "label": "a{{ a }}"},
                           "defines": {"V": "{{ label }}:{{ select(big, 1, 0) }}"})")) ==
        Strings{"m3 -DV=a7:0", "m5 -DV=a11:1"});
}

TEST_CASE_METHOD(Expansion, "A condition holds only if all its parts do", "[spec]") {
  const auto holds = [&](const std::string& condition) {
    const std::string when = R"("when": [{"then": {"defines": {"V": 1}}, "if": )" + condition;
    return summary(of_spec(R"("name": "m", "params": {"n": 8}, )" + when + "}]",
                           {{"sm_80"}, {"sm_90a"}})) == Strings{"m -DV=1"};
  };
  CHECK(holds(R"({"arch": "sm_8*"})"));
  CHECK(holds(R"({"arch": "sm_90a"})"));
  CHECK(holds(R"({"toolkit": ">=9.2"})"));
  CHECK(holds(R"({"expr": "n > 4"})"));
  CHECK_FALSE(holds(R"({"arch": "gfx*"})"));
  CHECK_FALSE(holds(R"({"toolkit": ">=100.0"})"));
  CHECK_FALSE(holds(R"({"expr": "n > 8"})"));
  CHECK_FALSE(holds(R"({"arch": "sm_8*", "expr": "n > 8"})"));
}

TEST_CASE_METHOD(Expansion, "An exclusion that can match nothing is an error", "[spec]") {
  for (const std::string& rule :
       Strings{R"({"n": "1"})", R"({"n": 3})", R"({"n": []})", R"({"t": ["a", "c"]})",
               R"({"d": 3})", R"({"n": 1, "d": 4})", R"({"vendor": "nvidia"})",
               R"({"name": "m_3a"})", R"("n == \"1\"")", R"("n == 1 and t == \"c\"")"}) {
    CAPTURE(rule);
    CHECK_THAT(refusal([&] { excluding(R"({"n": 1, "t": "a"}, )" + rule); }),
               ContainsSubstring("exclude[1]") && ContainsSubstring("can match nothing"));
  }
}

TEST_CASE_METHOD(Expansion, "An exclusion does not reach listed variants", "[spec]") {
  const std::string members =
      R"("name": "m", "matrix": {"n": [1]}, "variants": [{"n": 3}], "exclude": [{"n": 3}])";
  CHECK_THAT(refusal([&] { of_spec(members); }), ContainsSubstring("can match nothing"));
}

TEST_CASE_METHOD(Expansion, "An exclusion may be for another build or a lookup", "[spec]") {
  CHECK(summary(excluding(R"({"vendor": "rocm"}, "toolkit_version == \"1\"", "n > 64", {"d": 4},
                             {"name": "m_1b"})")) == Strings{"m_1a"});
}

TEST_CASE_METHOD(Expansion, "An exclusion in the defaults need match in only one spec", "[spec]") {
  CHECK(summary(of_manifest(R"({"defaults": {"sources": ["m.c"], "exclude": [{"n": 3}]}, "specs": [
                                  {"name": "a{{ n }}", "matrix": {"n": [1, 2]}},
                                  {"name": "b{{ n }}", "matrix": {"n": [1, 3]}}]})")) ==
        Strings{"a1", "a2", "b1"});
}

TEST_CASE_METHOD(Expansion, "A null in a name is an error unless it is excluded", "[spec]") {
  const Variables fields{{"name", R"("name": "m_{{ t }}")"},
                         {"filename", R"("name": "m", "filename": "m_{{ t }}")"}};
  for (const auto& [field, naming] : fields) {
    const std::string members = naming + R"(, "matrix": {"t": ["a", null]})";
    CHECK_THAT(refusal([&] { of_spec(members); }),
               ContainsSubstring(field + ": a placeholder is null"));
    CHECK(of_spec(members + R"(, "exclude": [{"t": null}])").size() == 1);
  }
}

TEST_CASE_METHOD(Expansion, "The limit on work counts the units of all variants", "[spec]") {
  const std::string spec = fmt::format(
      R"({{"name": "m", "matrix": {{"n": {0}}},
           "sources": [{{"path": "m.c", "matrix": {{"a": {0}, "b": {1}}}}}])",
      axis_of(300), axis_of(200));
  CHECK_THAT(refusal([&] { of_manifest(spec + "}"); }),
             ContainsSubstring("units to compile, and the limit is fewer than 100000"));
}

}  // namespace
}  // namespace kjit
