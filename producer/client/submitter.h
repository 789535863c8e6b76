#pragma once

#include <drainq/client.h>
#include <drainq/client.pb.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "producer/client/connection.h"
#include "producer/client/dry_run.h"
#include "producer/client/packer.h"

namespace drainq::client {

struct Submission {
  std::string queue;
  BatchOptions batch;
  wire::JobOptions options;  // For every job, under the input's own.
  bool may_reopen = true;    // Whether resuming may add to a batch that was sealed.
  std::string tag;           // Kept with the batch.
  bool lone = false;         // One payload. As a duplicate with no batch's name, it makes no batch.
};

// The input is not what the batch that is being resumed was given. Nothing has been added.
class InputChanged : public UsageError {
 public:
  using UsageError::UsageError;
};

// The producer refuses the input of the line that this names.
class LineRefused : public UsageError {
 public:
  explicit LineRefused(const DryRun::Fault& fault);
};

std::optional<wire::Batch> find_batch(Connection& connection, const std::string& name);

// Stores one batch, with several Submits in flight. Only the constructor, a dry run and
// wait_until_stored() wait: the caller adds while has_room(), and otherwise waits on the connection
// and calls collect().
class Submitter {
 public:
  // To resume, it asks the producer what the batch holds.
  Submitter(Connection& connection, Submission submission);

  // What is stored of the batch that is being resumed, if there is one.
  [[nodiscard]] const std::optional<wire::Batch>& resumed() const { return resumed_; }

  [[nodiscard]] bool has_room() const;

  // Inputs that a resumed batch holds already are only checked. Throws UsageError.
  void add(std::string_view payload, const wire::JobOptions* own_options = nullptr,
           std::uint64_t line = 0);

  // Before the first add(): give the first every input, and then call the second. They store
  // nothing, and throw LineRefused for the first input that the producer would refuse.
  void try_ahead(const wire::JobOptions& own_options, std::uint64_t line);
  void end_dry_run();

  // For when the input has run dry: sends what is gathered, unless a Submit is in flight.
  void flush();

  // Tells the producer that the open batch is still in use, unless a Submit is in flight.
  void refresh();

  // Sends the rest, and seals the batch.
  void finish();

  // Takes in the replies that have arrived. Throws if one is a refusal: LineRefused if it is of an
  // input with a line. It is then as if only those before that one had been added.
  void collect();

  // Waits until everything that was added is stored.
  void wait_until_stored();

  [[nodiscard]] const std::string& batch() const { return submission_.batch.name; }
  [[nodiscard]] std::uint64_t added() const { return added_; }
  [[nodiscard]] bool is_checking() const { return resumed_ && added_ < resumed_->consumed(); }
  [[nodiscard]] bool debounces() const { return debounces_; }  // Any input so far.
  [[nodiscard]] bool is_finished() const { return finished_; }
  [[nodiscard]] bool is_done() const { return finished_ && in_flight_.empty(); }

  // The latest confirmation. With one, the batch is known to be this submitter's.
  [[nodiscard]] const std::optional<wire::Submitted>& stored() const { return stored_; }
  [[nodiscard]] Receipt receipt() const;

 private:
  struct PartStart {
    std::uint64_t line = 0;
    std::uint64_t digest = 0;  // Of the inputs before it.
  };

  struct InFlight {
    Connection::Call call;
    std::uint64_t end = 0;
    std::size_t bytes = 0;
    std::vector<PartStart> starts;
  };

  [[nodiscard]] wire::Submit head(std::uint64_t first_index) const;
  std::optional<DryRun::Fault> find_fault(DryRun dry_run);
  void back_up_to_refused_line();
  void send(bool last);

  Connection& connection_;
  Submission submission_;
  std::uint64_t submitter_;
  std::optional<wire::Batch> resumed_;

  std::uint64_t added_ = 0;
  std::uint64_t digest_ = 0;
  bool debounces_ = false;
  bool started_ = false;
  bool finished_ = false;

  std::optional<DryRun> dry_run_;
  std::uint64_t tried_ = 0;
  std::string tried_options_;  // The last that were, serialized.

  Packer gathered_;
  std::vector<PartStart> starts_;

  std::deque<InFlight> in_flight_;
  std::size_t in_flight_bytes_ = 0;
  std::optional<wire::Submitted> stored_;
};

}  // namespace drainq::client
