#include "report/clang_command.hpp"

#include <fmt/format.h>

#include "compiler/nvcc_arguments.hpp"

namespace kjit::report {
namespace {

bool starts_with_any(std::string_view flag, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return flag.starts_with(start); });
}

/// Whether a gcc or clang flag changes how a source is parsed. Flags that only one of the two knows
/// are left out.
bool affects_parsing(std::string_view flag) {
  if (flag.starts_with("-W")) {
    return !starts_with_any(flag, {"-Wl,", "-Wa,", "-Wp,", "-Werror", "-Wfatal-errors"});
  }
  return starts_with_any(
             flag, {"-D", "-U", "-I", "-O", "-std=", "-stdlib=", "-iquote", "-idirafter",
                    "-isysroot", "--sysroot=", "--gcc-toolchain=", "--gcc-install-dir=",
                    "--rocm-path=", "-nostdinc", "-march=", "-mavx", "-msse", "-mamx", "-mbmi"}) ||
         is_one_of(flag, {"-w", "-pthread", "-fPIC", "-fno-exceptions", "-fno-rtti", "-ffast-math",
                          "-fsigned-char", "-funsigned-char", "-fms-extensions", "-fgpu-rdc",
                          "-mfma", "-mf16c", "-mwavefrontsize64"});
}

/// nvcc's own flags that affect parsing, and those that it gives to the host compiler.
Strings from_nvcc(const Strings& arguments) {
  Strings flags = compiler::host_compiler_words(arguments);
  if (has(arguments, "-rdc=true")) {
    flags.emplace_back("-fgpu-rdc");
  }
  return flags;
}

Strings parsing_flags(const Strings& words) {
  const auto arguments = compiler::parse_arguments(compiler::Dialect::gnu, words);
  return compiler::words_where(arguments, [](const compiler::Argument& argument) {
    return is_one_of(argument.name,
                     {"-isystem", "-include", "-imacros", "-x", "-std=", "--sysroot"}) ||
           affects_parsing(argument.words[0]);
  });
}

/// What follows `option` in the last argument that starts with it.
std::string last_value(const Strings& arguments, std::string_view option) {
  std::string value;
  for (const auto& argument : arguments) {
    if (argument.starts_with(option)) {
      value = argument.substr(option.size());
    }
  }
  return value;
}

void add_toolkit_headers(Strings& flags, const Toolchain& toolchain) {
  for (const auto& directory : toolchain.include_dirs) {
    append(flags, {"-isystem", toolchain.paths.resolve(directory)});
  }
}

/// clang refuses architectures and toolkit layouts that are new to it. So it is told of an old
/// architecture and of no toolkit, and gets the real ones' macros and headers.
Strings cuda_flags(std::string_view target, const Toolchain& toolchain, const std::string& stubs) {
  const std::string arch(target.substr(0, target.find(',')));
  const std::string number = is_digit(arch.back()) ? arch : arch.substr(0, arch.size() - 1);
  Strings flags{"-x", "cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_80"};
  append(flags, {"--cuda-path=" + stubs, "-nocudainc", "-nocudalib"});
  append(flags, {"-Xclang", "-target-sdk-version=11.8"});
  append(flags, {"-Xclang", "-fcuda-allow-variadic-functions"});
  append(flags, {"-include", "__clang_cuda_runtime_wrapper.h"});
  append(flags, {"-U__CUDA_ARCH__", fmt::format("-D__CUDA_ARCH__={}0", number),
                 fmt::format("-D__CUDA_ARCH_LIST__={}0", number)});
  if (arch.ends_with('a')) {
    append(flags, {fmt::format("-D__CUDA_ARCH_FEAT_SM{}_ALL", number),
                   fmt::format("-D__CUDA_ARCH_SPECIFIC__={}0", number)});
  }
  if (arch != number) {
    flags.push_back(fmt::format("-D__CUDA_ARCH_FAMILY_SPECIFIC__={}0", number));
  }
  if (const auto version = split(toolchain.version, "."); version.size() >= 2) {
    append(flags, {fmt::format("-D__CUDACC_VER_MAJOR__={}", version[0]),
                   fmt::format("-D__CUDACC_VER_MINOR__={}", version[1])});
  }
  add_toolkit_headers(flags, toolchain);
  flags.push_back("-idirafter" + stubs);
  return flags;
}

/// A processor that is newer than clang 17 is replaced by an older one, and keeps its own macro.
Strings hip_flags(const std::string& target) {
  const std::string processor = Arch{target}.processor();
  const bool is_gfx9 = processor.starts_with("gfx9");
  const std::string known = processor <= (is_gfx9 ? "gfx942" : "gfx1103") ? processor
                            : is_gfx9                                     ? "gfx942"
                                                                          : "gfx1100";
  Strings flags{"--cuda-device-only", "--offload-arch=" + known, "-nogpulib"};
  if (known != processor) {
    append(flags, {fmt::format("-U__{}__", known), fmt::format("-D__{}__", processor)});
  }
  return flags;
}

}  // namespace

Strings clang_command(const plan::CompileCommand& command, const ToolchainFinder& toolchain_of,
                      const std::string& stubs) {
  const Strings& exact = command.arguments;
  if (exact.empty() || command.file.ends_with(".ptx")) {
    return {};
  }
  // NVRTC and hipRTC are libraries, so their commands name a compiler without a path.
  const compiler::Engine engine =
      is_one_of(exact[0], {"nvcc", "hipcc"}) ? compiler::Engine::rtc : compiler::Engine::driver;
  const std::string cuda_target = last_value(exact, "-gencode=arch=compute_");
  const std::string hip_target = last_value(exact, "--offload-arch=");
  // clang looks for the C++ library beside the program that a command names.
  Strings arguments{engine == compiler::Engine::rtc ? "clang++" : exact[0]};
  if (!cuda_target.empty()) {
    if (const auto host = std::ranges::find(exact, "-ccbin"); exact.end() - host > 1) {
      arguments[0] = host[1];
    }
    append(arguments, cuda_flags(cuda_target, toolchain_of(Vendor::cuda, engine), stubs));
  } else if (!hip_target.empty()) {
    append(arguments, hip_flags(hip_target));
  }
  if (!hip_target.empty() && engine == compiler::Engine::rtc) {
    const Toolchain& toolchain = toolchain_of(Vendor::rocm, engine);
    add_toolkit_headers(arguments, toolchain);
    append(arguments,
           {"--rocm-path=" + toolchain.paths.resolve("rocm"), "-include", "hip/hip_runtime.h"});
  }
  append(arguments, parsing_flags(cuda_target.empty() ? exact : from_nvcc(exact)));
  append(arguments,
         {"-Wno-unknown-warning-option", "-Wno-pragma-once-outside-header", "-c", command.file});
  return arguments;
}

}  // namespace kjit::report
