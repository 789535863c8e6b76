#pragma once

#include <drainq/client.pb.h>

#include <memory>
#include <optional>
#include <utility>

#include "producer/client/connection.h"

namespace drainq::client {

// Reads a batch's results page by page, one page ahead of its caller and no further.
class ResultsReader {
 public:
  // Asks for the first page. If `query` has a hold_ms it reads until the batch is complete, and
  // otherwise to the end of what is final now.
  ResultsReader(Connection& connection, wire::Results query)
      : connection_(connection), query_(std::move(query)), call_(connection.send(query_)) {}

  // The next page if it has arrived. It may have no jobs, and only news of the batch.
  std::shared_ptr<wire::ResultsPage> take() {
    const auto reply = call_ ? call_->reply() : nullptr;
    if (reply == nullptr) return nullptr;
    std::shared_ptr<wire::ResultsPage> page{reply, reply->mutable_results()};
    call_.reset();
    query_.set_cursor(page->cursor());
    if (!page->complete() && (page->more() || query_.hold_ms() != 0))
      call_ = connection_.send(query_);
    return page;
  }

  // Waits for the next page.
  std::shared_ptr<wire::ResultsPage> next() {
    while (true) {
      if (auto page = take()) return page;
      connection_.wait();
    }
  }

  [[nodiscard]] bool is_done() const { return !call_; }

  // Where the pages taken so far end.
  [[nodiscard]] const wire::Results& query() const { return query_; }

 private:
  Connection& connection_;
  wire::Results query_;
  std::optional<Connection::Call> call_;
};

}  // namespace drainq::client
