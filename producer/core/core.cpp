#include "producer/core/core.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "common/log.h"
#include "common/net/parse.h"
#include "common/text/text.h"
#include "producer/core/fleet/dispatcher.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/requests/requests.h"

namespace drainq::producer {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds standby_retry{200};
constexpr milliseconds failure_retry{500};

// Throws UsageError.
template <class Message>
void parse_current(std::string_view bytes, Message& message) {
  const bool parsed = parse_frame(bytes, message);
  if (message.version() != wire::VERSION_CURRENT && (parsed || message.version() != 0)) {
    throw Refused{wire::Refusal::WRONG_VERSION,
                  fmt::format("the producer speaks protocol version {}, not {}: upgrade the older "
                              "of the two",
                              static_cast<int>(wire::VERSION_CURRENT), message.version())};
  }
  if (!parsed) throw UsageError{"the message is not of drainq's protocol for this socket"};
}

}  // namespace

// Runs the turns, and keeps an Engine open on the store.
class Core::Supervisor {
 public:
  Supervisor(const CoreOptions& options, StoreOpener open_store, Moment now)
      : options_(options), open_store_(std::move(open_store)), now_(now) {
    open();
  }

  std::vector<Outgoing> turn(Moment now, std::span<const Incoming> arrived) {
    const milliseconds elapsed = now.uptime - std::exchange(now_, now).uptime;
    if (failure_ && now.uptime >= next_open_) open();

    // Requests are queued before anything can fail, so that each gets an answer.
    for (const Incoming& message : arrived) {
      if (message.channel == Channel::clients) receive_request(message);
    }
    auto refusals = outbox_.take();

    if (!failure_) attempt([&] { work(elapsed, arrived); });
    if (failure_) refuse_work(arrived);
    requests_.confirm();
    unsent_.clear();

    auto sent = outbox_.take();
    std::ranges::move(refusals, std::back_inserter(sent));
    return sent;
  }

  void undeliverable(const Outgoing& message) {
    if (message.channel == Channel::jobs) unsent_.push_back(message);
  }

  void hang_up(const Route& route) { requests_.hang_up(route); }

  [[nodiscard]] std::string health() const {
    if (!failure_) return "ok";
    return failure_->reason() == wire::Refusal::STANDBY ? "standby" : failure_->message();
  }

  [[nodiscard]] milliseconds patience() const {
    const milliseconds for_requests = requests_.patience(now_);
    if (failure_) return std::clamp(next_open_ - now_.uptime, milliseconds{0}, for_requests);
    if (!unsent_.empty() || engine_->lifecycle.sweeping() || engine_->retention.busy()) return {};
    const std::int64_t now = engine_->books.meta.now();
    const milliseconds for_delays{std::max(engine_->books.backlog.next_due(), now) - now};
    return std::min({for_requests, for_delays, for_dispatch_, engine_->sessions.patience()});
  }

  void observe_commit(std::chrono::nanoseconds took) {
    metrics_.commit.observe(std::chrono::duration<double>{took}.count());
  }

 private:
  // One turn of a healthy producer. Nothing that it puts in the outbox is sent unless it returns.
  void work(milliseconds elapsed, std::span<const Incoming> arrived) {
    auto& [store, books, lifecycle, sessions, views, retention, backups] = *engine_;
    store->keep_alive();
    books.meta.advance(now_);
    sessions.advance(elapsed);

    for (const Outgoing& message : unsent_) sessions.undeliverable(message);
    // Reports first: they free slots, and settle jobs that a hello would otherwise have to stop.
    for (const Channel channel : {Channel::results, Channel::jobs}) {
      for (const Incoming& message : arrived) {
        if (message.channel == channel) receive_from_consumer(message);
      }
    }
    sessions.judge_silence();
    requests_.apply_changes(*engine_, now_);
    lifecycle.sweep();
    books.backlog.promote_due();
    sessions.send_heartbeats();
    for_dispatch_ = Dispatcher{books, lifecycle, outbox_}.dispatch(sessions.all());
    requests_.answer(engine_.get(), std::nullopt, now_);
    retention.step();
    backups.lapse(books.meta.now());

    books.flush();
    books.ledger.commit();
  }

  // One turn without a store that can be written.
  void refuse_work(std::span<const Incoming> arrived) {
    const auto answer = [&] {
      if (engine_) engine_->books.meta.advance(now_);
      requests_.answer(engine_.get(), failure_, now_);
      if (engine_) engine_->books.batches.flush();  // Nothing is edited: this bounds its cache.
    };
    if (!attempt(answer)) {
      engine_.reset();
      answer();
    }
    for (const Incoming& message : arrived) {
      if (message.channel != Channel::clients) receive_from_consumer(message);
    }
  }

