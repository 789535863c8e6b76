#include "tests/simulation/mixed_users.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tests/simulation/store_audit.h"

namespace drainq::simulation {

// The messages have no reflection, so this tries each field's number.
const std::vector<RequestKind>& request_kinds() {
  static const std::vector<RequestKind> kinds = [] {
    std::vector<RequestKind> found;
    for (std::uint32_t field = 1; field < 2048; ++field) {
      std::array<std::uint8_t, 8> empty_message{};
      const std::uint8_t* length = google::protobuf::io::CodedOutputStream::WriteTagToArray(
          (field << 3U) | 2U, empty_message.data());
      wire::Request request;
      if (request.ParseFromArray(empty_message.data(),
                                 static_cast<int>(length + 1 - empty_message.data())) &&
          request.body_case() != wire::Request::BODY_NOT_SET) {
        found.push_back(request.body_case());
      }
    }
    return found;
  }();
  return kinds;
}

MixedUsers::MixedUsers(Cluster& cluster) : cluster_(cluster), world_(cluster.world) {
  for (const RequestKind kind : request_kinds()) {
    const bool usual = kind == wire::Request::kSelect || kind == wire::Request::kDeletion;
    if (world_.chance(usual ? 70 : 30)) {
      kinds_.insert(kinds_.end(), usual || world_.chance(25) ? 3 : 1, kind);
    }
  }
  if (cluster.plan.focus != Plan::Focus::none) {
    kinds_.insert(kinds_.end(), 1 + (2 * kinds_.size()),
                  on_graph() ? wire::Request::kSelect : wire::Request::kSetSchedules);
    if (!on_graph()) kinds_.insert(kinds_.end(), kinds_.size() / 2, wire::Request::kDeclare);
  }
  if (cluster.plan.steps) {
    kinds_.insert(kinds_.end(), 1 + (kinds_.size() / 2), wire::Request::kSignal);
    next_input_ = Plan::step_inputs;
  }
  kinds_.insert(kinds_.end(), 1 + (kinds_.size() / 2), wire::Request::kSubmit);

  using enum producer::Rights::Role;
  constexpr std::array roles{reader, submitter, client, client};
  for (int left = world_.between(0, 2); left > 0; --left) {
    producer::Principal key{.label = fmt::format("key{}", left), .rights = {world_.pick(roles)}};
    if (world_.chance(60)) key.rights.queues = {any_queue()};
    keyed_.push_back(std::make_unique<Client>(world_, cluster.network, key.label));
    keyed_.back()->socket().sender = std::make_shared<producer::Principal>(std::move(key));
  }

  Time at{};
  for (int left = world_.between(3, on_graph() ? 24 : 12); left > 0; --left) {
    at =
        world_.chance(40) ? at + world_.between(0ms, 30ms) : world_.between(0ms, cluster.plan.span);
    later(at, [this] { burst(); });
  }
}

void MixedUsers::later(Time delay, std::function<void()> action) {
  ++errands_;
  world_.after(delay, [this, action = std::move(action)] {
    action();
    --errands_;
  });
}

void MixedUsers::burst() {
  if (!batches_.empty()) focus_ = world_.between<std::size_t>(0, batches_.size() - 1);
  for (int left = world_.between(1, 4); left > 0; --left) {
    wire::Request request;
    draw(batches_.empty() ? wire::Request::kSubmit : world_.pick(kinds_), request);
    if (request.body_case() == wire::Request::BODY_NOT_SET) continue;
    send(keyed_.empty() || world_.chance(65) ? cluster_.client : *world_.pick(keyed_), request);
  }
}

void MixedUsers::send(Client& client, const wire::Request& request) {
  ++errands_;
  client.call(request, [this, &client, request](const wire::Reply& reply) {
    if (!reply.has_refusal()) follow_up(client, request, reply);
    --errands_;
  });
}

// Sends the next piece, step or page, if there is one. Now and then a user gives up.
void MixedUsers::follow_up(Client& client, wire::Request request, const wire::Reply& reply) {
  last_job_ = std::max({last_job_, reply.submitted().id() + (reply.submitted().consumed() / 2),
                        reply.selected().last_job()});
  if (request.submit().sent_once() && reply.submitted().duplicates() == 0) {
    std::ranges::find(batches_, request.submit().batch(), &Batch::name)->name =
        reply.submitted().batch();
  }
  Time pause{};
  if (reply.has_submitted() && !request.submit().last()) {
    if (reply.submitted().consumed() < request.submit().first_index() || world_.chance(10)) return;
    request.mutable_submit()->set_first_index(reply.submitted().consumed());
    draw_inputs(*request.mutable_submit());
    pause = world_.between(0ms, cluster_.plan.span / 3);
  } else if (reply.has_selected() && !reply.selected().complete() && world_.chance(95)) {
    request.mutable_select()->set_cursor(reply.selected().cursor());
    request.mutable_select()->set_last_job(reply.selected().last_job());
  } else if (reply.has_results() && !reply.results().complete() && world_.chance(60)) {
    request.mutable_results()->set_cursor(reply.results().cursor());
  } else if (reply.has_logs() && world_.chance(40)) {
    request.mutable_logs()->set_run(reply.logs().run());
    request.mutable_logs()->set_offset(reply.logs().offset());
  } else if (!reply.schedules().cursor().empty()) {
    request.mutable_schedules()->set_cursor(reply.schedules().cursor());
  } else if (reply.has_deletion() && !reply.deletion().complete() && world_.chance(25)) {
    request.mutable_deletion()->set_action(wire::Delete::AWAIT);
  } else if (reply.has_declared() && world_.chance(75)) {
    pause = world_.between(0ms, 200ms);
    if (world_.chance(30)) {
      wire::SetSchedules& prune = *request.mutable_set_schedules();
      prune.set_owner("app");
      for (const char* const name : {"s0", "s1", "s2", "s3"}) prune.add_remove(name);
    }
  } else if (reply.has_backup()) {
    keep_page(reply.backup());
    if (reply.backup().complete()) return;
    request.mutable_backup()->set_snapshot(reply.backup().snapshot());
    request.mutable_backup()->set_page(request.backup().page() + 1);
  } else {
    return;
  }
  later(pause, [this, &client, request = std::move(request)] { send(client, request); });
}

// A backup is of one moment, so it passes the audit as the store did then.
void MixedUsers::keep_page(const wire::BackupPage& page) {
  for (const wire::BackupPage::Row& row : page.rows()) {
    const auto* info =
        std::ranges::find(producer::tables, page.table(), &producer::TableInfo::name);
    backup_.at(info - producer::tables.data())[{row.name(), row.number()}] = row.value();
  }
  if (!page.complete()) return;
  try {
    StoreView copy;
    copy.apply(backup_);
    audit_store(copy);
  } catch (const Violation& violation) {
    require(false, "in a backup, {}", violation.what());
  }
}

}  // namespace drainq::simulation
