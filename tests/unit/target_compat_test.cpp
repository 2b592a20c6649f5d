#include "support.hpp"
#include "target/compat.hpp"

namespace kjit {
namespace {

std::string best_code(const Archs& codes, const std::string& gpu) {
  return target::best_for(codes, {{gpu}}).value_or(Arch{"none"}).name;
}

TEST_CASE("An NVIDIA GPU gets the nearest machine code, and else PTX", "[target]") {
  const Archs codes{{"sm_80"},   {"sm_86"},   {"sm_90"},     {"sm_90a"},
                    {"sm_100a"}, {"sm_100f"}, {"compute_86"}};
  CHECK(best_code(codes, "sm_80") == "sm_80");
  CHECK(best_code(codes, "sm_89") == "sm_86");
  CHECK(best_code(codes, "sm_87") == "compute_86");
  CHECK(best_code(codes, "sm_90") == "sm_90a");
  CHECK(best_code(codes, "sm_100") == "sm_100a");
  CHECK(best_code(codes, "sm_103") == "sm_100f");
  CHECK(best_code(codes, "sm_121") == "compute_86");
  CHECK(best_code(codes, "sm_75") == "none");
}

TEST_CASE("An AMD GPU gets the code that names most of its modes", "[target]") {
  const Archs codes{{"gfx90a"}, {"gfx90a:xnack+"}, {"gfx942:sramecc+:xnack-"}};
  CHECK(best_code(codes, "gfx90a:sramecc+:xnack-") == "gfx90a");
  CHECK(best_code(codes, "gfx90a:sramecc+:xnack+") == "gfx90a:xnack+");
  CHECK(best_code(codes, "gfx942:sramecc+:xnack-") == "gfx942:sramecc+:xnack-");
  CHECK(best_code(codes, "gfx942:sramecc+:xnack+") == "none");
  CHECK(best_code(codes, "gfx1100") == "none");
}

TEST_CASE("PTX needs a driver as new as its toolkit", "[target]") {
  CHECK(target::why_not({"compute_86"}, {{"sm_120"}, 12080}, "12.8.93").empty());
  CHECK_THAT(target::why_not({"compute_86"}, {{"sm_120"}, 12000}, "12.8.93"),
             ContainsSubstring("newer than the driver (CUDA 12.0)"));
}

}  // namespace
}  // namespace kjit
