#include "binary/elf.hpp"
#include "binary/signature.hpp"
#include "support.hpp"

namespace kjit {
namespace {

constexpr std::string_view kTwoEntries = R"(
.visible .entry _Z4fillPKfi5Shape(
  .param .u64 .ptr .global .align 1 a, .param .u32 b, .param .align 4 .b8 c[24])
{ ret; }
.visible .entry plain(.param .f32 a)
{ ret; }
)";

std::string spelled(const binary::Parameters& parameters) {
  Strings words;
  for (const auto& parameter : parameters) {
    words.push_back(fmt::format("{}:{}", parameter.type, parameter.size));
  }
  return join(words, " ");
}

binary::Kernel triton_kernel(std::string_view type) {
  return {.name = "plain",
          .symbol = "plain",
          .launch = replace_all(R"({"num_warps": 4, "warp_size": 32, "shared_bytes": 8,
      "cluster": [2, 1, 1], "pdl": true, "scratch": [], "constants": {"N": 64, "MODE": "fast"},
      "arguments": [{"name": "x", "type": "TYPE", "divisible_by": 16},
                    {"name": "bias", "type": "none"},
                    {"name": "n", "type": "i32", "equal_to": 1}]})",
                                "TYPE", type)};
}

std::string archive_member(std::string_view name, std::string_view bytes) {
  return fmt::format("{:16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n{}{}", name, 0, 0, 0, 644, bytes.size(),
                     bytes, bytes.size() % 2 == 0 ? "" : "\n");
}

TEST_CASE("Sizes come from the code, and types from the symbol", "[binary]") {
  const auto code = binary::read_parameters(kTwoEntries);
  CHECK(spelled(code.at("plain")) == "fp32:4");
  CHECK(spelled(binary::read_signature({.symbol = "_Z4fillPKfi5Shape"}, code).parameters) ==
        "*fp32:8 i32:4 :24");
  CHECK_THAT(refusal([&] { binary::read_signature({.symbol = "other"}, code); }, Fault::failed),
             EndsWith("parameters of other"));
}

TEST_CASE("A Triton launch is read, and must fit its code", "[binary]") {
  const auto code = binary::read_parameters(kTwoEntries);
  const auto signature = binary::read_signature(triton_kernel("*fp16"), code);
  REQUIRE(spelled(signature.parameters) == "*fp16:8 i32:4");
  CHECK(signature.parameters[0].divisible_by == 16);
  CHECK(signature.parameters[1].equal_to == 1);
  CHECK(signature.triton->threads == 128);
  CHECK(signature.triton->pdl);
  CHECK(signature.triton->constants == std::map<std::string, std::int64_t>{{"N", 64}});
  const auto refused = [&](std::string_view type) {
    return refusal([&] { binary::read_signature(triton_kernel(type), code); }, Fault::failed);
  };
  CHECK_THAT(refused("fp8"), EndsWith("an argument of type 'fp8'"));
  CHECK_THAT(refused("none"), EndsWith("passes 0 arguments, and its code takes 1"));
  CHECK_THAT(refused("\""), ContainsSubstring("is damaged"));
}

TEST_CASE("A bare name has no namespace, template arguments or parameters", "[binary]") {
  CHECK(binary::bare_name("_ZN7kernels4gemmILi64EEEvPf") == "gemm");
  CHECK(binary::bare_name("plain$1") == "plain$1");
}

TEST_CASE("An archive gives its members, and nothing where a header is damaged", "[binary]") {
  using Members = std::vector<std::string_view>;
  const std::string names = "a_long_name_of_a_member.o/\n";
  const std::string whole = "!<arch>\n" + archive_member("//", names) +
                            archive_member("/0", "odd") + archive_member("empty.o/", "") +
                            archive_member("b.o/", "even");
  CHECK(binary::archive_members(whole) == Members{names, "odd", "", "even"});
  CHECK(binary::archive_members("!<arch>\n") == Members{});
  CHECK_FALSE(binary::archive_members(whole + "rest"));
  CHECK_FALSE(binary::archive_members(whole.substr(0, whole.size() - 10)));
}

}  // namespace
}  // namespace kjit
