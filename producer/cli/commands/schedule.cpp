// `drainq schedule`.
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/commands/job_flags.h"
#include "producer/cli/input/schedule_file.h"
#include "producer/cli/output/schedule_text.h"
#include "producer/cli/output/wording.h"
#include "producer/client/operations.h"
#include "producer/core/schedules/timetable.h"
#include "producer/format/json_output.h"
#include "producer/format/schedule_fields.h"

namespace drainq::cli {
namespace {

struct ScheduleFlags {
  std::string action;
  std::vector<std::string> operands;
  wire::ScheduleSpec spec;
  std::string owner;
  bool prune = false;
  bool dry_run = false;
  std::optional<std::int64_t> from;
  std::uint64_t count = 5;

  // Each flag that was given, with the actions that take it between spaces.
  std::vector<std::pair<std::string, std::string_view>> given;
};

// One action, on its way.
class ScheduleCommand {
 public:
  ScheduleCommand(Console& console, const ScheduleFlags& flags, const Invocation& invocation)
      : console_(console), flags_(flags), invocation_(invocation) {}

  void set() {
    wire::SetSchedules request;
    wire::ScheduleSpec& spec = *request.add_set() = flags_.spec;
    spec.set_name(flags_.operands[0]);
    if (flags_.operands.size() > 1) spec.set_payload(flags_.operands[1]);
    format::check_schedule(spec);
    change({request});
  }

  void list() {
    Table table = schedule_table();
    bool any = false;
    each_page([&](const wire::ScheduleReport& page) {
      for (const wire::Schedule& schedule : page.schedules()) {
        console_.json() ? console_.print_json(schedule) : table.add_row(schedule_row(schedule));
        any = true;
      }
      if (any && !console_.json()) table.print(console_.out());
      console_.flush();
    });
    if (!any && !console_.json()) console_.say("there are none; `drainq schedule set` makes one");
  }

  void show() {
    const wire::Schedule schedule = ask(wire::Schedules::SHOW);
    console_.json() ? console_.print_json(schedule) : print_schedule(console_.out(), schedule);
  }

  void run() {
    wire::Show request;
    request.set_id(ask(wire::Schedules::RUN).last_job());
    if (console_.json()) return console_.print_json(connection().call(request).job());
    console_.print(std::to_string(request.id()));
  }

  void pause() { tell(ask(wire::Schedules::PAUSE), "paused"); }
  void resume() { tell(ask(wire::Schedules::RESUME), "resumed"); }

  // A removal that was sent twice finds nothing, so only a look beforehand can tell a wrong name.
  void remove() {
    wire::Schedule schedule = ask(wire::Schedules::SHOW);
    connection().call(format::schedule_removal(schedule.spec().name()));
    schedule.clear_next_at();
    schedule.clear_paused();
    tell(schedule, "removed");
  }

  void apply() {
    std::vector<wire::SetSchedules> requests;
    std::size_t items = limits::schedules_at_once;
    std::size_t bytes = 0;
    const auto with_room = [&](std::size_t more) {
      bytes += more;
      if (++items > limits::schedules_at_once || bytes > limits::message_fill_bytes) {
        requests.emplace_back();
        items = 1;
        bytes = more;
      }
      return &requests.back();
    };
    std::set<std::string> names;
    for (wire::ScheduleSpec& spec : read_schedule_file(flags_.operands[0])) {
      names.insert(spec.name());
      spec.set_owner(flags_.owner);
      with_room(spec.ByteSizeLong())->add_set()->Swap(&spec);
    }
    if (flags_.prune) {
      each_page([&](const wire::ScheduleReport& page) {
        for (const wire::Schedule& schedule : page.schedules()) {
          const std::string& name = schedule.spec().name();
          if (!names.contains(name)) with_room(name.size())->add_remove(name);
        }
      });
    }
    change(std::move(requests));
  }

  void next() {
    std::int64_t time = flags_.from.value_or(unix_ms_now());
    const producer::Timetable timetable{flags_.spec, time};
    time = timetable.require_after(time);
    for (std::uint64_t left = flags_.count; left > 0 && time != 0; --left) {
      const std::string text = timetable.text(time);
      console_.print(console_.json() ? fmt::format(R"({{"at":"{}"}})", text) : text);
      time = timetable.after(time);
    }
  }

 private:
  client::Connection& connection() {
    if (!connection_) connection_.emplace(console_.attach(connection_options(invocation_)));
    return *connection_;
  }

  wire::Schedule ask(wire::Schedules::Action action) {
    const wire::Schedules request = format::schedule_request(action, flags_.operands[0]);
    return connection().call(request).schedules().schedules().at(0);
  }

  void each_page(const std::function<void(const wire::ScheduleReport&)>& visit) {
    wire::Schedules list;
    list.set_queue(flags_.spec.queue());
    if (flags_.prune || !flags_.owner.empty()) list.set_owner(flags_.owner);
    client::read_schedules(connection(), std::move(list), visit);
  }

  void change(std::vector<wire::SetSchedules> requests) {
    // Each request is taken whole or not at all. A dry run makes that true of a bad file too.
    if (requests.size() > 1 && !flags_.dry_run) {
      for (wire::SetSchedules& request : requests) {
        request.set_dry_run(true);
        connection().call(request);
      }
    }
    for (wire::SetSchedules& request : requests) {
      request.set_dry_run(flags_.dry_run);
      // A worker may have made one its own since it was listed.
      if (flags_.prune && flags_.owner.empty()) request.set_owner("");
      const wire::Reply reply = connection().call(request);
      for (const wire::Schedule& schedule : reply.schedules().schedules()) {
        tell(schedule, format::name_of(schedule.change()));
      }
    }
    console_.flush();
    if (flags_.dry_run && !console_.json()) console_.say("a dry run: nothing was changed");
  }