  void receive_request(const Incoming& message) {
    wire::Request request;
    std::uint64_t id = 0;
    try {
      parse_current(message.bytes, request);
      id = request.id();
      requests_.add(message.route, std::move(request), now_);
    } catch (const UsageError& error) {
      outbox_.refuse(message.channel, message.route, id != 0 ? id : request.id(), refusal(error));
    }
  }

  void receive_from_consumer(const Incoming& message) {
    wire::FromConsumer from_consumer;
    Arena arena;
    const auto reports = make_on<wire::Reports>(&arena);
    try {
      message.channel == Channel::jobs ? parse_current(message.bytes, from_consumer)
                                       : parse_current(message.bytes, *reports);
      if (failure_) throw Refused{failure_->reason(), failure_->message()};
      if (message.channel == Channel::results) {
        receive_reports(message.route, *reports);
      } else if (from_consumer.body_case() != wire::FromConsumer::BODY_NOT_SET) {
        engine_->sessions.receive(message.route, from_consumer);
      }
    } catch (const UsageError& error) {
      outbox_.refuse(message.channel, message.route, from_consumer.handshake(), refusal(error));
    }
  }

  void receive_reports(const Route& route, wire::Reports& reports) {
    engine_->lifecycle.report(reports);
    if (reports.reports_size() == 0) return;
    wire::Acknowledgement acknowledgement;
    acknowledgement.set_first_number(reports.first_number());
    acknowledgement.set_count(reports.reports_size());
    outbox_.acknowledge(route, std::move(acknowledgement));
  }

  // A failure of the store is a restart: all that was not committed is dropped, sessions included.
  template <class Work>
  bool attempt(const Work& work) {
    try {
      work();
      return true;
    } catch (const StoreError& error) {
      const bool standby = dynamic_cast<const StoreTaken*>(&error) != nullptr;
      if (!failure_ && engine_) ++metrics_.commit_failures;
      if (!failure_ || failure_->message() != error.what()) {
        standby ? log().info("standing by: {}", error.what())
                : log().error("the store failed, so new jobs are refused until it recovers: {}",
                              printable(error.what()));
      }
      failure_ =
          refusal(standby ? wire::Refusal::STANDBY : wire::Refusal::STORE_FAILED, error.what());
      next_open_ = now_.uptime + (standby ? standby_retry : failure_retry);
      const bool was_open = std::exchange(engine_, nullptr) != nullptr;
      outbox_.take();
      requests_.rewind();
      if (was_open && !standby) open_for_reading();
      return false;
    }
  }

  void load() {
    engine_.reset();
    engine_ = std::make_unique<Engine>(open_store_(), options_, metrics_, outbox_, now_);
    ++options_.seed;
  }

  // The store counts as working once it has taken a write.
  void open() {
    const bool works = attempt([&] {
      load();
      engine_->books.meta.touch();
      engine_->books.flush();
      engine_->books.ledger.commit();
    });
    if (!works || !std::exchange(failure_, std::nullopt)) return;
    requests_.rewind();
    log().info("the store is open, and this producer is active");
  }

  // A full disk can still be read, for `status` and `results`.
  void open_for_reading() {
    try {
      load();
    } catch (const StoreError& error) {
      log().debug("the store cannot be read either: {}", printable(error.what()));
    }
  }

  CoreOptions options_;
  StoreOpener open_store_;
  Moment now_;
  Metrics metrics_;
  Outbox outbox_;
  Requests requests_{outbox_, metrics_};
  std::unique_ptr<Engine> engine_;
  std::optional<wire::Refusal> failure_;  // Why the store cannot be written.
  milliseconds next_open_{};
  milliseconds for_dispatch_{};
  std::vector<Outgoing> unsent_;
};

Core::Core(const CoreOptions& options, StoreOpener open_store, Moment now)
    : supervisor_(std::make_unique<Supervisor>(options, std::move(open_store), now)) {}

Core::~Core() = default;

std::vector<Outgoing> Core::turn(Moment now, std::span<const Incoming> arrived) {
  return supervisor_->turn(now, arrived);
}

void Core::undeliverable(const Outgoing& message) { supervisor_->undeliverable(message); }

void Core::hang_up(const Route& route) { supervisor_->hang_up(route); }

std::string Core::health() const { return supervisor_->health(); }

std::chrono::milliseconds Core::patience() const { return supervisor_->patience(); }

void Core::observe_commit(std::chrono::nanoseconds took) { supervisor_->observe_commit(took); }

}  // namespace drainq::producer
