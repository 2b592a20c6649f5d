// The side that starts `kjit rtc` and gives it jobs.
#include "compiler/rtc/worker.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <mutex>

#include "compiler/toolchain.hpp"
#include "util/channel.hpp"
#include "util/error.hpp"
#include "util/quantity.hpp"
#include "util/signals.hpp"

namespace kjit::compiler {
namespace {

Command worker_command(Vendor vendor, const std::string& library, Variables environment) {
  // These variables would add options that the key does not cover.
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return name.starts_with("NVRTC_") || name.starts_with("HIPRTC_") ||
           name.starts_with("AMD_COMGR_");
  });
  // A hit in comgr's own cache would not list the headers.
  environment["AMD_COMGR_CACHE"] = "0";
  environment.erase("PWD");
  // The path of this link stays valid when kjit is upgraded under a running server.
  return {
      {"/proc/self/exe", "rtc", target::to_string(vendor), library}, "/", std::move(environment)};
}

}  // namespace

RtcWorker::RtcWorker(Vendor vendor, const std::string& library, const Workspace::Settings& settings)
    : title_(title_of(vendor, Engine::rtc)),
      process_(worker_command(vendor, library, settings.environment)) {
  std::string handshake;
  while (!handshake.ends_with('\n')) {
    pollfd wait{process_.output_descriptor(), POLLIN, 0};
    poll(&wait, 1, 100);
    stop_if_interrupted();
    std::array<char, 256> buffer{};
    const auto count = read(wait.fd, buffer.data(), buffer.size());
    if (count == 0) {
      const Exit exit = process_.wait();
      const auto cause = line_after(exit.err, "error: ");
      throw Error(Fault::toolchain,
                  fmt::format("{} is unusable: {}", library,
                              cause.empty() ? fmt::format("status {}", exit.status) : cause));
    }
    handshake.append(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  }
  const auto words = split(handshake, " \n");
  address_ = words.at(0);
  layout_ = words.at(1);
  if (words.at(2) != "fixed") {
    own_headers_.emplace(settings.scratch_base);
  }
}

std::shared_ptr<RtcWorker> RtcWorker::shared(Vendor vendor, const std::string& library,
                                             const Digest& identity,
                                             const Workspace::Settings& settings) {
  static std::mutex mutex;
  static std::map<std::string, std::pair<Digest, std::shared_ptr<RtcWorker>>> workers;
  const std::scoped_lock lock(mutex);
  auto& [loaded, worker] = workers[library];
  if (!worker || loaded != identity || !Channel::connect(worker->address_)) {
    worker = std::make_shared<RtcWorker>(vendor, library, settings);
    loaded = identity;
  }
  return worker;
}

std::string RtcWorker::header_directory(const std::string& store) const {
  return own_headers_ ? own_headers_->path() : store + "/files/precompiled";
}

RtcResult RtcWorker::run(const RtcJob& job, Workspace& workspace) const {
  const Workspace::Settings& settings = workspace.settings();
  workspace.write(kRtcJobFile, wire::encode(job));
  remove_tree(workspace.path(kRtcResultFile));
  workspace.commands.push_back(fmt::format("{} {} {}", title_, quote_words(job.options), job.name));
  // The server kills the compile when this channel closes.
  auto channel = Channel::connect(address_);
  const bool is_sent = channel && channel->send(workspace.path("."));
  for (const Stopwatch clock; is_sent && !workspace.wait_readable(channel->descriptor(), 100);) {
    if (settings.time_limit > 0 && clock.seconds() > settings.time_limit) {
      workspace.timed_out = true;
      throw Error(Fault::failed, fmt::format("{} was stopped at the time limit of {}", title_,
                                             format_duration(settings.time_limit)));
    }
  }
  const auto message = is_sent ? channel->receive() : std::nullopt;
  const auto outcome = wire::decode<std::pair<int, std::uint64_t>>(message.value_or(""));
  stop_if_interrupted();
  if (!outcome) {
    throw Error(Fault::failed, fmt::format("the process that runs {} was killed", title_));
  }
  const auto [status, peak_bytes] = *outcome;
  workspace.peak_bytes = std::max(workspace.peak_bytes, peak_bytes);
  std::string output = try_read_file(workspace.path(kRtcOutputFile)).value_or("");
  auto result = wire::decode<RtcResult>(try_read_file(workspace.path(kRtcResultFile)).value_or(""));
  if (status == 0 && result) {
    result->log.insert(0, output);
    return std::move(*result);
  }
  Reads ignored;
  take_search_paths(output, ignored);
  workspace.log += output;
  workspace.out_of_memory = ran_out_of_memory(status, output);
  throw Error(Fault::failed, status > 128 ? fmt::format("{} died of signal {} ({})", title_,
                                                        status - 128, strsignal(status - 128))
                                          : fmt::format("{} ended with status {}: {}", title_,
                                                        status, first_error(output)));
}

}  // namespace kjit::compiler
