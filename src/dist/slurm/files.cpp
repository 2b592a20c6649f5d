#include "dist/slurm/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/path.hpp"
#include "util/record.hpp"

namespace kjit::dist {

std::string task_file(const std::string& directory, std::size_t task, std::string_view suffix) {
  return fmt::format("{}/{}.{}", directory, task, suffix);
}

ToolchainId toolchain_id(plan::Planner& planner, Vendor vendor, compiler::Engine engine) {
  const exec::Identified& tools = planner.toolchains.of(vendor, engine);
  return {vendor, engine, tools.gpu_identity, tools.host_identity, tools.variables};
}

std::string cache_probe(const cache::CachePlaces& cache, const std::string& directory) {
  return cache::store_root(cache.writable) + "/tmp/" + path::name(directory);
}

void write_array(const std::string& directory, const ArrayRequest& request,
                 const Strings& command) {
  write_file(directory + "/order", record::encode(request));
  // NFS clients remember for a while that a file was absent, but look anew at one that they open.
  for (std::size_t task = 0; task < request.tasks.size(); ++task) {
    write_file(task_file(directory, task, "news"), "");
  }
  write_file(directory + "/script", fmt::format("#!/bin/sh\nexec {}\n", quote_words(command)),
             true);
}

std::optional<ArrayRequest> read_request(const std::string& directory) {
  return record::decode<ArrayRequest>(try_read_file(directory + "/order"), directory + "/order");
}

void append_event(const std::string& file, const Event& event) {
  const std::string bytes = record::encode(event);
  // Closing is what makes NFS show the bytes to other hosts.
  Descriptor out(open(file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  for (std::string_view rest = bytes; !rest.empty();) {
    const auto count = out ? TEMP_FAILURE_RETRY(write(out.get(), rest.data(), rest.size())) : -1;
    if (count < 0) {
      throw os_error("write", file);
    }
    rest.remove_prefix(static_cast<std::size_t>(count));
  }
  if (!out.close()) {
    throw os_error("write", file);
  }
}

std::vector<Event> read_events(const std::string& file, std::size_t& offset) {
  const Descriptor in(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!in || fstat(in.get(), &status) != 0 || std::cmp_less_equal(status.st_size, offset)) {
    return {};
  }
  std::string bytes(static_cast<std::size_t>(status.st_size) - offset, '\0');
  const auto count = pread(in.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
  std::string_view rest(bytes.data(), count < 0 ? 0 : static_cast<std::size_t>(count));
  std::vector<Event> all;
  while (const auto body = record::unwrap(rest, file)) {
    if (auto event = wire::decode<Event>(*body)) {
      all.push_back(std::move(*event));
    }
    offset += record::size(rest);
    rest.remove_prefix(record::size(rest));
  }
  return all;
}

}  // namespace kjit::dist
