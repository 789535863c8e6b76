#include "producer/core/results/result_feeds.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <string>
#include <vector>

#include "producer/core/ledger/keys.h"
#include "producer/format/json_output.h"

namespace drainq::producer {
namespace {

// Fills one page. Its `next` names the first line that it lacks: `cursor` is the last job of a
// batch that was passed, and `offset` how much of that line has been sent.
class FeedPage : public UsesParts {
 public:
  FeedPage(Parts& parts, wire::FetchedResults& page)
      : UsesParts(parts), page_(page), next_(*page.mutable_next() = page.asked()) {}

  void fill(DependentSet set) && {
    constexpr std::size_t ahead = 256;
    if (ledger_.remote())
      parts_.dependencies.graph().read_ahead(set.prerequisites(next_.prerequisite(), ahead));
    for (; next_.prerequisite() < set.width(); next_.set_prerequisite(next_.prerequisite() + 1)) {
      const Node node = set.prerequisite(next_.prerequisite());
      const wire::State state = parts_.dependencies.graph().state_of(node);
      if (state == wire::STATE_UNSPECIFIED || (node > 0 && jobs_.batches.get(node).has_trimmed())) {
        return give_up(wire::Run::FAILED_FOR_GOOD,
                       fmt::format("the results of {} were deleted, or are older than --keep",
                                   set.name_of(node)));
      }
      // It has begun again, so the job goes back to wait for it.
      const bool must_succeed = set.first.options().when() == wire::JobOptions::SUCCEEDED;
      if (must_succeed ? state != wire::STATE_SUCCEEDED : !format::is_final(state)) {
        return give_up(wire::Run::HANDED_BACK, {});
      }
      if (!(node < 0 ? add(jobs_.chunks.get(-node)) : add_batch(node))) return;
      next_.clear_cursor();
    }
    page_.clear_next();
  }

 private:
  void give_up(wire::Run::End end, const std::string& error) {
    page_.clear_lines();
    page_.mutable_give_up()->set_end(end);
    page_.mutable_give_up()->set_error(error);
  }

  // These return whether the page had room for it all.
  bool add_batch(BatchNumber batch) {
    while (Chunk* chunk = jobs_.chunks.next_in(batch, next_.cursor() + 1)) {
      const auto is_wanted = [&](Job job) { return job.batch() == batch && job.final(); };
      const std::vector<Job> found = jobs_where(*chunk, is_wanted, next_.cursor() + 1);
      if (found.size() > 1) reader_.read_ahead(found);
      for (const Job job : found) {
        if (!add(job)) return false;
        next_.set_cursor(job.id);
      }
      next_.set_cursor(chunk->last());
    }
    return true;
  }

  bool add(Job job) {
    std::string& lines = *page_.mutable_lines();
    const std::size_t room = 4 * ledger_.sizes().row_bytes;
    if (!lines.empty() && (lines.size() >= room || budget_.spent())) return false;

    wire::Job out;
    out.set_id(job.shown_id());
    out.set_batch(jobs_.batches.name_of(job));
    out.set_index(job.index());
    out.set_queue(job.queue());
    out.set_state(job.state().state());
    reader_.read(job, *out.mutable_outcome());
    out.set_attempts(out.outcome().attempt());
    reader_.name_consumer(job, *out.mutable_outcome());
    std::string line;
    format::append_json(line, out);
    line += '\n';

    // Escaped, an output may be larger than a message.
    const std::size_t most = 32 * room;
    const std::size_t from = std::min(next_.offset(), line.size());
    lines.append(line, from, most);
    next_.set_offset(line.size() - from > most ? from + most : 0);
    return next_.offset() == 0;
  }

  wire::FetchedResults& page_;
  wire::FetchResults& next_;
  OutcomeReader reader_{ledger_};
  Budget budget_{ledger_, 2};
};

}  // namespace

Job ResultFeeds::leased(const wire::FromConsumer& message) const {
  const wire::FetchResults& fetch = message.fetch_results();
  const Lease* lease = jobs_.leases.find(SessionId{message.session()}, fetch.lease());
  const Job job = lease != nullptr ? lease->job(fetch.job()) : Job{};
  return job && job.options().with_results() && fetch.cursor() < sign_bit / 2 ? job : Job{};
}

// A consumer that no longer holds the job is told to stop it anyway.
void ResultFeeds::ask(const Route& route, const wire::FromConsumer& message) {
  const Job job = leased(message);
  if (!job) return;
  const auto [entry, added] = askings_.try_emplace(job.id, Asking{route, message});
  if (added) order_.push_back(job.id);
  if (message.handshake() >= entry->second.message.handshake() || !leased(entry->second.message)) {
    entry->second = {route, message};
  }
}

// Its pages are of one moment only if no prerequisite changes between the first and the last.
void ResultFeeds::note_revisions() {
  const std::set<Node>& revised = jobs_.news.revised;
  std::erase_if(begun_, [&](const auto& each) {
    const Lease* lease = jobs_.leases.find(each.first.first);
    return lease == nullptr || !lease->job(each.first.second);
  });
  if (revised.empty()) return;
  for (auto& [run, current] : begun_) {
    const DependentSet set{jobs_.chunks.get(run.second)};
    for (std::size_t i = 0; current && i < set.width(); ++i) {
      current = !revised.contains(set.prerequisite(i));
    }
  }
}

void ResultFeeds::serve() {
  note_revisions();
  for (const Budget budget{ledger_}; !order_.empty() && !budget.spent(); order_.pop_front()) {
    const auto [route, asked] = std::move(askings_.extract(order_.front()).mapped());
    const Job job = leased(asked);
    if (!job) continue;
    wire::ToConsumer message;
    wire::FetchedResults& page = *message.mutable_results();
    *page.mutable_asked() = asked.fetch_results();
    // What happened before a restart is not known.
    const wire::FetchResults& fetch = page.asked();
    const bool first = fetch.prerequisite() == 0 && fetch.cursor() == 0 && fetch.offset() == 0;
    if (begun_.try_emplace({fetch.lease(), job.id}, first).first->second) {
      FeedPage{parts_, page}.fill(DependentSet{job});
    } else {
      page.mutable_give_up()->set_end(wire::Run::HANDED_BACK);
    }
    ledger_.charge(page.lines().size());
    parts_.process.send_buffer.tell(route, asked.handshake(), std::move(message));
  }
}

}  // namespace drainq::producer
