#include "build/on_demand.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "base/machine.hpp"
#include "base/path.hpp"
#include "base/quantity.hpp"
#include "store/upkeep.hpp"
#include "target/choose.hpp"

namespace kjit {
namespace {

/// The variant to build for a GPU: for its own architecture, or else for the best one that the spec
/// supports and the GPU runs.
Variant variant_for(const Demand& demand, const Arch& wanted, Project& project) {
  const Spec& spec = demand.pick->spec;
  std::vector<Variant> variants = project.expander.expand(spec, {wanted}, false);
  if (variants.empty()) {
    throw Error(Fault::usage,
                fmt::format("{} is left out by its spec's 'exclude'", demand.pick->name),
                "list it under 'variants' if it is wanted");
  }
  Archs others;
  if (!variants[0].skipped.empty() && has(spec.vendors, wanted.vendor())) {
    for (const auto& name : project.toolchains.of(wanted.vendor(), spec.engine).toolchain.archs) {
      if (why_not(Arch{name}, demand.question.gpu).empty() && !Arch{name}.is_ptx()) {
        others.push_back({name});
      }
    }
  }
  std::ranges::sort(others, std::greater(), merit);
  for (const auto& arch : others) {
    if (auto fitting = project.expander.expand(spec, {arch}, false);
        !fitting.empty() && fitting[0].skipped.empty() &&
        why_not(fitting[0].archs[0], demand.question.gpu).empty()) {
      variants = std::move(fitting);
      break;
    }
  }
  if (!variants[0].skipped.empty()) {
    throw Error(Fault::failed,
                fmt::format("{} cannot be built: {}", variants[0].name, variants[0].skipped));
  }
  project.toolchains.check(variants[0].archs, variants[0].engine);
  return std::move(variants[0]);
}

/// What a build may have been asked for with this GPU in mind.
Archs kindred_targets(const Arch& gpu) {
  const std::string processor = gpu.processor();
  if (gpu.vendor() == Vendor::rocm) {
    return {{processor}};
  }
  const std::string plain = processor.substr(0, processor.find_last_of("0123456789") + 1);
  return gpu.is_ptx() ? Archs{} : Archs{{plain + "a"}, {plain + "f"}, {plain}};
}

/// Puts a file where the cache evicts it like an entry, unless it is there.
void keep_file(const std::string& path, const Digest& content,
               const std::function<std::string()>& bytes, Project& project, Size& added) {
  if (Disk().digest(path) == content) {
    touch_entry(path);
    return;
  }
  const std::string text = bytes();
  replace_file(path, text, store_root(project.store.places().writable) + "/tmp", true);
  added += {text.size(), 1};
}

/// An entry is no file that a loader takes, so its payload gets one. A library finds the CUDA
/// runtime in ../../lib, as in an AOT directory.
Answer hand_out(const Standing& standing, const Demand& demand, Project& project, Size& added) {
  const Variant& variant = *standing.variant;
  const Stored& product = *standing.resolution.product;
  const Toolchain& toolchain = project.toolchains.of(variant.vendor, variant.engine).toolchain;
  Answer answer{standing.compiled  ? "compiled"
                : standing.fetched ? "remote"
                                   : "cache",
                "", project.describe(variant)};
  Artifact& artifact = answer.artifact;
  artifact.contents = product.entry.contents;
  artifact.toolkit_version = toolchain.version;
  artifact.host_cpu = host_cpu();
  if (const std::string reason = why_not(artifact, this_host(demand.question.gpu));
      !reason.empty()) {
    answer.error =
        Error(Fault::failed, fmt::format("{} cannot load here: {}", variant.name, reason));
    return answer;
  }
  project.store.prepare_to_write();
  const std::string files = store_root(project.store.places().writable) + "/files/";
  answer.directory = files + "plain";
  for (const auto& library : artifact.contents.needs) {
    const std::string source =
        path::join(path::parent(toolchain.roots.resolve(toolchain.runtime)), library);
    if (const auto digest =
            library.starts_with("libcudart.so") ? project.disk.digest(source) : std::nullopt) {
      answer.directory = files + digest->hex().substr(0, 16);
      keep_file(
          answer.directory + "/lib/" + library, *digest, [&] { return project.disk.read(source); },
          project, added);
    }
  }
  artifact.path =
      artifact.contents.sha256.substr(0, 16) + artifact.path.substr(artifact.path.find('/'));
  const auto payload = [&] {
    auto bytes = read_payload(product);
    if (!bytes) {
      throw Error(Fault::failed, product.path + " is damaged or gone", "", EBADMSG);
    }
    return std::move(*bytes);
  };
  keep_file(path::join(answer.directory, artifact.path), product.entry.payload, payload, project,
            added);
  return answer;
}

/// Nothing, with the entry rejected, where that turns out to be damaged.
std::optional<Answer> try_hand_out(const Standing& standing, const Demand& demand, Project& project,
                                   Builder& builder) {
  if (standing.failure) {
    return Answer{"",
                  "",
                  {},
                  Error(Fault::failed,
                        fmt::format("{} ({}) failed: {:.2000}", standing.variant->name,
                                    standing.variant->archs[0].name, standing.failure->reason)),
                  standing.failure->log};
  }
  if (!standing.resolution.product) {
    return std::nullopt;
  }
  try {
    return hand_out(standing, demand, project, builder.added);
  } catch (const Error& error) {
    if (error.code() != EBADMSG) {
      throw;
    }
    builder.reject(std::string(standing.resolution.product->path));
    return std::nullopt;
  }
}

void account(const std::vector<Answer>& answers, Project& project, Builder& builder) {
  const auto misses = static_cast<std::uint64_t>(std::ranges::count_if(
      answers, [](const Answer& answer) { return answer.origin == "compiled" || answer.error; }));
  builder.added += project.store.added();
  const std::string& cache = project.store.places().writable;
  const Counts counts = add_counts(cache, answers.size() - misses, misses, builder.added);
  if (builder.added.files == 0) {
    return;
  }
  std::set<std::string> spared(project.toolchains.entries().begin(),
                               project.toolchains.entries().end());
  for (const auto& answer : answers) {
    spared.insert(path::join(answer.directory, answer.artifact.path));
    for (const auto& library : answer.artifact.contents.needs) {
      spared.insert(answer.directory + "/lib/" + library);
    }
  }
  keep_within(cache, counts, cache_caps(project.environment), std::move(spared));
}

/// A project of no manifest and no output directory, with an environment of its own to consult.
struct LooseProject {
  LooseProject(const Demand& demand, const DemandSettings& settings)
      : environment(settings.environment),
        project({{}, {demand.question.gpu.arch}, {}, demand.question.mode, settings.tools},
                store_root(settings.cache.wanted), {}, settings.cache, environment) {
    project.planner.stays_here = true;
  }

