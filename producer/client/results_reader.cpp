#include "producer/client/results_reader.h"

#include <utility>

namespace drainq::client {

ResultsReader::ResultsReader(Connection& connection, wire::Results query)
    : connection_(connection), query_(std::move(query)), call_(connection.send(query_)) {}

std::shared_ptr<wire::ResultsPage> ResultsReader::take() {
  const auto reply = call_ ? call_->reply() : nullptr;
  if (reply == nullptr) return nullptr;
  std::shared_ptr<wire::ResultsPage> page{reply, reply->mutable_results()};
  call_.reset();
  query_.set_cursor(page->cursor());
  if (!page->complete() && (page->more() || query_.hold_ms() != 0))
    call_ = connection_.send(query_);
  return page;
}

std::shared_ptr<wire::ResultsPage> ResultsReader::next() {
  while (true) {
    if (auto page = take()) return page;
    connection_.wait();
  }
}

}  // namespace drainq::client
