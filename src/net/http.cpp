// Runs many exchanges on reused connections, and decides which of them to try again.
#include <fmt/format.h>

#include <cmath>
#include <list>
#include <optional>
#include <random>

#include "net/exchange.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

namespace kjit::net {
namespace {

using Is = Reply::Is;
using Verb = Exchange::Verb;

constexpr double kLongestRetryAfter = 120;
constexpr std::uint64_t kMostUploading = 256 * kMiB;

bool is_lasting(CURLcode code) {
  return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
         code == CURLE_TOO_MANY_REDIRECTS || code == CURLE_UNSUPPORTED_PROTOCOL ||
         code == CURLE_URL_MALFORMAT;
}

/// A transfer with all its tries. While it waits for the next, it keeps its place among those that
/// run, so that an overloaded server is asked less.
struct Errand {
  Transfer transfer;
  std::optional<std::string> upload;
  std::optional<Exchange> exchange;
  std::optional<Reply> reply;
  double not_before = 0;
  std::uint64_t failures = 0;
  std::uint64_t restarts = 0;
  std::uint64_t furthest = 0;
  int objections = 0;
  /// WebDAV makes no directory by itself. These are still to be made, the outermost last.
  Strings collections;
  bool made_collections = false;
};

class HttpTransport : public Transport {
 public:
  HttpTransport(Endpoint endpoint, Network network)
      : endpoint_(std::move(endpoint)),
        network_(std::move(network)),
        multi_(curl().curl_multi_init(), curl().curl_multi_cleanup),
        setting_{multi_.get(), endpoint_, network_, moved} {
    curl().set_multi(multi_.get(), CURLMOPT_MAXCONNECTS,
                     static_cast<long>(2 * network_.connections));
  }

  [[nodiscard]] bool is_busy() const override { return !waiting_.empty() || !errands_.empty(); }

  void step() override {
    admit();
    int count = 0;
    curl().curl_multi_poll(multi_.get(), nullptr, 0, 50, nullptr);
    curl().curl_multi_perform(multi_.get(), &count);
    while (const CURLMsg* message = curl().curl_multi_info_read(multi_.get(), &count)) {
      const auto errand = std::ranges::find_if(errands_, [&](const Errand& each) {
        return each.exchange && each.exchange->handle() == message->easy_handle;
      });
      conclude(*errand, message->data.result);
    }
    for (auto errand = errands_.begin(); errand != errands_.end();) {
      if (errand->exchange && errand->exchange->has_stalled()) {
        conclude(*errand, CURLE_OPERATION_TIMEDOUT);
      }
      if (!errand->reply) {
        ++errand;
        continue;
      }
      Reply reply = std::move(*errand->reply);
      const auto then = std::move(errand->transfer.then);
      uploading_ -= errand->upload ? errand->upload->size() : 0;
      errand = errands_.erase(errand);
      ++answered;
      then(reply);
    }
  }

 private:
  void admit() {
    if (clock_.seconds() < paused_until_) {
      return;
    }
    for (auto& errand : errands_) {
      if (!errand.exchange && errand.not_before <= clock_.seconds()) {
        start(errand);
      }
    }
    while (!waiting_.empty() && errands_.size() < network_.connections &&
           uploading_ < kMostUploading) {
      errands_.emplace_back().transfer = std::move(waiting_.front());
      waiting_.pop_front();
      start(errands_.back());
    }
  }

  void start(Errand& errand) {
    const Transfer& transfer = errand.transfer;
    try {
      if (transfer.load && !errand.upload) {
        errand.upload = transfer.load();
        uploading_ += errand.upload->size();
      }
      if (!errand.collections.empty()) {
        errand.exchange.emplace(setting_, Verb::make_collection, errand.collections.back(),
                                transfer, "");
      } else {
        errand.exchange.emplace(setting_, errand.upload ? Verb::put : Verb::get,
                                endpoint_.address(transfer.path), transfer,
                                errand.upload ? *errand.upload : std::string_view());
      }
    } catch (const Error& error) {
      errand.reply = {Is::refused, error.what()};
    }
  }

