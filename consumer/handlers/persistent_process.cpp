#include "consumer/handlers/persistent_process.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>

#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::consumer {
namespace {

// JSON may spend six bytes on one.
constexpr std::size_t answer_line_bytes = (6 * limits::output_bytes) + limits::mib;
// A process that reads nothing for so long is frozen, and its other jobs will never end.
constexpr std::chrono::seconds longest_deafness{30};
constexpr auto no_deadline = Child::Clock::time_point::max();

std::vector<std::string> process_variables(const HandlerSetup& setup, const Program& program) {
  std::vector<std::string> variables;
  if (setup.served.size() == 1) variables.push_back("DRAINQ_QUEUE=" + setup.served.front());
  if (program.command.channel) {
    variables.push_back(fmt::format("DRAINQ_FD={}", program.channel_descriptor()));
  }
  return variables;
}

// 0, which no job has, for anything but a whole number. Gson writes 17 as 17.0, and 1.7E7.
JobId answered_id(std::string_view text) {
  if (const auto id = read_number<JobId>(text)) return *id;
  constexpr double exact_below = 0x1p53;
  const double number = read_number<double>(text).value_or(0);
  const bool is_id = number > 0 && number < exact_below && number == std::floor(number);
  return is_id ? static_cast<JobId>(number) : 0;
}

}  // namespace

PersistentProcess::PersistentProcess(const HandlerSetup& setup, const Program& program,
                                     CleanupProcess::Entry& entry, const Wakeup& wakeup,
                                     Remarks& remarks)
    : setup_(setup),
      wakeup_(wakeup),
      shared_(program.command.per_process != 0),
      own_log_(program.command.own_log),
      child_(program, nullptr, process_variables(setup, program), entry),
      log_(setup, remarks, own_log_) {}

void PersistentProcess::await_ready(std::chrono::milliseconds timeout,
                                    const std::stop_token& stop) {
  const auto deadline = Child::Clock::now() + timeout;
  while (!stop.stop_requested()) {
    pump(deadline);
    while (const auto line = next_line()) {
      if (says(*line, "ready")) {
        reads_stop_lines_ = shared_ || says(*line, "stop_lines");
        return log_.read_errors(child_);
      }
      log_.stray(*line);
    }
    if (ended_) throw Error("ended before it was ready: " + explain_end());
    if (line_too_long()) throw Error("printed an endless line before it was ready");
    if (Child::Clock::now() >= deadline) {
      throw Error(log_.explain(fmt::format(
          R"(did not say {{"ready":true}} within {} (--start-timeout; does it flush its lines?))",
          format_duration(timeout))));
    }
  }
}

void PersistentProcess::add(Assignment assignment) {
  const Job& job = assignment.job;
  ++jobs_taken_;
  if (assignment.stop.stop_requested()) {
    endings_.push_back({assignment.slot, ended(wire::Run::INTERRUPTED)});
    return;
  }
  const auto [place, is_new] = jobs_.try_emplace(job.id);
  if (!is_new) return deferred_.push_back(std::move(assignment));

  Held& held = place->second;
  held.slot = assignment.slot;
  held.queue = job.queue;
  held.lease = job.lease;
  held.line_start = fed_bytes_ + queued_.size();
  held.stop = std::move(assignment.stop);
  held.on_stop.emplace(held.stop, [this] {
    stop_arrived_ = true;
    wakeup_.notify();
  });
  append_job_line(queued_, job, setup_.queues[job.queue]);
  if (stderr_is_the_jobs()) log_.begin_job(job.id, setup_.queues[job.queue], held.slot);
  if (!shared_ && own_log_) log_.forget_errors();
}

void PersistentProcess::step(Child::Clock::time_point latest) {
  for (Assignment& assignment : std::exchange(deferred_, {})) add(std::move(assignment));
  if (stop_arrived_.exchange(false)) pass_on_stops();
  pass_on_step_answers();
  const auto deadline = std::min(enforce_stops(), latest);
  send();
  if (!usable() || !endings_.empty()) return;
  pump(deadline);
  while (const auto line = killed_ ? std::nullopt : next_line()) interpret(*line);
  if (usable() && line_too_long()) {
    kill(fmt::format("printed a line that is over the limit of {} MiB",
                     answer_line_bytes / limits::mib));
  }
}