  void tell(const wire::Schedule& schedule, std::string_view change) {
    if (console_.json()) return console_.print_json(schedule, change);
    console_.print(describe_change(schedule, change));
  }

  Console& console_;
  const ScheduleFlags& flags_;
  const Invocation& invocation_;
  std::optional<client::Connection> connection_;
};

struct ScheduleAction {
  std::string_view name;
  void (ScheduleCommand::*act)();
  std::string_view operands;
  std::size_t least = 1;
  std::size_t most = 1;
};

constexpr auto schedule_actions = std::to_array<ScheduleAction>({
    {"set", &ScheduleCommand::set, "a NAME and at most one PAYLOAD; quote a cron expression", 1, 2},
    {"list", &ScheduleCommand::list, "no operand", 0, 0},
    {"show", &ScheduleCommand::show, "one NAME"},
    {"run", &ScheduleCommand::run, "one NAME"},
    {"pause", &ScheduleCommand::pause, "one NAME"},
    {"resume", &ScheduleCommand::resume, "one NAME"},
    {"remove", &ScheduleCommand::remove, "one NAME"},
    {"apply", &ScheduleCommand::apply, "one FILE"},
    {"next", &ScheduleCommand::next, "no operand; quote a cron expression", 0, 0},
});

int run_schedule_action(ScheduleFlags& flags, const Invocation& invocation) {
  const auto* const action =
      std::ranges::find(schedule_actions, flags.action, &ScheduleAction::name);
  if (action == schedule_actions.end()) {
    throw UsageError(fmt::format(
        "'{}' is not one of set, list, show, run, pause, resume, remove, apply and next",
        preview(flags.action)));
  }
  if (flags.operands.size() < action->least || flags.operands.size() > action->most) {
    throw UsageError(fmt::format("`schedule {}` takes {}", action->name, action->operands));
  }
  for (const auto& [name, actions] : flags.given) {
    if (actions.find(" " + flags.action + " ") != std::string_view::npos) continue;
    throw UsageError(fmt::format("{} is not for `schedule {}`", name, action->name));
  }
  return with_console(invocation.json, [&](Console& console) {
    ScheduleCommand command{console, flags, invocation};
    (command.*action->act)();
    return exit_code::done;
  });
}

}  // namespace

Command schedule_command() {
  Command command{
      .name = "schedule",
      .summary = "Submit jobs at set times, or at intervals",
      .examples =
          {"drainq schedule set nightly --queue reports --cron '30 2 * * *' --tz Europe/Berlin all",
           "drainq schedule set poll --queue feeds --every 5m --job-timeout 1m",
           "drainq schedule list", "drainq schedule apply schedules.toml --prune",
           "drainq schedule next --cron '0 9 * * mon-fri' --tz America/New_York"},
      .connects = true};
  ScheduleFlags& flags = command.runs(run_schedule_action);
  command.operand("ACTION", "set, list, show, run, pause, resume, remove, apply or next",
                  into(flags.action));
  command.operands("OPERAND", "The NAME, and for set a PAYLOAD. For apply, the FILE",
                   flags.operands);

  const auto add = [&](std::string_view actions, Flag flag) {
    flag.set = [&flags, actions, name = flag.names, set = flag.set](const std::string& text) {
      flags.given.emplace_back(name, actions);
      set(text);
    };
    command.flags.push_back(std::move(flag));
  };
  const auto add_field = [&](std::string_view actions, const std::string& name, const char* value,
                             const char* help) {
    const auto set = [&flags, name](const auto& text) {
      format::set_schedule_field(flags.spec, name, text);
    };
    add(actions, {"--" + name, value, help, set});
  };
  add_field(" set list ", "queue", "QUEUE", "Where its jobs go");
  add_field(" set next ", "cron", "EXPR", "Five fields, as in a crontab");
  add_field(" set next ", "every", "DURATION", "In place of --cron");
  add_field(" set next ", "tz", "ZONE", "The time zone of --cron [UTC]");
  add_field(" set ", "missed", "latest|all|skip", "What follows downtime [latest]");
  add_field(" set ", "overlap", "skip|wait|allow", "If the last job has not ended [skip]");
  add(" list apply ",
      {"--owner", "NAME", "Whose they are [for apply, nobody's]", [&](const std::string& text) {
         check_name("owner", text);
         flags.owner = text;
       }});
  add(" apply ", {"--prune", "", "Remove those of the owner's that FILE lacks", into(flags.prune)});
  add(" set apply ", {"--dry-run", "", "Only say what would change", into(flags.dry_run)});
  add(" next ", {"--from", "TIME", "For next: the times after this [now]",
                 [&](const std::string& text) { flags.from = parse_time(text); }});
  add(" next ", {"--count", "N", "For next: how many [5]",
                 [&](const std::string& text) { flags.count = parse_positive(text, 1'000'000); }});
  for (const JobOption& option : job_options) {
    if (option.on_schedule) {
      add(" set ", job_option_flag(option, *flags.spec.mutable_options()));
    }
  }
  return command;
}

}  // namespace drainq::cli
