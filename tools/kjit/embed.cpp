#include "ship/embed.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "aot/host.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "base/progress.hpp"
#include "base/quantity.hpp"
#include "binary/images.hpp"
#include "build/ownership.hpp"
#include "report/resources.hpp"
#include "subjects.hpp"

namespace kjit {
namespace {

/// A compiler takes about ten bytes of memory for each that is written as a literal.
constexpr std::uint64_t kMostInline = 16 * kMiB;

struct EmbedFlags : SubjectFlags {
  std::string output;
  std::string prefix;
  std::string data;
  Strings signatures;
};

/// Collects the binaries and kernels of the subjects.
class EmbedCollector {
 public:
  EmbedCollector(Subjects& subjects, const EmbedFlags& flags)
      : subjects_(subjects), flags_(flags) {}

  void add(const Subject& subject) {
    const std::string bytes = subjects_.bytes_of(subject);
    if (subject.artifact.path.ends_with(".ptx")) {
      std::vector<Figures> all;
      for (const auto& kernel : subject.artifact.contents.kernels) {
        all.push_back({kernel});
      }
      return add_image(subject, bytes, all);
    }
    const auto take = [&](const std::string& target, std::string_view image) {
      auto all = subjects_.figures_of(subject, image);
      for (auto& figures : all) {
        figures.kernel.arch = target.empty() ? figures.kernel.arch : target;
      }
      add_image(subject, image, all);
    };
    // For its message, where this is no binary.
    subjects_.figures_of(subject, bytes);
    visit_images(bytes, {is_machine_code, take});
  }

  Embedding finish(std::string prefix) {
    for (const auto& signature : flags_.signatures) {
      if (!has(used_signatures_, signature)) {
        throw Error(Fault::usage,
                    fmt::format("--signature '{}' names no chosen CUDA or HIP kernel", signature),
                    "write it like 'scale(const float* x, int n)'");
      }
    }
    if (kernels_.empty()) {
      throw Error(Fault::failed, "there is no kernel to embed",
                  "choose variants whose output is 'device', or cubin and hsaco files");
    }
    Strings short_names;
    for (const auto& [variant, by_arch] : counts_) {
      if (std::ranges::all_of(by_arch, [](const auto& arch) { return arch.second == 1; })) {
        short_names.push_back(variant);
      }
    }
    return {std::move(prefix), std::move(binaries_),
            make_launchers(std::move(kernels_), short_names)};
  }

 private:
  void add_image(const Subject& subject, std::string_view image, const std::vector<Figures>& all) {
    auto parameters = read_parameters(image);
    for (const auto& figures : all) {
      const Kernel& kernel = figures.kernel;
      ++counts_[subject.artifact.name][kernel.arch];
      if (!flags_.wants(kernel)) {
        continue;
      }
      const auto [place, is_new] = places_.try_emplace(hash(image), binaries_.size());
      if (is_new) {
        binaries_.emplace_back(image);
      }
      kernels_.push_back({place->second, subject.artifact.name, kernel,
                          signature_of(subject, kernel, parameters[kernel.symbol])});
    }
  }

  Signature signature_of(const Subject& subject, const Kernel& kernel,
                         const Parameters& parameters) {
    if (!kernel.launch.empty()) {
      return triton_signature(kernel);
    }
    Strings sizes;
    for (const auto& parameter : parameters) {
      sizes.push_back(std::to_string(parameter.size));
    }
    for (const auto& given : flags_.signatures) {
      const std::string name(trim(given.substr(0, given.find('('))));
      if (name != kernel.symbol && name != kernel.name && name != subject.artifact.name) {
        continue;
      }
      add_once(used_signatures_, given);
      if (auto signature = declared_signature(given, parameters)) {
        return *signature;
      }
      throw Error(Fault::usage,
                  fmt::format("--signature '{}' does not fit {}, whose parameters have ({}) bytes",
                              given, kernel.name, join(sizes, ", ")));
    }
    std::string declaration;
    if (kernel.symbol.starts_with("_Z")) {
      declaration = demangle(kernel.symbol);
    } else if (!sizes.empty()) {
      declaration = declaration_in_source(subject, kernel);
    }
    auto signature = declared_signature(declaration, parameters);
    if (!signature && !sizes.empty() && untyped_.insert(kernel.symbol).second) {
      log::warning(
          "the types of {0}'s parameters are not known, so its launcher takes them by size; pass "
          "--signature '{0}(...)'",
          kernel.symbol);
    }
    return signature.value_or(sized_signature(parameters));
  }

  /// The symbol of an extern "C" kernel tells no types.
  std::string declaration_in_source(const Subject& subject, const Kernel& kernel) {
    if (read_for_ != subject.file) {
      read_for_ = subject.file;
      sources_.clear();
      try {
        if (subjects_.is_current(subject)) {
          sources_ = subjects_.stage_of(subject, "preprocessed");
        }
      } catch (const Error& error) {
        if (error.fault() != Fault::usage) {
          throw;
        }
      }
    }
    for (const auto& source : sources_) {
      if (const auto found = find_declaration(source.text, kernel.symbol); !found.empty()) {
        return std::string(found);
      }
    }
    return {};
  }

