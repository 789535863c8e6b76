#pragma once

#include <drainq/client.pb.h>

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "producer/cli/outbox/outbox_tables.h"
#include "producer/client/connection.h"

namespace drainq::cli {

// The relay's dealings with the producer. It sends nothing but Submits, so it needs no other right.
//
// Each queue's jobs go into one batch that stays open. The producer takes each place in a batch
// once, which makes a resend harmless and leaves the jobs' own keys free for their users. The batch
// is never sealed, since it then outlives `--keep` by a day, and sheds its old jobs as it goes.
//
// A batch is made before any rows are claimed for it. So one that is missing afterwards has been
// deleted or purged, and with it the record of which rows are jobs. Those are never sent again.
class OutboxSubmitter {
 public:
  struct Load {
    std::vector<Claim> claims;
    std::vector<wire::Submit> submits;  // One for each claim.
    Settlement settlement;
    bool has_bad_row = false;  // A claim was refused for one of its rows, but for which?
  };

  // `wait` waits on the connection once.
  OutboxSubmitter(client::Connection& connection, std::function<void()> wait);

  // Sees that each queue has its batch. Rows that no producer would take go straight to the
  // settlement.
  Load pack(std::span<const OutboxTables::Row> rows);

  // Once its claims are stored. Completes the settlement.
  void deliver(Load& load);

  // For a claim whose sender may have died, or may yet send it: takes its batch over, so that no
  // more of it can be stored, and adds what was to `settlement`. It is `in_doubt` if a copy that
  // was never answered may have been stored.
  void recover(const Claim& claim, bool in_doubt, Settlement& settlement);

 private:
  struct Stream {
    std::string batch;
    std::uint64_t consumed = 0;
  };

  using Refusals = std::map<std::string_view, std::string>;  // By queue.

  Refusals open_streams(std::span<const OutboxTables::Row> rows);
  void pipeline(std::vector<wire::Submit> requests,
                const std::function<void(std::size_t, const client::Connection::Call&)>& finish);
  wire::Submitted await(const client::Connection::Call& call);
  wire::Submitted ask(const Claim& claim, std::uint64_t submitter, std::uint64_t first_index);
  void conclude(const Claim& claim, const client::Connection::Call& call, Load& load);
  std::uint64_t take_over(const Claim& claim);
  bool is_untouched(const Claim& claim);
  bool has_batch(const Claim& claim);

  client::Connection& connection_;
  std::function<void()> wait_;
  std::uint64_t submitter_;
  std::map<std::string, Stream, std::less<>> streams_;  // By queue.
};

}  // namespace drainq::cli
