#pragma once

#include <drainq/client.h>
#include <drainq/client.pb.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "producer/client/connection.h"

namespace drainq::client {

struct Submission {
  std::string queue;
  BatchOptions batch;
  wire::JobOptions options;  // For every job, under the input's own.
  bool may_reopen = true;    // Whether resuming may add to a batch that was sealed.
  std::string tag;           // Kept with the batch.
};

// The input is not what the batch that is being resumed was given. Nothing has been added.
class InputChanged : public UsageError {
 public:
  using UsageError::UsageError;
};

std::optional<wire::Batch> find_batch(Connection& connection, const std::string& name);

// Throws UsageError past limits::payload_bytes.
void check_payload(std::string_view payload);

// Stores one batch, with several Submits in flight. Only the constructor and drain() wait: the
// caller adds while has_room(), and otherwise waits on the connection and calls collect().
class Submitter {
 public:
  // To resume, it asks the producer what the batch holds.
  Submitter(Connection& connection, Submission submission);

  // What is stored of the batch that is being resumed, if there is one.
  [[nodiscard]] const std::optional<wire::Batch>& resumed() const { return resumed_; }

  [[nodiscard]] bool has_room() const;

  // Inputs that a resumed batch holds already are only checked. Throws UsageError.
  void add(std::string_view payload, const wire::JobOptions* own_options = nullptr);

  // For when the input has run dry: sends what is gathered, unless a Submit is in flight.
  void flush();

  // Tells the producer that the open batch is still in use, unless a Submit is in flight.
  void refresh();

  // Sends the rest, and seals the batch.
  void finish();

  // Takes in the replies that have arrived. Throws if one is a refusal.
  void collect();

  // Waits until everything that was added is stored.
  void drain();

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
  struct InFlight {
    Connection::Call call;
    std::uint64_t end = 0;
    std::size_t bytes = 0;
  };

  void send(bool last);
  void start_part(const wire::JobOptions* own_options, std::string own_bytes);

  Connection& connection_;
  Submission submission_;
  std::uint64_t submitter_;
  std::optional<wire::Batch> resumed_;

  std::uint64_t added_ = 0;
  std::uint64_t digest_ = 0;
  bool debounces_ = false;
  bool started_ = false;
  bool finished_ = false;

  wire::Submit gathered_;
  std::size_t gathered_inputs_ = 0;
  std::size_t gathered_bytes_ = 0;
  wire::Submit::Part* part_ = nullptr;  // The last of `gathered_`.
  std::string part_options_;            // Its inputs' own options, serialized.

  std::deque<InFlight> in_flight_;
  std::size_t in_flight_bytes_ = 0;
  std::optional<wire::Submitted> stored_;
};

}  // namespace drainq::client
