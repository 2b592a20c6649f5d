// All fuzz targets in one executable; KJIT_FUZZ_TARGET picks one. Refusing an input with
// kjit::Error is a fine outcome. Any other exception, or a broken `require`, is a finding.

#include <cstdio>
#include <cstdlib>

#include "aot/index.hpp"
#include "binary/signature.hpp"
#include "cache/local/entry.hpp"
#include "compiler/deps/directives.hpp"
#include "compiler/hip/llvm_ir.hpp"
#include "compiler/messages.hpp"
#include "compiler/nvcc/ptx.hpp"
#include "confine.hpp"
#include "spec/expand.hpp"
#include "spec/expression.hpp"
#include "target/choose.hpp"
#include "util/file.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/record.hpp"
#include "util/temporary.hpp"

namespace kjit {
namespace {

void require(bool holds, const char* what) {
  if (!holds) {
    std::fprintf(stderr, "not true: %s\n", what);
    std::abort();
  }
}

/// A temporary copy of kernels/ beside an empty specs/, so that the shipped specs expand.
const std::string& sandbox() {
  static const Scratch scratch(scratch_base(Environment::of_process()));
  static const std::string directory = [] {
    const std::string kernels = KJIT_SOURCE_DIR "/kernels";
    for (const auto& name : list_directory(kernels)) {
      write_file(scratch.path() + "/kernels/" + name,
                 try_read_file(path::join(kernels, name)).value_or(""));
    }
    make_directories(scratch.path() + "/specs");
    const Confinement confinement(scratch.path());
    Disk disk;
    require(disk.is_directory(scratch.path() + "/specs/../kernels"), "the sandbox is visible");
    require(!disk.is_directory(scratch.path() + "/..") && disk.list(kernels).empty(),
            "nothing outside the sandbox is visible");
    return scratch.path();
  }();
  return directory;
}

void fuzz_manifest(std::string_view input) {
  constexpr std::uint64_t kMostVariants = 32;
  const Confinement confinement(sandbox());
  const Environment environment(Variables{{"CUTLASS_INCLUDE_DIR", sandbox() + "/kernels"}});
  Disk disk;
  spec::Expander expander([](Vendor, compiler::Engine) { return "12.9.1"; }, environment, disk);
  const auto specs = spec::parse_manifest(input, sandbox() + "/specs/fuzz.json");
  std::vector<Variant> variants;
  for (const auto& spec : specs) {
    if (spec.variant_count <= kMostVariants) {
      append(variants, expander.expand(spec, {{"sm_90"}, {"gfx942"}}, false));
    }
  }
  for (const auto& variant : variants) {
    require(!variant.skipped.empty() || path::stays_inside(variant.name), "a name stays inside");
  }
  spec::check_unique_names(variants);
}

void fuzz_template(std::string_view input) {
  static const spec::Scope scope =
      spec::Scope::parse(R"({"n": 96, "x": 0.5, "dtype": "f16", "list": [1, 2],
      "name": "k", "op": {"name": "add", "inputs": ["a", "b"], "expression": "a + b"}})");
  spec::Renderer().render_file(std::string(input), scope, "fuzz.inja");
}

void fuzz_archs(std::string_view input) {
  const std::string text(input);
  for (const char* variable : {"KJIT_ARCH", "TORCH_CUDA_ARCH_LIST", "FLASHINFER_CUDA_ARCH_LIST"}) {
    Archs archs;
    try {
      archs = target::choose_archs({}, Environment(Variables{{variable, text}}),
                                   [] { return Archs{}; });
    } catch (const Error&) {
      continue;
    }
    for (const auto& arch : archs) {
      require(target::parse_arch(arch.name) == Archs{arch},
              "an architecture's name reads as itself");
    }
  }
  target::nearest_supported({target::arch_pattern(text)}, {"sm_90"});
}

void fuzz_messages(std::string_view input) {
  compiler::parse_depfile(input);
  compiler::parse_nvcc_depfile(input);
  require(contains(input, compiler::first_error(input)),
          "the first error is a part of the messages");
  compiler::ran_out_of_memory(1, input);
  compiler::Reads reads;
  compiler::take_linker_trace(input, reads);
  std::string messages(input);
  compiler::take_search_paths(messages, reads);
  for (const auto& search : reads.search_paths) {
    require(search.first_angled <= search.directories.size(), "first_angled is in range");
  }
  const PathMap paths{{{"src", "/project"}, {"cuda", "/toolkit"}}};
  require(!paths.logical(paths.unmap(input)).empty(), "a logical path is never empty");
}

void fuzz_directives(std::string_view input) {
  compiler::scan_directives(input);
  for (const auto& directive : compiler::leading_directives(input)) {
    require(contains(directive, compiler::included_by(directive)),
            "a header's name is in its directive");
  }
}

void fuzz_index(std::string_view input) {
  const aot::Index index = aot::parse_index(input, "index.json");
  for (const auto& artifact : index.artifacts) {
    require(path::stays_inside(artifact.path), "an artifact stays inside");
  }
  aot::format_checksums(index, aot::format_index(index));
}

template <class T>
void check_round_trip(std::string_view body) {
  if (const auto value = wire::decode<T>(body)) {
    const std::string bytes = wire::encode(*value);
    const auto again = wire::decode<T>(bytes);
    require(again && wire::encode(*again) == bytes, "a decoded value encodes and decodes alike");
  }
}

void fuzz_record(std::string_view input) {
  // No mutation gets past the checksum, so the body is also read without it.
  const auto body = input.substr(std::min(record::kHeadSize, input.size()), record::size(input));
  check_round_trip<Entry>(body);
  check_round_trip<cache::Dependencies>(body);
  check_round_trip<std::vector<Observation>>(body);
  record::decode<Entry>(std::string(input), "entry");
}

void fuzz_elf(std::string_view input) {
  binary::read_parameters(input);
  const binary::ElfFile file = binary::parse_elf(input);
  binary::least_glibc(file);
  binary::read_kernels(file);
}

void fuzz_ptx(std::string_view input) {
  binary::read_parameters(input);
  const compiler::PtxModule module{std::string(input)};
  Strings symbols = compiler::ptx_entries(input);
  symbols.push_back(module.marked_symbol(0));
  append(symbols, module.dynamic_shared_arrays());
  if (module.can_slice()) {
    std::ignore = module.exports();
    require(!module.slice(module.reach(symbols), symbols).empty(), "a slice has a header");
  }
}

void fuzz_ir(std::string_view input) {
  const compiler::IrModule module{std::string(input)};
  if (module.can_slice()) {
    const Strings symbols{module.marked_symbol(0), module.marked_symbol(1)};
    require(module.slice(module.reach(symbols), symbols) ==
                module.slice(module.reach(symbols), {symbols[0], symbols[1], symbols[0]}),
            "a kernel that is asked for twice comes once");
  }
}

using Target = void (*)(std::string_view);

Target chosen_target() {
  const std::map<std::string, Target> targets{{"archs", fuzz_archs},
                                              {"directives", fuzz_directives},
                                              {"elf", fuzz_elf},
                                              {"index", fuzz_index},
                                              {"ir", fuzz_ir},
                                              {"manifest", fuzz_manifest},
                                              {"messages", fuzz_messages},
                                              {"ptx", fuzz_ptx},
                                              {"record", fuzz_record},
                                              {"template", fuzz_template}};
  const auto found = targets.find(Environment::of_process().get("KJIT_FUZZ_TARGET"));
  if (found == targets.end()) {
    std::fputs("set KJIT_FUZZ_TARGET to one of:", stderr);
    for (const auto& target : targets) {
      std::fprintf(stderr, " %s", target.first.c_str());
    }
    std::fputs("\n", stderr);
    std::_Exit(2);
  }
  log::start(log::Level::error, false, false);
  return found->second;
}

}  // namespace
}  // namespace kjit

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = kjit::chosen_target();
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const kjit::Error& error) {
    kjit::require(*error.what() != '\0', "a refusal says why");
  }
  return 0;
}
