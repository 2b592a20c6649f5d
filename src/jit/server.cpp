#include "jit/server.hpp"

#include <fmt/format.h>

#include "util/signals.hpp"

namespace kjit::jit {
namespace {

template <class Queue, class JobRef>
void enqueue(Queue& queue, JobRef job) {
  const auto is_background = [](JobRef other) { return other->background; };
  queue.insert(job->background ? queue.end() : std::ranges::find_if(queue, is_background), job);
}

Answer answer_of(const std::exception& error) {
  const auto* own = dynamic_cast<const Error*>(&error);
  return {.error = own != nullptr ? *own : Error(Fault::failed, error.what())};
}

}  // namespace

Server::Server(JitSettings settings, unsigned lanes, Listeners listeners)
    : settings_(std::move(settings)), lanes_(lanes), listeners_(std::move(listeners)) {
  lookup_thread_ = std::thread([this] { look_up_jobs(); });
}

Server::~Server() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  lookup_thread_.join();
  for (auto& thread : threads_) {
    thread.join();
  }
}

void Server::add(Job job) {
  const std::scoped_lock lock(mutex_);
  job.activity = "looking up " + describe(job.wanted.query);
  enqueue(to_look_up_, open_.insert(open_.end(), std::move(job)));
  changed_.notify_all();
}

bool Server::tick() {
  constexpr double kQuietSeconds = 4;
  const std::scoped_lock lock(mutex_);
  for (auto& job : open_) {
    if (job.clock.seconds() >= job.next_report) {
      job.next_report = job.clock.seconds() + kQuietSeconds;
      listeners_.still_working(job);
    }
  }
  return !open_.empty();
}

void Server::finish(JobRef job, const Answer& answer) {
  const std::scoped_lock lock(mutex_);
  if (!is_stopping_) {
    listeners_.answered(*job, answer);
  }
  open_.erase(job);
}

void Server::look_up_jobs() {
  constexpr std::size_t kMostPaths = 16;
  block_signals_in_this_thread();
  std::map<Strings, aot::AotPath> paths;
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [&] { return is_stopping_ || !to_look_up_.empty(); });
    if (is_stopping_) {
      return;
    }
    const auto job = to_look_up_.front();
    to_look_up_.pop_front();
    lock.unlock();
    if (paths.size() > kMostPaths) {
      paths.clear();
    }
    std::optional<Answer> answer;
    try {
      job->request = std::make_unique<JitRequest>(job->wanted, settings_.environment);
      answer =
          look_up(*job->request, paths.try_emplace(job->aot, job->aot).first->second, settings_);
    } catch (const std::exception& error) {
      answer = answer_of(error);
    }
    if (answer) {
      finish(job, *answer);
    }
    lock.lock();
    if (!answer && !is_stopping_) {
      job->activity = "waiting to compile " + job->request->pick->name;
      enqueue(to_compile_, job);
      // Threads never end before the server, since the compilers that they start end with them.
      while (threads_.size() < std::min<std::size_t>(open_.size(), lanes_) + 1) {
        threads_.emplace_back(
            [this, takes_background = !threads_.empty()] { compile_jobs(takes_background); });
      }
      changed_.notify_all();
    }
  }
}

std::vector<Server::JobRef> Server::take_batch(bool takes_background) {
  constexpr std::size_t kLargestBatch = 64;
  if (to_compile_.empty() || (to_compile_[0]->background && !takes_background)) {
    return {};
  }
  const Job& first = *to_compile_[0];
  const Spec& spec = first.request->pick->spec;
  // NVRTC's and hipRTC's variants share no pass, and libraries share none either.
  const bool shares = first.background && spec.output == compiler::Output::device &&
                      spec.engine != compiler::Engine::rtc;
  const std::size_t most =
      shares ? std::min((to_compile_.size() + lanes_ - 1) / lanes_, kLargestBatch) : 1;
  std::vector<JobRef> batch;
  std::erase_if(to_compile_, [&](JobRef job) {
    const Spec& other = job->request->pick->spec;
    const bool joins = batch.size() < most && other.name == spec.name && other.text == spec.text;
    if (joins) {
      job->activity =
          fmt::format("compiling {} ({})", job->request->pick->name, job->wanted.gpu.arch.name);
      batch.push_back(job);
    }
    return joins;
  });
  return batch;
}

void Server::compile_jobs(bool takes_background) {
  block_signals_in_this_thread();
  while (true) {
    std::vector<JobRef> batch;
    {
      std::unique_lock lock(mutex_);
      changed_.wait(
          lock, [&] { return is_stopping_ || !(batch = take_batch(takes_background)).empty(); });
    }
    if (batch.empty()) {
      return;
    }
    std::vector<JitRequest*> requests;
    for (const auto job : batch) {
      requests.push_back(job->request.get());
    }
    std::vector<Answer> answers;
    try {
      answers = compile_on_demand(requests, settings_);
    } catch (const std::exception& error) {
      answers.assign(batch.size(), answer_of(error));
    }
    for (std::size_t i = 0; i < batch.size(); ++i) {
      finish(batch[i], answers[i]);
    }
  }
}

}  // namespace kjit::jit
