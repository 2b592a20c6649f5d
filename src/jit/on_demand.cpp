#include "jit/on_demand.hpp"

#include <fmt/format.h>

#include "cache/local/upkeep.hpp"
#include "plan/selection.hpp"
#include "target/choose.hpp"
#include "util/log.hpp"
#include "util/machine.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit::jit {
namespace {

/// A planner of no manifest and no output directory, with an environment of its own to consult.
struct JitPlan {
  JitPlan(const JitRequest& demand, const JitSettings& settings)
      : environment(settings.environment),
        planner({{}, {demand.question.gpu.arch}, {}, demand.question.mode, settings.tools},
                cache::store_root(settings.cache.wanted), settings.cache, environment),
        selection(planner) {
    planner.stays_here = true;
  }

  Environment environment;
  plan::Planner planner;
  plan::Selection selection;
};

/// The variant to build for a GPU: for its own architecture, or else for the best one that the spec
/// supports and the GPU runs.
Variant variant_for(const JitRequest& demand, JitPlan& plan) {
  const Arch& wanted = demand.question.gpu.arch;
  plan::Planner& planner = plan.planner;
  const Spec& spec = demand.pick->spec;
  std::vector<Variant> variants = plan.selection.expander.expand(spec, {wanted}, false);
  if (variants.empty()) {
    throw Error(Fault::usage,
                fmt::format("{} is left out by its spec's 'exclude'", demand.pick->name),
                "list it under 'variants' if it is wanted");
  }
  Archs others;
  if (!variants[0].skipped.empty() && has(spec.vendors, wanted.vendor())) {
    for (const auto& name : planner.toolchains.of(wanted.vendor(), spec.engine).toolchain.archs) {
      if (why_not(Arch{name}, demand.question.gpu).empty() && !Arch{name}.is_ptx()) {
        others.push_back({name});
      }
    }
  }
  std::ranges::sort(others, std::greater(), target::merit);
  for (const auto& arch : others) {
    if (auto fitting = plan.selection.expander.expand(spec, {arch}, false);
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
  planner.toolchains.check(variants[0].archs, variants[0].engine);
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
               const std::function<std::string()>& bytes, plan::Planner& planner,
               cache::Size& added) {
  if (Disk().digest(path) == content) {
    cache::touch_entry(path);
    return;
  }
  const std::string text = bytes();
  replace_file(path, text, cache::store_root(planner.store.places().writable) + "/tmp", true);
  added += {text.size(), 1};
}

/// An entry is no file that a loader takes, so its payload gets one. A library finds the CUDA
/// runtime in ../../lib, as in an AOT directory.
Answer hand_out(const build::VariantState& state, const JitRequest& demand, plan::Planner& planner,
                cache::Size& added) {
  const Variant& variant = *state.variant;
  const cache::Stored& product = *state.resolution.product;
  const Toolchain& toolchain = planner.toolchains.of(variant.vendor, variant.engine).toolchain;
  Answer answer{state.compiled  ? "compiled"
                : state.fetched ? "remote"
                                : "cache",
                "", describe(variant, planner.request.mode)};
  Artifact& artifact = answer.artifact;
  artifact.contents = product.entry.contents;
  artifact.toolkit_version = toolchain.version;
  artifact.host_cpu = host_cpu();
  if (const std::string reason = why_not(artifact, aot::this_host(demand.question.gpu));
      !reason.empty()) {
    answer.error =
        Error(Fault::failed, fmt::format("{} cannot load here: {}", variant.name, reason));
    return answer;
  }
  planner.store.prepare_to_write();
  const std::string files = cache::store_root(planner.store.places().writable) + "/files/";
  answer.directory = files + "plain";
  for (const auto& library : artifact.contents.needs) {
    const std::string source =
        path::join(path::parent(toolchain.roots.resolve(toolchain.runtime)), library);
    if (const auto digest =
            library.starts_with("libcudart.so") ? planner.disk.digest(source) : std::nullopt) {
      answer.directory = files + digest->hex().substr(0, 16);
      keep_file(
          answer.directory + "/lib/" + library, *digest, [&] { return planner.disk.read(source); },
          planner, added);
    }
  }
  artifact.path =
      artifact.contents.sha256.substr(0, 16) + artifact.path.substr(artifact.path.find('/'));
  const auto payload = [&] {
    auto bytes = cache::read_payload(product);
    if (!bytes) {
      throw Error(Fault::failed, product.path + " is damaged or gone", "", EBADMSG);
    }
    return std::move(*bytes);
  };
  keep_file(path::join(answer.directory, artifact.path), product.entry.payload, payload, planner,
            added);
  return answer;
}

/// Nothing, with the entry rejected, where that turns out to be damaged.
std::optional<Answer> try_hand_out(const build::VariantState& state, const JitRequest& demand,
                                   plan::Planner& planner, build::Builder& builder) {
  if (state.failure) {
    return Answer{
        "",
        "",
        {},
        Error(Fault::failed, fmt::format("{} ({}) failed: {:.2000}", state.variant->name,
                                         state.variant->archs[0].name, state.failure->reason)),
        state.failure->log};
  }
  if (!state.resolution.product) {
    return std::nullopt;
  }
  try {
    return hand_out(state, demand, planner, builder.added);
  } catch (const Error& error) {
    if (error.code() != EBADMSG) {
      throw;
    }
    builder.reject(std::string(state.resolution.product->path));
    return std::nullopt;
  }
}

void account(const std::vector<Answer>& answers, plan::Planner& planner, build::Builder& builder) {
  const auto misses = static_cast<std::uint64_t>(std::ranges::count_if(
      answers, [](const Answer& answer) { return answer.origin == "compiled" || answer.error; }));
  builder.added += planner.store.added();
  const std::string& cache = planner.store.places().writable;
  const cache::Counts counts =
      cache::add_counts(cache, answers.size() - misses, misses, builder.added);
  if (builder.added.files == 0) {
    return;
  }
  std::set<std::string> spared(planner.toolchains.entries().begin(),
                               planner.toolchains.entries().end());
  for (const auto& answer : answers) {
    spared.insert(path::join(answer.directory, answer.artifact.path));
    for (const auto& library : answer.artifact.contents.needs) {
      spared.insert(answer.directory + "/lib/" + library);
    }
  }
  cache::keep_within(cache, counts, cache::cache_caps(planner.environment), std::move(spared));
}

std::optional<Answer> find_cached(JitRequest& demand, const JitSettings& settings) {
  const auto has_entries = [](const std::string& cache) {
    return !cache.empty() && stamp_of_entry(cache::store_root(cache) + "/entries");
  };
  if (!has_entries(settings.cache.writable) && settings.options.remote.empty() &&
      std::ranges::none_of(settings.cache.layers, has_entries)) {
    return std::nullopt;
  }
  JitPlan plan(demand, settings);
  plan::Planner& planner = plan.planner;
  std::vector<Variant> variants;
  variants.push_back(variant_for(demand, plan));
  const Strings known =
      planner.toolchains.of(variants[0].vendor, variants[0].engine).toolchain.archs;
  for (const auto& arch : kindred_targets(demand.question.gpu.arch)) {
    for (auto& variant : has(known, arch.name)
                             ? plan.selection.expander.expand(demand.pick->spec, {arch}, false)
                             : std::vector<Variant>{}) {
      if (variant.skipped.empty() &&
          std::ranges::count(variants, variant.archs, &Variant::archs) == 0) {
        variants.push_back(std::move(variant));
      }
    }
  }
  Progress progress;
  build::Builder builder(planner, variants, settings.options, progress);
  // A build's library is made for shipping, so it may need another link to load from here.
  builder.leaves_to_others = [](const Variant& /*variant*/, const Step& step) {
    return step.kind != Step::Kind::link && step.kind != Step::Kind::generate;
  };
  builder.run();
  for (auto& state : builder.states) {
    state.compiled = false;
    if (auto answer = try_hand_out(state, demand, planner, builder)) {
      account({*answer}, planner, builder);
      return answer;
    }
  }
  return std::nullopt;
}

std::vector<Answer> compile_together(const std::vector<JitRequest*>& demands,
                                     const JitSettings& settings) {
  constexpr int kMostTries = 8;
  JitPlan plan(*demands[0], settings);
  plan::Planner& planner = plan.planner;
  std::vector<Variant> variants;
  for (const JitRequest* demand : demands) {
    variants.push_back(variant_for(*demand, plan));
  }
  Progress progress;
  build::Builder builder(planner, variants, settings.options, progress);
  std::vector<Answer> answers;
  for (int tries = 0; answers.size() < demands.size(); ++tries) {
    if (tries == kMostTries) {
      throw Error(Fault::failed, demands[answers.size()]->pick->name + " keeps leaving the cache");
    }
    builder.run();
    for (std::size_t i = answers.size(); i == answers.size() && i < demands.size(); ++i) {
      if (auto answer = try_hand_out(builder.states[i], *demands[i], planner, builder)) {
        answers.push_back(std::move(*answer));
      }
    }
  }
  account(answers, planner, builder);
  return answers;
}

}  // namespace

build::BuildOptions on_demand_options(const Environment& environment) {
  build::BuildOptions options;
  options.keep_going = true;
  options.in_process = true;
  options.remote = environment.get("KJIT_REMOTE");
  if (const std::string& limit = environment.get("KJIT_TIME_LIMIT"); !limit.empty()) {
    options.time_limit = parse_duration(limit, "KJIT_TIME_LIMIT");
  }
  return options;
}

std::optional<Answer> look_up(JitRequest& demand, aot::AotPath& directories,
                              const JitSettings& settings) {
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

std::vector<Answer> compile_on_demand(const std::vector<JitRequest*>& demands,
                                      const JitSettings& settings) {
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
  for (JitRequest* demand : demands) {
    append(answers, compile_on_demand({demand}, settings));
  }
  return answers;
}

Arch choose_gpu(const Strings& lists, const Environment& environment) {
  Archs archs = target::choose_archs(lists, environment, target::present_gpus);
  // "8.0+PTX" names one GPU.
  if (archs.size() == 2 && archs[0].processor() == archs[1].processor() &&
      archs[0].is_ptx() != archs[1].is_ptx()) {
    return archs[archs[0].is_ptx() ? 1 : 0];
  }
  // A variable may list all that builds are for, while the machine has one of them.
  if (const Archs present =
          archs.size() > 1 && lists.empty() ? target::in_order(target::present_gpus()) : Archs{};
      present.size() == 1) {
    return present[0];
  }
  if (archs.size() != 1) {
    throw Error(
        Fault::usage,
        fmt::format("a lookup is for one GPU, not for {}", join(target::names_of(archs), ", ")),
        "name one with --arch");
  }
  return archs[0];
}

}  // namespace kjit::jit