std::string PersistentProcess::finish(Child::Clock::time_point deadline) {
  const std::size_t unsent = child_.unsent_bytes();
  fed_bytes_ -= unsent;
  child_.feed({}, true);
  while (!ended_) {
    const bool late = Child::Clock::now() >= deadline || line_too_long();
    if (late) child_.kill();
    pump(late ? no_deadline : deadline);
    while (const auto line = next_line()) log_.stray(*line);
  }
  child_.kill();  // What it left in its group must not run beside its jobs' next runs.
  std::string end = explain_end();
  end_remaining_jobs(end);
  return end;
}

// ---- The lines

void PersistentProcess::send() {
  while (child_.unsent_bytes() == 0 && !queued_.empty()) {
    sending_.swap(queued_);
    queued_.clear();
    if (queued_.capacity() > limits::mib) queued_.shrink_to_fit();
    fed_bytes_ += sending_.size();
    child_.feed(sending_, false);
  }
}

void PersistentProcess::pump(Child::Clock::time_point deadline) {
  const Child::Events events = child_.wait(wakeup_, deadline);
  ended_ = events.ended;
  lines_.erase(0, consumed_);
  searched_ -= std::exchange(consumed_, 0);
  if (events.output) child_.read_output(lines_);
  if (events.errors) log_.read_errors(child_);
}

std::optional<std::string_view> PersistentProcess::next_line() {
  const std::size_t end = lines_.find('\n', searched_);
  if (end == std::string::npos) {
    searched_ = lines_.size();
    return std::nullopt;
  }
  const std::string_view line = std::string_view{lines_}.substr(consumed_, end - consumed_);
  consumed_ = searched_ = end + 1;
  return line;
}

bool PersistentProcess::line_too_long() const {
  return lines_.size() - consumed_ > answer_line_bytes;
}

// ---- Stopping a job

void PersistentProcess::pass_on_stops() {
  for (auto& [id, job] : jobs_) {
    if (job.stop.stop_requested()) tell_to_stop(id, job);
  }
}

void PersistentProcess::tell_to_stop(JobId id, Held& job) {
  if (job.stop_by) return;
  job.stop_by = Child::Clock::now() + limits::kill_delay;
  if (reads_stop_lines_)
    append_stop_line(queued_, id, setup_.host.core()->work().stop_cause(job.slot, false));
  if (shared_) {
    stopping_.emplace_back(id, *job.stop_by);
  } else {
    has_worked_ = true;
    send();
    child_.terminate();
  }
}

// Returns when the next stop is due.
Child::Clock::time_point PersistentProcess::enforce_stops() {
  auto next = no_deadline;
  for (; !stopping_.empty(); stopping_.pop_front()) {
    const auto [id, due] = stopping_.front();
    const auto job = jobs_.find(id);
    if (job == jobs_.end() || job->second.stop_by != due) continue;
    if (Child::Clock::now() < due) {
      next = due;
      break;
    }
    job->second.may_have_ended ? end_job(job, {}) : note_stuck(id, job->second);
  }
  if (stuck_ > 0 && stuck_ == jobs_.size()) kill({});
  return next;
}

void PersistentProcess::give_more_time(JobId id, Held& job) {
  if (!shared_ || !job.stop_by) return;
  const StopCause cause = setup_.host.core()->work().stop_cause(job.slot, true);
  if (cause != StopCause::timeout) return append_stop_line(queued_, id, cause);
  if (std::exchange(job.stuck, false)) --stuck_;
  job.stop_by = Child::Clock::now() + limits::kill_delay;
  stopping_.emplace_back(id, *job.stop_by);
}

// The job keeps its slot, so that its next run cannot start beside it. Repeating the stop shows
// whether the process still reads.
void PersistentProcess::note_stuck(JobId id, Held& job) {
  const auto now = Child::Clock::now();
  if (stuck_ == 0 || child_.unread_input() == 0) read_at_ = now;
  if (!std::exchange(job.stuck, true)) {
    log_.fault(fmt::format("did not stop job {} within {}; its process ends after its other jobs",
                           id, format_duration(limits::kill_delay)));
    ++stuck_;
    unfit_ = has_worked_ = true;
  }
  if (now - read_at_ >= longest_deafness && !killed_) {
    log_.fault(fmt::format("has read nothing for {}", format_duration(longest_deafness)));
    kill({});
  }
  job.stop_by.reset();
  tell_to_stop(id, job);
}

