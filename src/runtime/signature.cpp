#include "runtime/signature.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "binary/params.hpp"
#include "kjit/kjit.h"

namespace kjit::runtime {
namespace {

std::size_t size_of(const std::string& type) {
  if (type.starts_with('*') || is_one_of(type, {"i64", "u64", "fp64"})) {
    return 8;
  }
  if (is_one_of(type, {"i32", "u32", "fp32"})) {
    return 4;
  }
  if (is_one_of(type, {"i16", "u16", "fp16", "bf16"})) {
    return 2;
  }
  if (is_one_of(type, {"i1", "u1", "i8", "u8"})) {
    return 1;
  }
  if (type == "nvTmaDesc") {
    return 128;
  }
  throw Error(Fault::failed, fmt::format("libkjit cannot pass an argument of type '{}'", type));
}

Signature from_launch(const nlohmann::ordered_json& launch) {
  Signature signature{{}, TritonLaunch{}};
  for (const auto& argument : launch.at("arguments")) {
    if (const std::string type = argument.at("type"); type != "none") {
      Parameter& parameter = signature.parameters.emplace_back(
          Parameter{size_of(type), type, argument.at("name"),
                    std::max(argument.value("divisible_by", std::uint64_t{1}), std::uint64_t{1})});
      if (argument.contains("equal_to")) {
        parameter.equal_to = argument["equal_to"].get<std::int64_t>();
      }
    }
  }
  TritonLaunch& triton = *signature.triton;
  triton.threads =
      launch.at("num_warps").get<std::uint32_t>() * launch.at("warp_size").get<std::uint32_t>();
  triton.shared_bytes = launch.at("shared_bytes");
  triton.cluster = launch.at("cluster");
  triton.flags = (launch.value("pdl", false) ? KJIT_LAUNCH_PDL : 0) |
                 (launch.value("cooperative", false) ? KJIT_LAUNCH_COOPERATIVE : 0);
  for (const auto& scratch : launch.at("scratch")) {
    triton.scratch.push_back(
        {scratch.at("bytes"),
         std::max(scratch.at("align").get<std::uint64_t>(), std::uint64_t{1})});
  }
  return signature;
}

}  // namespace

Signature read_signature(const Kernel& kernel, std::string_view code) {
  const auto params = read_params(code, kernel.symbol);
  Signature signature;
  if (kernel.launch.empty()) {
    for (const auto& param : params) {
      signature.parameters.push_back({param.size, param.type});
    }
    return signature;
  }
  try {
    signature = from_launch(nlohmann::ordered_json::parse(kernel.launch));
  } catch (const nlohmann::json::exception& error) {
    throw Error(Fault::failed,
                fmt::format("the launch of {} is damaged: {}", kernel.name, error.what()));
  }
  const auto passed = signature.triton->scratch.size() +
                      static_cast<std::size_t>(std::ranges::count_if(
                          signature.parameters, [](const auto& each) { return !each.equal_to; }));
  if (passed != params.size()) {
    throw Error(Fault::failed,
                fmt::format("the launch of {} passes {} arguments, and its code takes {}",
                            kernel.name, passed, params.size()));
  }
  return signature;
}

}  // namespace kjit::runtime
