// A round reads the oldest rows, claims them in the database, submits them, and settles them: those
// that became jobs are deleted. Only one round is under way at a time, whichever relay it belongs
// to, which keeps each queue's order. A claim that its relay does not settle in time is recovered
// by another. Time decides only when that happens, never what is stored.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/os/poll.h"
#include "common/os/signals.h"
#include "producer/cli/outbox/outbox_submitter.h"
#include "producer/cli/outbox/outbox_tables.h"
#include "producer/cli/output/console.h"
#include "producer/client/connection.h"
#include "producer/store/store.h"

namespace drainq::cli {

struct RelayOptions {
  std::string database;
  std::chrono::milliseconds poll_interval{20};
};

class OutboxRelay {
 public:
  OutboxRelay(const RelayOptions& options, client::Connection& connection, Signals& signals)
      : options_(options),
        connection_(connection),
        signals_(signals),
        submitter_(connection, [this] { wait_for_producer(); }) {}

  // Turns the outbox's rows into jobs until a signal comes, and waits out any absence of the
  // database or the producer. Throws if there is no outbox at the start, or the producer rejects
  // the key.
  void run() {
    while (!stop_by_) {
      try {
        if (!tables_) connect();
        const Milliseconds rest = step();
        if (!std::exchange(trouble_, {}).empty()) log().info("the database is back");
        pause(rest);
      } catch (const producer::StoreError& error) {
        tables_.reset();
        if (std::exchange(trouble_, error.what()) != error.what()) {
          log().warn("{}; trying again", trouble_);
        }
        pause(reconnect_interval);
      } catch (const client::Interrupted&) {
        log().warn("the producer has not answered; the next relay will see what it stored");
      }
    }
    try {
      if (tables_) tables_->release();
    } catch (const producer::StoreError& error) {
      log().warn("{}", error.what());
    }
    log().info("stopped, after relaying {}", count_of(relayed_, "row"));
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::milliseconds;

  static constexpr std::size_t most_rows = 5000;
  static constexpr std::size_t usual_rows = 256;
  static constexpr Milliseconds usual_hold{2000};
  static constexpr Milliseconds shortest_rest{2};
  static constexpr Milliseconds standby_rest{50};
  static constexpr Milliseconds reconnect_interval{250};
  static constexpr Milliseconds stop_grace{2000};
  static_assert(most_rows <= limits::message_items);

  void connect() {
    tables_.emplace(options_.database, id_);
    if (started_) return;
    tables_->check_installed();
    started_ = true;
    trouble_.clear();
    log().info("relaying the outbox");
  }

  // Returns how long to rest.
  Milliseconds step() {
    if (!tables_->has_rows()) {
      // Rows come in spells, so the rest grows with the quiet: it adds a hundredth to it at most.
      const auto quiet = std::chrono::duration_cast<Milliseconds>(Clock::now() - last_round_);
      return std::min(std::max(quiet / 100, shortest_rest), options_.poll_interval);
    }
    const OutboxTables::View view = tables_->read(row_limit_);
    if (!view.my_turn) return standby_rest;
    if (!view.unsettled.empty()) {
      recover(view.unsettled);
    } else if (!view.rows.empty()) {
      relay(view.rows);
    }
    last_round_ = Clock::now();
    return {};
  }

  void relay(std::span<const OutboxTables::Row> rows) {
    OutboxSubmitter::Load load = submitter_.pack(rows);
    if (!load.claims.empty() && !tables_->claim(load.claims, hold_)) return;
    submitter_.deliver(load);
    const bool settled = settle(load.settlement);

    // Relays that are slow, not dead, must not take every round from each other.
    hold_ = std::clamp<Milliseconds>(settled ? hold_ * 3 / 4 : hold_ * 2, usual_hold,
                                     OutboxTables::longest_hold);
    // Halving finds the row that the producer objects to.
    if (load.has_bad_row) {
      row_limit_ = rows.size() / 2;
    } else if (load.claims.empty() || !load.settlement.stored.empty()) {
      row_limit_ = std::min({2 * row_limit_, std::max(2 * rows.size(), usual_rows), most_rows});
    }
  }

  void recover(std::span<const Claim> claims) {
    Settlement settlement;
    for (const Claim& claim : claims) submitter_.recover(claim, /*in_doubt=*/true, settlement);
    if (!settle(settlement)) return;
    log().info("settled an unfinished round, which had stored {}",
               count_of(settlement.stored.size(), "row"));
  }

  bool settle(const Settlement& settlement) {
    if (!tables_->settle(settlement, usual_hold)) {
      log().info("another relay has taken over");
      return false;
    }
    relayed_ += settlement.stored.size();
    if (!settlement.refused.empty()) {
      log().warn("set {} aside in drainq_outbox_refused: {}",
                 count_of(settlement.refused.size(), "row"), settlement.refused.front().reason);
    }
    return true;
  }

  // A round that is under way at a signal may end, so that a deploy leaves nothing unsettled.
  void wait_for_producer() {
    if (stop_by_ && Clock::now() > *stop_by_) throw client::Interrupted();
    try {
      connection_.wait();
    } catch (const client::Interrupted&) {
      note_signal();
    } catch (const client::Rejected&) {
      throw;
    } catch (const UnavailableError& error) {
      log().warn("{}; trying again", error.what());
    }
  }

  void pause(Milliseconds duration) {
    if (stop_by_) return;
    std::array items{readable(signals_.fd())};
    drainq::poll(items, duration);
    note_signal();
  }

  void note_signal() {
    if (signals_.next() && !stop_by_) stop_by_ = Clock::now() + stop_grace;
  }

  const RelayOptions& options_;
  client::Connection& connection_;
  Signals& signals_;
  OutboxSubmitter submitter_;
  std::optional<OutboxTables> tables_;
  std::int64_t id_ = static_cast<std::int64_t>(random_id());
  bool started_ = false;
  std::string trouble_;  // With the database.
  std::size_t row_limit_ = usual_rows;
  Milliseconds hold_ = usual_hold;
  Clock::time_point last_round_ = Clock::now();
  std::optional<Clock::time_point> stop_by_;
  std::uint64_t relayed_ = 0;
};

}  // namespace drainq::cli