// ---- Answers

// A spoilt answer must end something: were it only logged, its job would wait for ever.
void PersistentProcess::interpret(std::string_view line) {
  if (jobs_.empty()) return log_.stray(line);
  HandlerLine said = read_handler_line(line);
  const auto job = said.id ? jobs_.find(answered_id(*said.id)) : jobs_.end();
  const auto spoilt = [&](std::string_view fault) {
    spoil(job,
          fmt::format("gave an answer that {}: {}", fault, printable(line, limits::preview_bytes)),
          said);
  };
  // A job easily answers twice, as for a stop and for the error that it causes.
  if (said.id && job == jobs_.end() &&
      std::ranges::count(lately_ended_, answered_id(*said.id)) != 0) {
    return log_.stray(line);
  }
  if (!said.fault.empty()) return spoilt(said.fault);
  if (job == jobs_.end()) {
    if (!said.id || !said.answer) return log_.stray(line);
    return kill(fmt::format(
        "answered with the wrong id: {} while it had {}",
        printable(*said.id, limits::preview_bytes),
        jobs_.size() == 1 ? fmt::format("job {}", jobs_.begin()->first) : "other jobs"));
  }
  if (said.step) return call_step(job->first, job->second, *said.step);
  unfit_ = unfit_ || said.retire;
  if (said.more_time) return give_more_time(job->first, job->second);
  if (!said.answer && said.stopped) {
    // Unasked, it uses an attempt, or such a job would go round for ever.
    said.answer = job->second.stop_by ? ended(wire::Run::INTERRUPTED)
                                      : ended(wire::Run::FAILED,
                                              "the handler stopped the job without being told to");
  }
  if (!said.answer && !said.is_note) return spoilt(R"(has neither "output" nor "error")");
  if (!said.answer && !said.checkpoint && !said.progress && !said.log) return log_.stray(line);

  for (const std::string& remark : said.remarks) log_.remark(job->first, remark);
  take_notes(job->first, job->second, said);
  if (!said.answer || killed_) return;
  has_worked_ = true;
  // Once it has had a signal, only a success says anything about the job.
  if (child_.terminating() && said.answer->end() != wire::Run::SUCCEEDED) {
    said.answer = ended(wire::Run::INTERRUPTED);
  }
  if (child_.terminating() || (!shared_ && child_.unsent_bytes() > 0)) kill({});
  end_job(job, std::move(*said.answer));
}

void PersistentProcess::call_step(JobId id, const Held& job, StepLine& said) {
  const wire::StepCall& call = said.call;
  const bool is_answered =
      call.action() != wire::StepCall::DROP && call.step().status() != wire::Step::FAILED;
  auto reply = [answers = step_answers_, &wakeup = wakeup_, own = std::this_thread::get_id(), id,
                lease = job.lease, name = call.step().name()](wire::StepAnswer answer) {
    answer.mutable_step()->set_name(name);
    const std::scoped_lock lock{answers->mutex};
    // This thread looks before each wait.
    if (answers->all.empty() && own != std::this_thread::get_id()) wakeup.notify();
    answers->all.push_back({id, lease, std::move(answer)});
  };
  if (!said.fault.empty()) {
    wire::StepAnswer answer;
    answer.mutable_refusal()->set_message(said.fault);
    return is_answered ? reply(std::move(answer)) : log_.remark(id, said.fault);
  }
  StepCaller caller{[](const wire::StepAnswer& /*unwanted*/) {}};
  if (is_answered) caller.reply = std::move(reply);
  setup_.host.core()->steps().call(job.slot, std::move(said.call), std::move(caller),
                                   steady_time());
}

