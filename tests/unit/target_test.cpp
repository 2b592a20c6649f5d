#include "support.hpp"
#include "target/choose.hpp"

namespace kjit {
namespace {

std::string chosen(const Strings& lists, const Variables& variables = {}, const Archs& gpus = {}) {
  return join(
      target::names_of(target::choose_archs(lists, Environment(variables), [&] { return gpus; })),
      " ");
}

TEST_CASE("All spellings of an architecture give one name", "[target]") {
  CHECK(chosen({"sm_90a,SM90A;90a 9.0a"}) == "sm_90a");
  CHECK(chosen({"9.0"}) == "sm_90");
  CHECK(chosen({"12.0f"}) == "sm_120f");
  CHECK(chosen({"8.0+PTX"}) == "sm_80 compute_80");
  CHECK(chosen({"GFX942:xnack-:sramecc+"}) == "gfx942:sramecc+:xnack-");
}

TEST_CASE("What is no architecture is refused by name", "[target]") {
  for (const char* text : {"sm_", "9", "sm_090", "9.0b", "9.0.1", "gfx", "gfx942:", "h100",
                           "gfx942:xnack", "gfx942:xnack+:xnack-", "gfx942+PTX", "gfx9/.."}) {
    CHECK_THAT(refusal([&] { target::parse_arch(text); }),
               ContainsSubstring(fmt::format("'{}'", text)));
  }
}

TEST_CASE("Architectures come oldest first, whatever the order of the list", "[target]") {
  CHECK(chosen({"gfx1100,sm_100a,gfx90a", "sm_90a,sm_80,sm_90"}) ==
        "sm_80 sm_90 sm_90a sm_100a gfx90a gfx1100");
}

TEST_CASE("A flag wins over variables, and those over the GPUs present", "[target]") {
  const Archs gpus{{"sm_89"}};
  const Variables both{{"KJIT_ARCH", "8.0"}, {"TORCH_CUDA_ARCH_LIST", "8.6"}};
  CHECK(chosen({"7.5"}, both, gpus) == "sm_75");
  CHECK(chosen({}, both, gpus) == "sm_80");
  CHECK(chosen({}, {{"TORCH_CUDA_ARCH_LIST", "8.6"}}, gpus) == "sm_86");
  CHECK(chosen({}, {}, gpus) == "sm_89");
  CHECK(chosen({"native"}, both, gpus) == "sm_89");
}

TEST_CASE("Each foreign variable is read by its owner's rules", "[target]") {
  CHECK(chosen({}, {{"TORCH_CUDA_ARCH_LIST", "9.0"}}) == "sm_90");
  CHECK(chosen({}, {{"TORCH_CUDA_ARCH_LIST", "Ampere"}}) == "sm_80 sm_86 compute_86");
  CHECK(chosen({}, {{"FLASHINFER_CUDA_ARCH_LIST", "8.0 9.0 12.0"}}) == "sm_80 sm_90a sm_120f");
  CHECK(chosen({}, {{"TORCH_CUDA_ARCH_LIST", "8.0"}, {"PYTORCH_ROCM_ARCH", "gfx90a;gfx942"}}) ==
        "sm_80 gfx90a gfx942");
  CHECK_THAT(refusal([] { chosen({}, {{"GPU_ARCHS", "mi300"}}); }), ContainsSubstring("GPU_ARCHS"));
}

TEST_CASE("An architecture is never guessed", "[target]") {
  CHECK_THAT(refusal([] { chosen({}); }), ContainsSubstring("--arch"));
  CHECK_THAT(refusal([] { chosen({"native"}); }), ContainsSubstring("needs a GPU"));
  CHECK_THAT(refusal([] { chosen({","}, {}, {{"sm_80"}}); }), ContainsSubstring("empty"));
}

TEST_CASE("A plain pattern covers specific targets, but not the other way", "[target]") {
  CHECK(target::matches_arch({target::arch_pattern("9.0")}, {"sm_90a"}));
  CHECK(target::matches_arch({target::arch_pattern("9.*")}, {"compute_90"}));
  CHECK(target::matches_arch({"gfx942"}, {"gfx942:xnack-"}));
  CHECK_FALSE(target::matches_arch({"sm_90a"}, {"sm_90"}));
  CHECK_FALSE(target::matches_arch({"gfx90"}, {"gfx90a"}));
  CHECK(target::nearest_supported({"sm_90a"}, {"sm_90"}) == Archs{{"sm_90a"}});
  CHECK(target::nearest_supported({"sm_90a"}, {"sm_80"}).empty());
}

}  // namespace
}  // namespace kjit