  void conclude(Errand& errand, CURLcode code) {
    try {
      if (!errand.collections.empty()) {
        // Most exist already. The upload that follows shows whether one is still missing.
        errand.collections.resize(errand.exchange->status() == 0 ? 0
                                                                 : errand.collections.size() - 1);
      } else if (!errand.exchange->objection.empty()) {
        errand.reply = {Is::refused, errand.exchange->objection};
      } else if (errand.exchange->status() >= 400 ||
                 (code == CURLE_OK && errand.exchange->status() / 100 != 2)) {
        judge_status(errand);
      } else if (code != CURLE_OK) {
        judge_breakdown(errand, code);
      } else {
        judge_body(errand);
      }
    } catch (const Error& error) {
      errand.reply = {Is::refused, error.what()};
    }
    errand.exchange.reset();
  }

  void judge_status(Errand& errand) {
    const Exchange& exchange = *errand.exchange;
    const long status = exchange.status();
    const bool is_s3 = endpoint_.kind == Endpoint::Kind::s3;
    const std::string cause = exchange.describe_status();
    if (status == 416 && exchange.offset > 0 && errand.restarts++ <= network_.retries) {
      errand.transfer.sink->clear();
    } else if (errand.upload && !is_s3 && (status == 404 || status == 409 || status == 500) &&
               !std::exchange(errand.made_collections, true)) {
      const std::string file = endpoint_.address(errand.transfer.path);
      for (auto url = join_url(file, "./"); url != join_url(url, "/"); url = join_url(url, "../")) {
        errand.collections.push_back(url + endpoint_.query);
      }
    } else if ((status == 404 || status == 410) && !errand.upload &&
               exchange.s3_error() != "NoSuchBucket") {
      errand.reply = {Is::absent, cause};
    } else if (status == 408 || status == 429 || (status >= 500 && status != 501)) {
      try_again(errand, Is::failed, cause);
    } else if (status == 403 && !is_s3 && ++errand.objections <= 2) {
      // Content networks answer so when they throttle.
      try_again(errand, Is::refused, cause);
    } else {
      errand.reply = {Is::refused, cause};
    }
  }

  void judge_breakdown(Errand& errand, CURLcode code) {
    constexpr std::uint64_t kWorthAFreeTry = 64 * 1024;
    const Exchange& exchange = *errand.exchange;
    const std::string cause =
        exchange.misplaced ? "the server sent another range than the one asked for"
        : code == CURLE_OPERATION_TIMEDOUT
            ? fmt::format("it timed out after {:g} s without progress", network_.timeout)
            : exchange.describe(code);
    if (is_lasting(code)) {
      errand.reply = {Is::failed, cause};
      return;
    }
    if (errand.transfer.sink && exchange.size >= errand.furthest + kWorthAFreeTry) {
      errand.furthest = exchange.size;
      errand.failures = 0;
    }
    try_again(errand, Is::failed, cause);
  }

  void judge_body(Errand& errand) {
    const std::string complaint = errand.transfer.sink ? errand.transfer.sink->finish() : "";
    if (complaint.empty()) {
      errand.reply = {Is::done, {}, std::move(errand.exchange->body)};
    } else if (errand.exchange->offset > 0 || ++errand.objections <= 1) {
      try_again(errand, Is::refused, complaint);
    } else {
      errand.reply = {Is::refused, complaint};
    }
  }

  void try_again(Errand& errand, Is otherwise, const std::string& cause) {
    const double asked = errand.exchange->retry_after();
    if (asked > kLongestRetryAfter) {
      errand.reply = {otherwise,
                      fmt::format("{}, and asks for a pause of {}", cause, format_duration(asked))};
      return;
    }
    if (errand.failures++ >= network_.retries) {
      errand.reply = {otherwise, errand.failures == 1
                                     ? cause
                                     : fmt::format("{} ({} tries)", cause, errand.failures)};
      return;
    }
    const double pause = std::min(0.125 * std::exp2(errand.failures), 8.0) *
                         std::uniform_real_distribution(0.5, 1.0)(random_);
    errand.not_before = clock_.seconds() + pause;
    paused_until_ = std::max(paused_until_, clock_.seconds() + asked);
    log::debug("{}: {}; trying again in {:.1f} s", errand.transfer.path, cause,
               std::max(pause, asked));
  }

  Endpoint endpoint_;
  Network network_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_;
  Exchange::Setting setting_;
  std::list<Errand> errands_;
  std::uint64_t uploading_ = 0;
  Stopwatch clock_;
  double paused_until_ = 0;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace

std::unique_ptr<Transport> open_http(const Endpoint& endpoint, const Network& network) {
  return std::make_unique<HttpTransport>(endpoint, network);
}

}  // namespace kjit::net
