#include <random>

#include "compiler/deps/directives.hpp"
#include "compiler/flags.hpp"
#include "compiler/hip/llvm_ir.hpp"
#include "compiler/messages.hpp"
#include "compiler/nvcc/ptx.hpp"
#include "compiler/stub.hpp"
#include "support.hpp"

namespace kjit {
namespace {

Strings mentioned(std::string_view source, compiler::Directives::Use use) {
  Strings names;
  for (const auto& mention : compiler::scan_directives(source).mentions) {
    if (mention.use == use) {
      names.push_back(mention.quoted ? mention.name : "<" + mention.name + ">");
    }
  }
  return names;
}

compiler::Flags read_flags(const TestDirectory& dir, const Strings& words,
                           compiler::Dialect dialect = compiler::Dialect::nvcc,
                           const Variables& variables = {}, const Strings& base = {}) {
  const Toolchain toolchain;
  const Environment environment(variables);
  PathMap paths;
  Disk disk;
  compiler::FlagReader reader(dialect, dir.path(), toolchain, environment, paths, disk);
  reader.add_base(base);
  reader.add_leading_environment();
  reader.add(words);
  reader.add_trailing_environment(compiler::Language::gpu);
  return reader.finish();
}

std::string ptx_of(const std::string& items) {
  return "// a comment\n.version 8.8\n.target sm_90a\n.address_size 64\n\n" + items;
}

/// A kernel whose string and label are numbered by its place in the module, as nvcc does it.
std::string ptx_kernel(std::string_view name, int place, std::string_view own = "") {
  return fmt::format(
      ".global .align 1 .b8 $str${1}[2] = {{{3}, 0}};\n.visible .entry {0}()\n{{\n{2}"
      "\tmov.u64 %rd1, $str${1};\n\tmov.u32 %r1, _ZZ4tilevE1s;\n$L__BB{1}_1:\n"
      "\tbra $L__BB{1}_1;\n}}\n",
      name, place, own, static_cast<int>(name[3]));
}

std::string ir_kernel(std::string_view name, int place) {
  return fmt::format(
      "@.str.{1} = private constant [3 x i8] c\"@{0}\\00\"\n"
      "define amdgpu_kernel void @{0}() #0 {{\n  call void @print(ptr @.str.{1})\n}}\n\n",
      name, place);
}

std::string ir_of(const std::string& items) {
  return "target triple = \"amdgcn\"\n" + items + "declare void @print(ptr)\nattributes #0 = {}\n";
}

TEST_CASE("A depfile gives the prerequisites of all rules, unescaped", "[compiler]") {
  CHECK(compiler::parse_depfile("a.o: a.c b\\ c.h \\\n d$$\\#.h e:f.h\ng.h:\nb.o: i.h") ==
        Strings{"a.c", "b c.h", "d$#.h", "e:f.h", "i.h"});
  CHECK(compiler::parse_nvcc_depfile("a.o : a.cu \\\n    b\\ c.h \\\n    d$#.h\n") ==
        Strings{"a.cu", "b c.h", "d$#.h"});
}

TEST_CASE("Search paths are taken out of a compiler's messages", "[compiler]") {
  std::string messages =
      "ignoring nonexistent directory \"inc2\"\n#include \"...\" search starts here:\n src\n"
      "#include <...> search starts here:\n inc1\nEnd of search list.\na.c:1: warning: w\n  x;\n";
  compiler::Reads reads;
  compiler::take_search_paths(messages, reads);
  CHECK(messages == "a.c:1: warning: w\n  x;\n");
  CHECK(reads.absent == Strings{"inc2"});
  CHECK(reads.search_paths == std::vector<compiler::SearchPath>{{{"src", "inc1"}, 1}});
}

TEST_CASE("A linker's trace gives what it read and where it looked in vain", "[compiler]") {
  compiler::Reads reads;
  compiler::take_linker_trace(
      "attempt to open lib1/libm.so failed\nattempt to open /a b/libm.so succeeded\n"
      "/lib/libgcc.a(div.o)\n",
      reads);
  CHECK(reads.absent == Strings{"lib1/libm.so"});
  CHECK(reads.files == Strings{"/a b/libm.so", "/lib/libgcc.a"});
}

TEST_CASE("Warnings and quoted source are taken for no error", "[compiler]") {
  CHECK(compiler::first_error(
            "a.c:1: warning: error: x\n  puts(\"error:\");\na.c:2: error: y\nerror: z") ==
        "a.c:2: error: y");
  CHECK(compiler::first_error("one\nlast\n") == "last");
  CHECK(compiler::ran_out_of_memory(137, ""));
  CHECK(
      compiler::ran_out_of_memory(1, "g++: fatal error: Killed signal terminated program cc1plus"));
  CHECK_FALSE(
      compiler::ran_out_of_memory(1, "a.c:1: error: #error out of memory\n  \"out of memory\""));
}

TEST_CASE("Directives are found through comments, splices and dead branches", "[compiler]") {
  using Use = compiler::Directives::Use;
  constexpr std::string_view kSource =
      "\xef\xbb\xbf#include \"a.h\"\r\n/* c */ # /* d */ include \\\n <b.h>\n#if 0\n"
      "#include_next <c.h>\n#elif __has_include(<d/e.h>)\n#endif\n#define H \"f.h\"\n"
      "asm(\".incbin \\\"g.bin\\\"\");\n";
  CHECK(mentioned(kSource, Use::include) == Strings{"a.h", "<b.h>"});
  CHECK(mentioned(kSource, Use::include_next) == Strings{"<c.h>"});
  CHECK(mentioned(kSource, Use::probe) == Strings{"<d/e.h>", "f.h"});
  CHECK(mentioned(kSource, Use::data) == Strings{"g.bin"});
  CHECK_FALSE(compiler::scan_directives(kSource).has_computed_include);
  CHECK(compiler::scan_directives("#include H\n").has_computed_include);
}

TEST_CASE("Leading directives end at the last include outside a conditional", "[compiler]") {
  CHECK(
      compiler::leading_directives("#pragma once\n#define A // a\n#include <b>\n#define C\nint d;\n"
                                   "#include <e>\n") == Strings{"#define A", "#include <b>"});
  CHECK(compiler::leading_directives("#ifndef GUARD\n#include <b>\nint d;\n#endif\n").empty());
}

TEST_CASE("Flags are the same wherever the project lies", "[compiler]") {
  for (int checkout = 0; checkout < 2; ++checkout) {
    const TestDirectory dir;
    dir.write("include/a.h");
    CHECK(read_flags(dir, {"-I", dir / "include", "-Iother", "-include", "include/a.h"}).args ==
          Strings{"-I", "inc1", "-Iinc2", "-include", "inc1/a.h"});
  }
}

TEST_CASE("Parsing loses nothing, whatever the words", "[compiler]") {
  const Strings pool{"-D",    "-DA=1,B",    "-I",         "x",        "-Xcompiler", "-Wl,-o,y",
                     "--std", "-std=c++20", "-O",         "-t",       "",           "-",
                     "--",    "@f",         "-isystem=z", "-include", "-Xlinker"};
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 400; ++round) {
    Strings words(random() % 6);
    std::ranges::generate(words, [&] { return pool[random() % pool.size()]; });
    const auto arguments =
        compiler::parse_arguments(static_cast<compiler::Dialect>(round % 4), words);
    CHECK(compiler::words_where(arguments,
                                [](const compiler::Argument& /*any*/) { return true; }) == words);
  }
}

TEST_CASE("Flags stay in order, after the base flags that they do not override", "[compiler]") {
  const TestDirectory dir;
  const compiler::Flags flags = read_flags(
      dir, {"-O3", "-DA=1", "-Xptxas", "-O1", "--std", "c++20", "-UA"}, compiler::Dialect::nvcc,
      {{"NVCC_PREPEND_FLAGS", "-DA=0"}, {"NVCC_APPEND_FLAGS", "-O2"}},
      {"-std=c++17", "-O3", "-DNDEBUG"});
  CHECK(flags.args == Strings{"-DNDEBUG", "-DA=0", "-O3", "-DA=1", "-Xptxas", "-O1", "--std",
                              "c++20", "-UA", "-O2"});
}

TEST_CASE("Option files are read in place, and named files by content", "[compiler]") {
  const TestDirectory dir;
  dir.write("options", "-s -Wl,--version-script=exports.map");
  dir.write("exports.map", "{};");
  const compiler::Flags flags = read_flags(dir, {"@options"}, compiler::Dialect::gnu);
  CHECK(flags.args == Strings{"-s", "-Wl,--version-script=dir1/exports.map"});
  CHECK(flags.files ==
        std::vector<Dependency>{{Dependency::Is::content, "dir1/exports.map", hash("{};")}});
}

TEST_CASE("A flag that kjit cannot pass on is refused with the reason", "[compiler]") {
  const TestDirectory dir;
  dir.write("loop", "@loop");
  const Variables reasons{{"-gencode=arch=compute_80", "'archs'"},
                          {"-o", "for kjit to set"},
                          {"-I", "needs a value"},
                          {"@loop", "includes itself"},
                          {"@missing", "does not exist"},
                          {"-Xptxas=$(x)", "shell"}};
  for (const auto& reason : reasons) {
    CHECK_THAT(refusal([&] { read_flags(dir, {reason.first}); }), ContainsSubstring(reason.second));
  }
}

TEST_CASE("A kernel's PTX is the same cut from a batch as compiled alone", "[compiler]") {
  const std::string kept = ".global .align 4 .u32 version = 7;\n";
  const compiler::PtxModule alone(ptx_of(kept + ptx_kernel("_Z1bv", 0)));
  const compiler::PtxModule batch(ptx_of(
      kept + ptx_kernel("_Z1av", 0) + ptx_kernel("_Z1bv", 1) +
      ".visible .entry _ZN12kjit_markers13kjit_kernel_1EPPv()\n{\n\tmov.u64 %rd1, _Z1bv;\n}\n"));
  REQUIRE(alone.can_slice());
  REQUIRE(batch.can_slice());
  CHECK(batch.exports().size() == 3);
  CHECK(batch.marked_symbol(1) == "_Z1bv");
  const std::string slice = batch.slice({"version", "_Z1bv"}, {"_Z1bv"});
  CHECK(slice == alone.slice({"version", "_Z1bv"}, {"_Z1bv"}));
  CHECK_THAT(slice, ContainsSubstring("$str[2] = {98, 0}") && ContainsSubstring(kept));
  CHECK_THAT(slice, !ContainsSubstring("_Z1av") && !ContainsSubstring("{97, 0}"));
}

TEST_CASE("PTX that depends on its batch says so", "[compiler]") {
  const compiler::PtxModule module(
      ptx_of(".global .align 4 .u32 _ZZ1fvE1n;\n"
             ".func _Z1fv()\n{\n\tld.u32 %r1, [_ZZ1fvE1n];\n}\n" +
             ptx_kernel("_Z1av", 0, "\tcall.uni _Z1fv;\n")));
  CHECK(module.reach({"_Z1av"}) == compiler::Symbols{"$str$0", "_Z1av", "_Z1fv", "_ZZ1fvE1n"});
  CHECK(module.is_function_body("_Z1fv"));
  CHECK(module.is_optimised_variable("_ZZ1fvE1n"));
  CHECK_FALSE(
      compiler::PtxModule(ptx_of(ptx_kernel("_Z1av", 0) + ".file 1 \"a.cu\"\n")).can_slice());
}

TEST_CASE("A kernel's IR is the same cut from a batch as compiled alone", "[compiler]") {
  const compiler::IrModule alone(ir_of(ir_kernel("b", 0)));
  const compiler::IrModule batch(
      ir_of(fmt::format("@{}1 = internal global ptr @b\n", compiler::kMarker) + ir_kernel("a", 0) +
            ir_kernel("b", 1)));
  REQUIRE(batch.can_slice());
  CHECK(batch.marked_symbol(1) == "b");
  CHECK(batch.slice({"b"}, {"b"}) == alone.slice({"b"}, {"b"}));
  CHECK_THAT(batch.slice({"b"}, {"b"}), ContainsSubstring("c\"@b\\00\"") &&
                                            !ContainsSubstring("@a") &&
                                            ContainsSubstring("declare void @print"));
  CHECK_FALSE(compiler::IrModule(ir_of(ir_kernel("a", 0)) + "!0 = !{ptr @a}\n").can_slice());
}

}  // namespace
}  // namespace kjit
