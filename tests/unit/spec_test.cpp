#include "spec/expand.hpp"
#include "spec/expression.hpp"
#include "spec/schema.hpp"
#include "spec/version.hpp"
#include "support.hpp"

namespace kjit {
namespace {

/// A directory of sources, and the last manifest that was expanded in it.
struct Sources {
  Sources() {
    for (const char* name : {"a.cu", "b.cu", "k.cuh", "make.sh"}) {
      dir.write(name);
    }
    dir.write("t.inja", "{{ name }} {{ vendor }} {{ toolkit_version }}");
  }

  std::vector<Variant> expand(std::string_view text, const Archs& archs = {{"sm_90"}}) {
    specs = spec::parse_manifest(text, dir / "m.json");
    std::vector<Variant> variants;
    for (const auto& spec : specs) {
      append(variants, expander.expand(spec, archs, false));
    }
    spec::check_unique_names(variants);
    return variants;
  }

  std::string error_in(std::string_view text) {
    return replace_all(refusal([&] { expand(text); }), dir.path() + "/", "");
  }

  TestDirectory dir;
  Environment environment{Variables{{"HEADERS", "/opt/headers"}}};
  Disk disk;
  spec::Expander expander{[](Vendor, compiler::Engine) { return "12.8.93"; }, environment, disk};
  std::vector<Spec> specs;
};

std::string words(const Texts& texts) {
  std::string result;
  for (const auto& text : texts) {
    result += " " + text.value;
  }
  return result;
}

std::string describe(const Variant& variant) {
  std::string text = fmt::format("{} [{}] {}\n", variant.name,
                                 join(target::names_of(variant.archs), " "), variant.params);
  if (!variant.skipped.empty()) {
    return text + "  skipped: " + variant.skipped + "\n";
  }
  text += fmt::format("  filename '{}', kernels [{}], device linking {}\n", variant.filename,
                      join(variant.kernels, "; "), variant.needs_device_linking);
  for (const auto& source : variant.sources) {
    text +=
        fmt::format("  source {} in language {} [{}]{}{}\n", source.path,
                    static_cast<int>(source.language), join(target::names_of(source.archs), " "),
                    source.rendering ? " as " + source.rendering->name : "", words(source.flags));
  }
  for (const auto& header : variant.generated) {
    text += fmt::format("  generated {}: {}\n", header.name, header.text);
  }
  if (variant.generator) {
    text += "  generator " + join(variant.generator->command, " ") + "\n";
    for (const auto& [file, name] : variant.generator->inputs) {
      text += fmt::format("    {}: {}\n", name, file);
    }
  }
  if (variant.unity) {
    text += fmt::format("  unity {}, apart {}\n", join(variant.unity->groups.value().at(0), " "),
                        join(variant.unity->apart, " "));
  }
  return text + fmt::format("  preprocessor{}{}\n  host{}\n  gpu{}\n  link{}\n",
                            words(variant.include_flags), words(variant.defines),
                            words(variant.host_flags), words(variant.gpu_flags),
                            words(variant.link_flags));
}

/// The value as JSON, so that its type shows.
std::string value_of(const std::string& text) {
  const auto scope = spec::Scope::parse(R"({"n": 96, "tile": {"m": 64}, "none": []})");
  return spec::Renderer().evaluate(text, scope, {"m.json", 7, "params.x"}).dump();
}

TEST_CASE_METHOD(Sources, "A manifest of version 1 expands as it always has", "[spec][golden]") {
  std::string text;
  for (const auto& variant :
       expand(read_file(golden_path("manifest-v1.json")), {{"sm_80"}, {"sm_90"}, {"gfx942"}})) {
    text += describe(variant);
  }
  check_golden("manifest-v1.txt", replace_all(text, dir.path() + "/", ""));
}

TEST_CASE_METHOD(Sources, "A newer manifest is called newer, whatever it holds", "[spec][golden]") {
  CHECK_THAT(error_in(fmt::format(R"({{"new": 1, "version": {}}})", spec::kManifestVersion + 1)),
             ContainsSubstring("newer"));
}

TEST_CASE_METHOD(Sources, "An error names file, line and field", "[spec]") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("sorces": [])", "sorces: unknown key 'sorces'; did you mean 'sources'?"},
      {R"("name": "b")", "name: duplicate key 'name', first given on line 1"},
      {R"("sources": "a.cu")", "sources: expected a list"},
      {R"("sources": ["a.cu", "c.cu"])", "sources[1]: the file 'c.cu' does not exist"},
      {R"("sources": ["*.hip"], "vendors": ["cuda"])", "sources[0]: no file matches"},
      {R"("sources": ["${UNSET}/a.cu"])", "sources[0]: the environment variable UNSET"},
      {R"("sources": ["{{ vendr }}"])", "sources[0]: 'vendr' is undefined; did you mean 'vendor'"},
      {R"("sources": ["k.cuh"])", "sources[0]: 'k.cuh' is a header"},
      {R"("matrix": {"n": []})", "matrix.n: the list is empty"},
      {R"("archs": ["h100"])", "archs[0]: 'h100' is not an architecture"},
      {R"("filename": "../a.so")", "filename: '../a.so' is not a file name"},
      {R"("when": [{"if": {"toolkit": "~12"}, "then": {}}])", "when[0].if.toolkit: '~12'"},
      {"oops", "not valid JSON"}};
  for (const auto& [member, expected] : cases) {
    CHECK_THAT(error_in("{\"name\": \"a\",\r\n// a comment\n" + member + "\n}"),
               ContainsSubstring("m.json:3: " + expected));
  }
}

