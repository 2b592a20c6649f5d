#include "aot/index.hpp"
#include "support.hpp"

namespace kjit {
namespace {

aot::Index sample_index() {
  const binary::Kernel kernel{"gemm<64, \"é\">", "_Z4gemm", "gfx942:xnack-", 168, 8, 1024};
  return {{{"norm",
            "norm",
            "{}",
            Vendor::cuda,
            {{"sm_80"}, {"compute_80"}},
            "cuda/norm/norm.so",
            {sha256("so"), 2, {}, "2.34", {"libcudart.so.12"}},
            hash("a"),
            "12.9.86",
            "x86_64"},
           {"gemm_64",
            "gemm_{{ n }}",
            R"({"n":64,"a":[true]})",
            Vendor::rocm,
            {{"gfx942:xnack-"}},
            "rocm/gemm_64/gemm_64.gfx942_xnack-.hsaco",
            {sha256("hsaco"), 5, {kernel}, "", {}},
            hash("b"),
            "6.2.41134",
            "aarch64"}},
          {{"lib/libcudart.so.12", sha256("runtime"), 7}}};
}

std::string edited_index(std::string_view from, std::string_view to) {
  return replace_all(aot::format_index(sample_index()), from, to);
}

TEST_CASE("The index and its checksums are written as their golden files", "[aot][golden]") {
  const std::string text = aot::format_index(sample_index());
  check_golden(fmt::format("index-v{}.json", aot::kIndexVersion), text);
  check_golden(fmt::format("checksums-v{}.txt", aot::kIndexVersion),
               aot::format_checksums(sample_index(), text));
}

TEST_CASE("An index of version 1 is read back whole", "[aot][golden]") {
  const aot::Index index = aot::parse_index(read_file(golden_path("index-v1.json")), "index.json");
  CHECK(wire::encode(index.artifacts) == wire::encode(sample_index().artifacts));
  CHECK(wire::encode(index.runtimes) == wire::encode(sample_index().runtimes));
  CHECK(aot::parse_index(aot::format_index({}), "index.json").artifacts.empty());
}

TEST_CASE("A newer index is called newer, whatever else it holds", "[aot][golden]") {
  const auto text = fmt::format(R"({{"version": {}, "rows": 0}})", aot::kIndexVersion + 1);
  CHECK_THAT(refusal([&] { aot::parse_index(text, "d/index.json"); }),
             ContainsSubstring("d/index.json") && ContainsSubstring("newer"));
}

TEST_CASE("A damaged index is refused by name", "[aot]") {
  for (const auto& text :
       {std::string(), aot::format_index(sample_index()).substr(0, 200), std::string(100'000, '['),
        edited_index("\"bytes\":2", "\"bytes\":-2"), edited_index("sm_80", "sm_"),
        edited_index("cuda/norm/", "../"), edited_index("lib/lib", "/lib/lib")}) {
    CHECK_THAT(refusal([&] { aot::parse_index(text, "d/index.json"); }, Fault::failed),
               ContainsSubstring("d/index.json is damaged"));
  }
}

}  // namespace
}  // namespace kjit