  Subjects& subjects_;
  const EmbedFlags& flags_;
  Strings binaries_;
  std::map<Digest, std::size_t> places_;
  std::vector<EmbeddedKernel> kernels_;
  /// How many kernels each variant has for each architecture.
  std::map<std::string, std::map<std::string, std::size_t>> counts_;
  Strings used_signatures_;
  std::set<std::string> untyped_;
  std::string read_for_;
  std::vector<StageText> sources_;
};

/// A file that would not change keeps its time, so that a build system leaves it alone.
void write_unless_same(const std::string& file, std::string_view bytes) {
  if (try_read_file(file) != bytes) {
    make_directories(path::parent(file));
    replace_file(file, bytes, path::parent(file));
  }
}

/// `files` are the header, the source and perhaps its data. -o may have named one of them.
void require_own_files(const Strings& files, const std::string& named) {
  const auto is_marked = [](const std::string& file) {
    constexpr std::string_view kMark = "/* Written by kjit embed.";
    return try_read_file(file, kMark.size()) == kMark;
  };
  for (const auto& file : files) {
    const bool is_own = is_marked(file.ends_with(".bin") ? files[0] : file);
    if (file != named && !is_own && stamp_of_entry(file)) {
      throw in_the_way(file);
    }
  }
}

std::string embed_report(const Embedding& embedding, const Strings& files, std::uint64_t bytes,
                         bool json) {
  if (!json) {
    return fmt::format("{} over {} of binaries in {}\n",
                       plural(embedding.launchers.size(), "launcher"), format_size(bytes),
                       join(files, ", "));
  }
  Strings rows;
  for (const auto& launcher : embedding.launchers) {
    nlohmann::ordered_json row;
    row["name"] = embedding.prefix + "_" + launcher.name;
    row["artifact"] = launcher.kernels[0].variant;
    row["kernel"] = launcher.kernels[0].kernel.name;
    for (const auto& one : launcher.kernels) {
      row["archs"].push_back(one.kernel.arch);
    }
    row["prototype"] = prototype_of(launcher, embedding.prefix);
    rows.push_back(dump_json(row));
  }
  return fmt::format(
      "{{\n  \"version\": 1,\n  \"files\": {},\n  \"bytes\": {},\n  \"launchers\": {}\n}}\n",
      dump_json(files), bytes, format_json_lines(rows));
}

int embed_command(const CommonOptions& common, const EmbedFlags& flags, Environment& environment) {
  std::string stem = flags.output.empty() ? path::join(common.out, "embed/kernels") : flags.output;
  if (stem.ends_with('/') || Disk().is_directory(stem)) {
    stem = path::join(stem, flags.prefix.empty() ? "kernels" : flags.prefix);
  } else if (is_one_of(path::extension(stem), {".c", ".h"})) {
    stem.resize(stem.size() - 2);
  }
  const std::string prefix = flags.prefix.empty() ? c_name(path::name(stem)) : flags.prefix;
  if (!is_identifier(prefix) || lower(prefix) == "kjit") {
    throw Error(Fault::usage, fmt::format("the launchers' names cannot start with '{}'", prefix),
                "pass --prefix with a C identifier other than kjit");
  }
  if (path::name(stem).find_first_of("\"\\\n") != std::string::npos) {
    throw Error(Fault::usage, fmt::format("C cannot include a file named {}.h", path::name(stem)));
  }
  if (!is_one_of(flags.data, {"", "inline", "file"})) {
    throw Error(Fault::usage, fmt::format("--data is inline or file, not '{}'", flags.data));
  }

  Subjects subjects = flags.open(common, environment);
  Progress progress;
  progress.doing("reading the binaries");
  EmbedCollector collector(subjects, flags);
  for (const auto& subject : subjects.select(flags.targets)) {
    if (subject.file.empty()) {
      throw Error(Fault::failed, subject.artifact.path + " is not ready", "see `kjit status`");
    }
    if (!subject.artifact.path.empty() && is_library(subject.artifact)) {
      log::info("{} is a library with launchers of its own, and is left out",
                subject.artifact.path);
    } else {
      collector.add(subject);
    }
  }
  const Embedding embedding = collector.finish(prefix);
  std::uint64_t bytes = 0;
  for (const auto& binary : embedding.binaries) {
    bytes += binary.size();
  }

  progress.doing("writing " + stem + ".c");
  const bool is_inline = flags.data.empty() ? bytes <= kMostInline : flags.data == "inline";
  const EmbeddingSource source =
      format_embedding_source(embedding, path::name(stem) + ".h", is_inline);
  Strings files{stem + ".h", stem + ".c"};
  if (!is_inline) {
    files.push_back(stem + ".c.bin");
  }
  require_own_files(files, flags.output);
  write_unless_same(path::absolute(files[0]), format_embedding_header(embedding));
  if (!is_inline) {
    write_unless_same(path::absolute(files[2]), source.data);
  }
  write_unless_same(path::absolute(files[1]), source.text);
  print_result(embed_report(embedding, files, bytes, common.json));
  return 0;
}

Subcommand describe_embed() {
  const auto flags = std::make_shared<EmbedFlags>();
  Options options = flags->options();
  append(options,
         {{"-o,--output", "PATH", "Writes PATH.c and PATH.h; default: OUT/embed/kernels",
           &flags->output},
          {"--prefix", "NAME", "Starts the C names; default: the file's name", &flags->prefix},
          {"--signature", "TEXT", "A kernel's types, as 'scale(const float* x, int n)'",
           &flags->signatures},
          {"--data", "WHERE", "inline, or file (PATH.c.bin); default: inline up to 16 MiB",
           &flags->data}});
  return {
      "embed",
      "Write C source that holds binaries, with a launcher for each kernel",
      {"kjit embed 'gemm_*' -o src/kernels", "kjit embed --aot dist/aot --arch sm_90a -o kernels",
       "kjit embed tuned.hsaco --signature 'tuned(float* x, int n)' -o tuned"},
      options,
      [flags](const CommonOptions& common, Environment& environment) {
        return embed_command(common, *flags, environment);
      }};
}

const Registration embed_registration(55, describe_embed);

}  // namespace
}  // namespace kjit