TEST_CASE_METHOD(Sources, "A template's error names the template's line", "[spec]") {
  dir.write("x.cu.inja", "one\ntwo {{ missing }}\n");
  CHECK_THAT(error_in(R"({"name": "a", "sources": ["x.cu.inja"]})"),
             ContainsSubstring("x.cu.inja:2: 'missing' is undefined"));
}

TEST_CASE_METHOD(Sources, "Two variants cannot share a name", "[spec]") {
  CHECK_THAT(error_in(R"([{"name": "a", "sources": ["a.cu"]},
                          {"name": "a", "sources": ["b.cu"]}])"),
             ContainsSubstring("m.json:2: name: duplicate name 'a', first given at m.json:1"));
  CHECK_THAT(error_in(R"({"name": "a{{ m }}", "sources": ["a.cu"],
                          "matrix": {"m": [1], "n": [1, 2]}})"),
             ContainsSubstring("duplicate name 'a1'"));
}

TEST_CASE_METHOD(Sources, "A huge matrix and deep nesting are refused at once", "[spec]") {
  Strings axes;
  for (int i = 0; i < 70; ++i) {
    axes.push_back(fmt::format(R"("p{}": [0, 1])", i));
  }
  CHECK_THAT(error_in(R"({"name": "a", "matrix": {)" + join(axes, ",") + "}}"),
             ContainsSubstring("limit"));
  CHECK_THAT(error_in(std::string(100'000, '[')), ContainsSubstring("limit"));
}

TEST_CASE_METHOD(Sources, "A byte-order mark and a file given twice are fine", "[spec]") {
  dir.write("m.json", "\xef\xbb\xbf{\"name\": \"a\",\r\n\"sources\": [\"a.cu\"]}\r\n");
  CHECK(spec::load_manifests({dir / "m.json", dir / "./m.json"}, disk).size() == 1);
}

TEST_CASE("A lone placeholder keeps its type, and a whole number has no point", "[spec]") {
  CHECK(value_of("{{ n }}") == "96");
  CHECK(value_of("{{ n > 1 }}") == "true");
  CHECK(value_of("{{ [n, tile.m] }}") == "[96,64]");
  CHECK(value_of("x{{ n / 2 }} {{ n / 64 }}") == R"("x48 1.5")");
}

TEST_CASE("Expressions have integer division, alignment and selection", "[spec]") {
  CHECK(value_of("{{ [div(n, 64), div(-1, 2), ceil_div(n, 64), align(n, 64)] }}") ==
        "[1,-1,2,128]");
  CHECK(value_of("{{ min([div(n, 4), 16]) }}") == "16");
  CHECK(value_of(R"({{ select(n % 2, "odd", "even") }})") == R"("even")");
}

TEST_CASE("An expression without a value is refused at its place", "[spec]") {
  for (const std::string& expression :
       Strings{"n % 0", "div(n, 0)", "div(1.5, 2)", "min(none)", "first(none)", "tile.k", "",
               "none[0]", "range(2000000)", std::string(5000, '(')}) {
    CAPTURE(expression.substr(0, 20));
    CHECK_THAT(refusal([&] { value_of("{{ " + expression + " }}"); }),
               ContainsSubstring("m.json:7: params.x: "));
  }
}

TEST_CASE("A bound compares as many components as it has", "[spec]") {
  CHECK(spec::version_within("12.8.93", "==12.8"));
  CHECK_FALSE(spec::version_within("12.8.93", ">12.8"));
  CHECK(spec::version_within("12.10", ">=12.9, <13"));
  CHECK_FALSE(spec::version_within("13.0", ">=12.9,<13"));
  CHECK(spec::version_within("6.2.41134-0", ">6.2.41133"));
  for (const char* range : {"", ">=", "=>12", "12.x"}) {
    CHECK_FALSE(spec::is_version_range(range));
  }
}

}  // namespace
}  // namespace kjit