void PersistentProcess::pass_on_step_answers() {
  std::unique_lock lock{step_answers_->mutex};
  const auto answers = std::exchange(step_answers_->all, {});
  lock.unlock();
  for (const auto& [id, lease, answer] : answers) {
    const auto job = jobs_.find(id);
    if (job == jobs_.end() || job->second.lease != lease) continue;
    if (answer.suspend()) job->second.forced_end = ended(wire::Run::SUSPENDED);
    append_step_line(queued_, id, answer);
  }
}

void PersistentProcess::take_notes(JobId id, Held& job, HandlerLine& said) {
  if (said.progress) setup_.host.core()->work().progress(job.slot, std::move(*said.progress));
  if (said.log) {
    if (said.log->ends_with('\n')) said.log->pop_back();
    if (!own_log_) ProcessLog::job_says(id, setup_.queues[job.queue], *said.log);
    *said.log += '\n';
    stderr_is_the_jobs() ? log_.append(*said.log)
                         : setup_.host.core()->work().note_stderr(job.slot, *said.log);
  }
  if (!said.checkpoint) return;
  if (said.checkpoint->size() <= limits::checkpoint_bytes) {
    return setup_.host.core()->work().checkpoint(job.slot, std::move(*said.checkpoint));
  }
  job.forced_end = checkpoint_too_large();
  if (shared_) {
    tell_to_stop(id, job);
  } else {
    kill({});
  }
}

// A shared process is spared if the fault is known to be with one job.
void PersistentProcess::spoil(Jobs::iterator job, const std::string& cause,
                              const HandlerLine& said) {
  if (!shared_ || job == jobs_.end()) return kill(cause);
  log_.fault(cause);
  job->second.forced_end = ended(wire::Run::FAILED, "the handler " + cause);
  if (said.meant_to_end) return end_job(job, {});
  // JavaScript leaves out what is undefined, so a bare id may be an answer or a note.
  job->second.may_have_ended = !said.is_note;
  tell_to_stop(job->first, job->second);
}

void PersistentProcess::kill(std::string cause) {
  if (!cause.empty()) log_.fault(cause);
  fault_ = std::move(cause);
  killed_ = true;
  child_.kill();
}

void PersistentProcess::end_job(Jobs::iterator job, wire::Run run) {
  Held& held = job->second;
  if (held.forced_end) run = std::move(*held.forced_end);
  read_a_job_ = read_a_job_ || run.end() != wire::Run::HANDED_BACK;
  if (held.stuck) --stuck_;
  if (shared_) {
    lately_ended_.push_back(job->first);
    if (lately_ended_.size() > limits::slots) lately_ended_.pop_front();
  }
  if (stderr_is_the_jobs()) {
    log_.read_errors(child_);
    log_.end_job();
  }
  endings_.push_back({held.slot, std::move(run)});
  jobs_.erase(job);
}

void PersistentProcess::end_remaining_jobs(const std::string& end) {
  const std::uint64_t read_bytes = fed_bytes_ - child_.unread_input();
  const auto was_read = [&](const Jobs::value_type& job) {
    return job.second.line_start < read_bytes;
  };
  const bool blameless = killed_ && fault_.empty();
  // Of several jobs, nobody knows which one did it.
  const auto blame =
      std::ranges::count_if(jobs_, was_read) > 1 ? wire::Run::LOST : wire::Run::FAILED;
  const std::string error = "the handler " + (fault_.empty() ? "died: " + end : fault_);
  while (!jobs_.empty()) {
    const auto job = jobs_.begin();
    // A process that talks nonsense without reading would otherwise be given its job for ever.
    const bool started = was_read(*job) || (!shared_ && !fault_.empty());
    wire::Run run = job->second.stop_by ? ended(wire::Run::INTERRUPTED)
                    : !started          ? ended(wire::Run::HANDED_BACK)
                    : blameless         ? ended(wire::Run::INTERRUPTED)
                                        : ended(blame, error);
    run.set_cut_short(run.end() == wire::Run::FAILED);
    end_job(job, std::move(run));
  }
  for (const Assignment& assignment : std::exchange(deferred_, {})) {
    endings_.push_back({assignment.slot, ended(wire::Run::HANDED_BACK)});
  }
}

std::string PersistentProcess::explain_end() {
  log_.read_errors(child_);
  log_.flush();
  return log_.explain(child_.describe_end());
}

}  // namespace drainq::consumer
