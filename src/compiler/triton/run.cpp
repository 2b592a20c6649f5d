// Runs a batch of Triton jobs. The files that the two sides exchange are told in triton_main.py.
#include <fmt/format.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "compiler/triton/backend.hpp"
#include "util/error.hpp"
#include "util/quantity.hpp"

namespace kjit::compiler {
namespace {

using TritonJson = nlohmann::ordered_json;

const std::map<std::string, std::string>& triton_scripts() {
  static const std::map<std::string, std::string> scripts{
      {
          "triton_compile.py",
#include "triton_compile.inc"
      },
      {
          "triton_imports.py",
#include "triton_imports.inc"
      },
      {
          "triton_main.py",
#include "triton_main.inc"
      },
      {
          "triton_signature.py",
#include "triton_signature.inc"
      },
      {
          "triton_stages.py",
#include "triton_stages.inc"
      },
  };
  return scripts;
}

/// The Python child's environment. It has only what a key covers, so that no other variable can
/// change a result.
Variables triton_environment(const Toolchain& toolchain, const TritonJob& job,
                             const Variables& usual) {
  Variables variables = job.variables;
  for (const auto& assignment : toolchain.features) {
    const auto equals = assignment.find('=');
    variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  for (const char* name : {"PATH", "LD_LIBRARY_PATH", "LC_ALL", "TMPDIR", "TZ"}) {
    if (usual.contains(name)) {
      variables.try_emplace(name, usual.at(name));
    }
  }
  variables.insert({{"PYTHONDONTWRITEBYTECODE", "1"},
                    {"PYTHONHASHSEED", "0"},
                    {"PYTHONUTF8", "1"},
                    {"TRITON_HOME", usual.at("TMPDIR")},
                    // What a module learns of this machine's GPUs must not shape the code.
                    {"CUDA_VISIBLE_DEVICES", ""},
                    {"HIP_VISIBLE_DEVICES", ""}});
  return variables;
}

std::string triton_jobs_text(const PathMap& paths, const std::vector<TritonJob>& jobs,
                             const std::string& stage, const Workspace::Settings& settings) {
  TritonJson text{{"file", jobs[0].file},
                  {"module", jobs[0].module},
                  {"python_path", jobs[0].python_path},
                  {"time_limit", settings.time_limit},
                  {"roots", TritonJson::array()}};
  for (const auto& root : paths.items) {
    text["roots"].push_back(root.name);
  }
  for (const auto& variable : settings.environment) {
    text["withheld"].push_back(variable.first);
  }
  for (const auto& job : jobs) {
    TritonJson request = TritonJson::object();
    for (const auto& [name, value] : job.request) {
      request[name] = TritonJson::parse(value);
    }
    text["jobs"].push_back({{"arch", job.arch},
                            {"stage", stage},
                            {"debug", job.debug},
                            {"extern_libs", job.extern_libs},
                            {"request", std::move(request)}});
  }
  return text.dump(-1, ' ', false, TritonJson::error_handler_t::replace);
}

binary::Kernel triton_kernel(const TritonJson& described, const std::string& code,
                             const Arch& arch) {
  const std::string symbol = described.at("symbol");
  binary::Kernel kernel;
  if (!arch.is_ptx()) {
    const auto kernels = binary::read_kernels(binary::parse_elf(code));
    const auto found = std::ranges::find(kernels, symbol, &binary::Kernel::symbol);
    if (found == kernels.end()) {
      throw Error(Fault::failed, fmt::format("Triton's binary has no kernel '{}'", symbol));
    }
    kernel = *found;
  }
  kernel.name = kernel.symbol = symbol;
  kernel.arch = arch.name;
  kernel.launch = described.at("launch").dump();
  kernel.shared_bytes += described.at("launch").at("shared_bytes").get<std::uint64_t>();
  return kernel;
}

TritonResult triton_result(const std::string& text, std::size_t index, const TritonJob& job,
                           const Workspace& workspace) {
  TritonResult result;
  try {
    const auto reply = TritonJson::parse(text);
    const int signal = reply.value("signal", 0);
    result.error = signal == SIGALRM ? fmt::format("Triton was stopped at the time limit of {}",
                                                   format_duration(workspace.settings().time_limit))
                                     : reply.value("error", "");
    result.log = reply.value("log", "");
    result.out_of_memory = signal == SIGKILL || reply.value("out_of_memory", false);
    if (!result.error.empty()) {
      return result;
    }
    result.code.bytes = workspace.read(fmt::format("{}.code", index));
    result.reads.files = reply.at("files").get<Strings>();
    result.reads.absent = reply.at("absent").get<Strings>();
    result.reads.present = reply.at("present").get<Strings>();
    result.reads.listed = reply.at("listed").get<Strings>();
    result.reads.unknown = join(reply.at("unknown").get<Strings>(), ", ");
    if (reply.contains("kernel")) {
      result.code.kernels = {triton_kernel(reply["kernel"], result.code.bytes, {job.arch})};
    }
  } catch (const TritonJson::exception& error) {
    result.error = fmt::format("cannot read what Triton made: {}", error.what());
  } catch (const Error& error) {
    result.error = error.what();
  }
  return result;
}

}  // namespace

Digest triton_scripts_digest() { return hash_value(triton_scripts()); }

void run_triton(const Toolchain& toolchain, const PathMap& paths,
                const std::vector<TritonJob>& jobs, const std::string& stage, Workspace& workspace,
                const std::function<void(std::size_t, TritonResult)>& take) {
  const Workspace::Settings& settings = workspace.settings();
  for (const auto& [name, text] : triton_scripts()) {
    workspace.write("scripts/" + name, text);
  }
  workspace.write("jobs", triton_jobs_text(paths, jobs, stage, settings));
  const Strings argv{toolchain.driver[0], "scripts/triton_main.py"};
  workspace.commands.push_back(quote_words(argv));
  Process python(
      {argv, workspace.path(""), triton_environment(toolchain, jobs[0], settings.environment)});

  std::vector<bool> taken(jobs.size());
  for (bool is_running = true; is_running;) {
    constexpr int kPauseMs = 500;
    workspace.wait_readable(python.output_descriptor(), kPauseMs);
    is_running = python.read_output();
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      const auto text =
          taken[i] ? std::nullopt : try_read_file(workspace.path(fmt::format("{}.json", i)));
      if (text) {
        taken[i] = true;
        take(i, triton_result(*text, i, jobs[i], workspace));
      }
    }
  }
  const Exit exit = python.wait(settings.time_limit, settings.lifeline);
  workspace.peak_bytes = std::max(workspace.peak_bytes, exit.peak_bytes);
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (!taken[i]) {
      take(i,
           {fmt::format("{} ended with status {}: {}", argv[0], exit.status, first_error(exit.err)),
            ran_out_of_memory(exit.status, exit.err), exit.err});
    }
  }
}

}  // namespace kjit::compiler
