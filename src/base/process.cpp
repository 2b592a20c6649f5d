#include "base/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.hpp"
#include "base/observer.hpp"
#include "base/signals.hpp"

namespace kjit {
namespace {

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
      throw os_error("create", "a pipe");
    }
    read_end = Descriptor(ends[0]);
    write_end = Descriptor(ends[1]);
  }
  Descriptor read_end;
  Descriptor write_end;
};

std::vector<char*> pointers(Strings& strings) {
  std::vector<char*> result;
  for (auto& text : strings) {
    result.push_back(text.data());
  }
  result.push_back(nullptr);
  return result;
}

void drain(Descriptor& pipe, std::string& text) {
  constexpr std::size_t kMostKept = std::size_t{64} << 20;
  std::array<char, 1 << 16> buffer;
  while (pipe) {
    const auto count = read(pipe.get(), buffer.data(), buffer.size());
    if (count < 0) {
      return;
    }
    if (count == 0) {
      pipe.close();
    } else if (text.size() < kMostKept) {
      text.append(buffer.data(), static_cast<std::size_t>(count));
    } else {
      return;
    }
  }
}

/// Has the kernel kill the caller's group once the other end of this pipe is closed. Unlike
/// PR_SET_PDEATHSIG, that reaches the children of a compiler's driver.
void tie_group_to(const Descriptor& end) {
  fcntl(end.get(), F_SETOWN, -getpid());
  fcntl(end.get(), F_SETSIG, SIGKILL);
  fcntl(end.get(), F_SETFL, O_ASYNC);
}

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

}  // namespace

Process::Process(const Command& command) {
  Strings arguments = command.argv;
  Strings assignments;
  for (const auto& [name, value] : command.environment) {
    assignments.push_back(std::string(name).append("=").append(value));
  }
  const auto argv = pointers(arguments);
  const auto envp = pointers(assignments);
  Pipe out;
  Pipe err;
  Pipe failure;
  Pipe tether;
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  pid_ = fork();
  if (pid_ < 0) {
    throw os_error("start", command.argv[0]);
  }
  if (pid_ == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    // A dying process closes its files in no certain order.
    tie_group_to(tether.read_end);
    tie_group_to(tether.write_end);
    dup2(nothing.get(), STDIN_FILENO);
    dup2(out.write_end.get(), STDOUT_FILENO);
    dup2(err.write_end.get(), STDERR_FILENO);
    if (command.directory.empty() || chdir(command.directory.c_str()) == 0) {
      if (command.observer != nullptr) {
        command.observer->enter();
      }
      execvpe(argv[0], argv.data(), envp.data());
    }
    const int code = errno;
    _exit(write(failure.write_end.get(), &code, sizeof code) > 0 ? 127 : 126);
  }
  tether_ = {std::move(tether.read_end), std::move(tether.write_end)};
  failure.write_end.close();
  int code = 0;
  if (TEMP_FAILURE_RETRY(read(failure.read_end.get(), &code, sizeof code)) > 0) {
    reap(true);
    throw os_error("run", command.argv[0], code);
  }
  out_ = std::move(out.read_end);
  err_ = std::move(err.read_end);
  fcntl(out_.get(), F_SETFL, O_NONBLOCK);
  fcntl(err_.get(), F_SETFL, O_NONBLOCK);
}

Process::~Process() {
  signal(SIGKILL);
  reap(true);
}

void Process::signal(int number) const {
  if (pid_ > 0) {
    kill(-pid_, number);
  }
}

bool Process::read_output() {
  drain(out_, exit_.out);
  drain(err_, exit_.err);
  return static_cast<bool>(out_);
}

bool Process::reap(bool block) {
  if (pid_ <= 0) {
    return true;
  }
  int status = 0;
  rusage usage{};
  if (TEMP_FAILURE_RETRY(wait4(pid_, &status, block ? 0 : WNOHANG, &usage)) == 0) {
    return false;
  }
  exit_.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  exit_.cpu_seconds = seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime);
  exit_.peak_bytes = static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
  // A driver that was killed leaves its own children running.
  if (WIFSIGNALED(status)) {
    signal(SIGKILL);
  }
  // A launcher may leave a server behind.
  for (const auto& end : tether_) {
    fcntl(end.get(), F_SETFL, 0);
  }
  pid_ = -1;
  return true;
}

Exit Process::wait(double time_limit, int lifeline) {
  const Stopwatch clock;
  // Once the pipes are closed the exit is near, so the pauses start short.
  for (long pause_ns = 20'000; !reap(false);) {
    constexpr long kLongestPauseNs = 100'000'000;
    pause_ns = out_ || err_ ? pause_ns : std::min(pause_ns * 2, kLongestPauseNs);
    const timespec timeout{0, out_ || err_ ? kLongestPauseNs : pause_ns};
    std::array<pollfd, 3> waits{
        {{out_.get(), POLLIN, 0}, {err_.get(), POLLIN, 0}, {lifeline, POLLRDHUP, 0}}};
    ppoll(waits.data(), waits.size(), &timeout, nullptr);
    read_output();
    if (interrupted() || waits[2].revents != 0) {
      throw Error(Fault::interrupted, "interrupted");
    }
    if (time_limit > 0 && clock.seconds() > time_limit) {
      exit_.timed_out = true;
      signal(SIGKILL);
      reap(true);
    }
  }
  read_output();
  return std::move(exit_);
}

void Process::stop(double grace) {
  signal(SIGTERM);
  for (const Stopwatch clock; !reap(false) && clock.seconds() < grace;) {
    read_output();
    poll(nullptr, 0, 5);
  }
  signal(SIGKILL);
}

std::string own_executable() { return real_path("/proc/self/exe"); }

}  // namespace kjit