  Environment environment;
  Project project;
};

std::optional<Answer> find_cached(Demand& demand, const DemandSettings& settings) {
  const auto has_entries = [](const std::string& cache) {
    return !cache.empty() && stamp_of_entry(store_root(cache) + "/entries");
  };
  if (!has_entries(settings.cache.writable) && settings.options.remote.empty() &&
      std::ranges::none_of(settings.cache.layers, has_entries)) {
    return std::nullopt;
  }
  LooseProject loose(demand, settings);
  Project& project = loose.project;
  project.variants.push_back(variant_for(demand, demand.question.gpu.arch, project));
  const Strings known =
      project.toolchains.of(project.variants[0].vendor, project.variants[0].engine).toolchain.archs;
  for (const auto& arch : kindred_targets(demand.question.gpu.arch)) {
    for (auto& variant : has(known, arch.name)
                             ? project.expander.expand(demand.pick->spec, {arch}, false)
                             : std::vector<Variant>{}) {
      if (variant.skipped.empty() &&
          std::ranges::count(project.variants, variant.archs, &Variant::archs) == 0) {
        project.variants.push_back(std::move(variant));
      }
    }
  }
  Progress progress;
  Builder builder(project, settings.options, progress);
  // A build's library is made for shipping, so it may need another link to load from here.
  builder.leaves_to_others = [](const Variant& /*variant*/, const Action& action) {
    return action.kind != Action::Kind::link && action.kind != Action::Kind::generate;
  };
  builder.run();
  for (auto& standing : builder.standings) {
    standing.compiled = false;
    if (auto answer = try_hand_out(standing, demand, project, builder)) {
      account({*answer}, project, builder);
      return answer;
    }
  }
  return std::nullopt;
}

std::vector<Answer> compile_together(const std::vector<Demand*>& demands,
                                     const DemandSettings& settings) {
  constexpr int kMostTries = 8;
  LooseProject loose(*demands[0], settings);
  Project& project = loose.project;
  for (const Demand* demand : demands) {
    project.variants.push_back(variant_for(*demand, demand->question.gpu.arch, project));
  }
  Progress progress;
  Builder builder(project, settings.options, progress);
  std::vector<Answer> answers;
  for (int tries = 0; answers.size() < demands.size(); ++tries) {
    if (tries == kMostTries) {
      throw Error(Fault::failed, demands[answers.size()]->pick->name + " keeps leaving the cache");
    }
    builder.run();
    for (std::size_t i = answers.size(); i == answers.size() && i < demands.size(); ++i) {
      if (auto answer = try_hand_out(builder.standings[i], *demands[i], project, builder)) {
        answers.push_back(std::move(*answer));
      }
    }
  }
  account(answers, project, builder);
  return answers;
}

}  // namespace

BuildOptions on_demand_options(unsigned cores, const Environment& environment) {
  BuildOptions options;
  options.jobs = options.cores = cores;
  options.memory = available_resources().memory;
  options.keep_going = true;
  options.in_process = true;
  options.remote = environment.get("KJIT_REMOTE");
  if (const std::string& limit = environment.get("KJIT_TIME_LIMIT"); !limit.empty()) {
    options.time_limit = parse_duration(limit, "KJIT_TIME_LIMIT");
  }
  return options;
}

std::optional<Answer> look_up(Demand& demand, AotPath& directories,
                              const DemandSettings& settings) {
  try {
    auto answer = demand.find_prebuilt(directories);
    try {
      answer = answer ? answer : find_cached(demand, settings);
    } catch (const Error& error) {
      // Only a toolchain can say which entry is meant, and this machine may need none.
      if (!demand.question.no_jit || error.fault() != Fault::toolchain) {
        throw;
      }
      log::debug("{}", error.what());
    }
    if (!answer && demand.question.no_jit) {
      throw demand.refusal();
    }
    return answer;
  } catch (const Error& error) {
    return Answer{"", "", {}, error};
  }
}

std::vector<Answer> compile_on_demand(const std::vector<Demand*>& demands,
                                      const DemandSettings& settings) {
  std::vector<Answer> answers;
  try {
    return compile_together(demands, settings);
  } catch (const Error& error) {
    if (demands.size() == 1 || error.fault() == Fault::interrupted) {
      answers.assign(demands.size(), {"", "", {}, error});
      return answers;
    }
  }
  // One bad request must not fail the others.
  for (Demand* demand : demands) {
    append(answers, compile_on_demand({demand}, settings));
  }
  return answers;
}

Arch choose_gpu(const Strings& lists, const Environment& environment) {
  Archs archs = choose_archs(lists, environment, present_gpus);
  // "8.0+PTX" names one GPU.
  if (archs.size() == 2 && archs[0].processor() == archs[1].processor() &&
      archs[0].is_ptx() != archs[1].is_ptx()) {
    return archs[archs[0].is_ptx() ? 1 : 0];
  }
  // A variable may list all that builds are for, while the machine has one of them.
  if (const Archs present = archs.size() > 1 && lists.empty() ? in_order(present_gpus()) : Archs{};
      present.size() == 1) {
    return present[0];
  }
  if (archs.size() != 1) {
    throw Error(Fault::usage,
                fmt::format("a lookup is for one GPU, not for {}", join(names_of(archs), ", ")),
                "name one with --arch");
  }
  return archs[0];
}

}  // namespace kjit
