#include "tests/simulation/producer.h"

#include <array>
#include <utility>
#include <vector>

#include "tests/simulation/describe.h"
#include "tests/simulation/store_audit.h"

namespace drainq::simulation {

using DiskFault = Disk::Fault;

class Producer::TrappedStore final : public producer::Store {
 public:
  explicit TrappedStore(Producer& owner) : owner_(owner), store_(owner.disk_->open()) {
    // What a dying producer sees may yet be lost with the power.
    if (owner.crashing_) return;
    owner.view_.load(*store_);
    owner.store_changed();
  }

  std::vector<producer::Row> scan(const producer::Scan& scan) override {
    ++owner_.round_trips_;
    return store_->scan(scan);
  }
  Answers scan_many(std::span<const producer::Scan> scans, std::size_t max_bytes) override {
    ++owner_.round_trips_;
    return store_->scan_many(scans, owner_.world_.chance(10) ? 20 : max_bytes);
  }
  [[nodiscard]] bool remote() const override { return owner_.plan_.remote; }
  void commit(const producer::Changes& changes) override { owner_.commit(*store_, changes); }
  void allow_reserve() override { store_->allow_reserve(); }
  void keep_alive() override { store_->keep_alive(); }
  std::unique_ptr<producer::StoreReader> snapshot() override { return store_->snapshot(); }

 private:
  Producer& owner_;
  std::unique_ptr<producer::Store> store_;
};

Producer::Producer(World& world, const Plan& plan, Network& network, Observer& model)
    : world_(world),
      plan_(plan),
      network_(network),
      model_(model),
      alarm_(world, [this] { turn(); }),
      disk_(plan.sqlite ? sqlite_disk() : memory_disk()) {
  start();
}

void Producer::start() {
  if (core_ || world_.now() < down_until_) return;
  world_.trace("the producer starts");
  started_ = world_.now();
  const auto open = [this] {
    model_.producer_restarted();
    opened_ = true;
    return std::make_unique<TrappedStore>(*this);
  };
  core_.emplace(producer::CoreOptions{.consumer_timeout = plan_.consumer_timeout,
                                      .keep = keep_,
                                      .seed = world_.draw(),
                                      .sizes = plan_.sizes},
                open, moment());
  network_.bind([this] { alarm_.ring_in(world_.between(0ms, plan_.turn_delay)); });
  alarm_.ring_in(0ms);
}

producer::ClockReading Producer::moment() const {
  return {.uptime = world_.now() - started_, .unix_ms = world_.unix_ms()};
}

void Producer::turn() {
  if (!core_) return;
  const auto arrivals = std::exchange(network_.arrivals, {});
  std::vector<producer::Incoming> in;
  in.reserve(arrivals.size());
  for (const auto& [channel, route, bytes, sender] : arrivals) {
    in.push_back({channel, route, bytes, sender});
    if (world_.tracing()) world_.trace("  from {}: {}", route, describe(in.back()));
  }
  round_trips_ = 0;
  opened_ = false;
  model_.turn_begins(in);
  const auto out = core_->turn(moment(), in);
  // With hashes of a few bits, finding one name may read a quarter of all batches, one by one.
  const std::size_t most_round_trips = plan_.sizes.name_bits < 8 ? 120 : 60;
  require(!plan_.remote || plan_.mixed || opened_ || round_trips_ <= most_round_trips,
          "a turn takes {} round trips to the store", round_trips_);
  if (world_.tracing()) {
    for (const auto& message : out) world_.trace("    to {}: {}", message.route, describe(message));
  }
  model_.producer_turned(in, out);
  if (std::exchange(crashing_, false)) {
    crash(trap_until_);
    return;
  }
  for (const producer::Outgoing& message : out) {
    if (network_.send(message)) continue;
    world_.trace("{} is gone", message.route);
    core_->undeliverable(message);
  }
  const Time timeout = core_->next_timeout();
  alarm_.ring_in(timeout > 0ms ? timeout : world_.between(0ms, turn_cost_));
}

void Producer::commit(producer::Store& store, const producer::Changes& changes) {
  std::optional<Trap> trap;
  if (world_.now() < trap_until_ && commits_before_trap_-- == 0) trap = std::exchange(trap_, {});
  crashing_ = crashing_ || trap == Trap::crash_during || trap == Trap::crash_after;
  if (trap == Trap::crash_during) {
    disk_->fail(DiskFault::dead, world_.between(0U, 15U));
  } else if (trap == Trap::disk_fails) {
    world_.trace("FAULT the disk fails until {}", trap_until_.count());
    constexpr std::array faults{DiskFault::full, DiskFault::failed_write, DiskFault::failed_sync};
    const DiskFault fault = world_.pick(faults);
    disk_->fail(fault, world_.between(0U, 5U));
    world_.at(trap_until_, [this] { disk_->heal(); });
  }
  try {
    store.commit(changes);
    if (trap == Trap::outcome_hidden) throw producer::StoreError("the connection was lost");
  } catch (const producer::StoreError& error) {
    world_.trace("FAULT a commit throws: {}", error.what());
    model_.commit_was_hidden();
    in_doubt_ = in_doubt_ || !crashing_;
    throw;
  }
  in_doubt_ = false;
  view_.apply(changes);
  store_changed();
}

void Producer::store_changed() {
  model_.store_changed(view_);
  audit_store(view_);
}

void Producer::fill_disk(Time until) {
  world_.trace("FAULT the disk is full until {}", until.count());
  disk_->fail(DiskFault::full, world_.between(0U, 10U));
  world_.at(until, [this] { disk_->heal(); });
}

void Producer::set_trap(Trap trap, Time until) {
  trap_ = trap;
  trap_until_ = until;
  commits_before_trap_ = world_.chance(40) ? 0 : world_.between(1, 4);
}

void Producer::stop(Time until) {
  world_.trace("FAULT the producer is stopped until {}", until.count());
  core_.reset();
  go_down(until);
}

void Producer::crash(Time until) {
  // The model of a mixed schedule cannot take back what it has seen in the store.
  const bool power_loss = world_.chance(50) && !(plan_.mixed && in_doubt_);
  world_.trace("FAULT the producer {} until {}", power_loss ? "loses power" : "is killed",
               until.count());
  disk_->fail(DiskFault::dead, 0);
  core_.reset();
  if (power_loss) disk_->lose_power(world_.draw());
  disk_->heal();
  go_down(until);
}

void Producer::go_down(Time until) {
  model_.producer_went_down();
  network_.unbind();
  down_until_ = std::max(down_until_, until);
  world_.at(down_until_, [this] { start(); });
}

void Producer::restart_to_keep(Time keep) {
  keep_ = keep;
  stop(world_.now());
}

void Producer::freeze(Time until) {
  world_.trace("FAULT the producer is frozen until {}", until.count());
  alarm_.freeze_until(until);
}

}  // namespace drainq::simulation
