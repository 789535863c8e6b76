#include "tests/support/cluster.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <stdexcept>

#include "common/exit_code.h"

namespace drainq::test {

std::vector<Json> json_lines(std::string_view text) {
  std::vector<Json> objects;
  for (const auto& line : split_lines(text)) objects.push_back(Json::parse(line));
  return objects;
}

Process& Cluster::start_producer(const Args& args, const ProcessOptions& options) {
  producer_args_ = args;
  producer_options_ = options;
  const auto lacks = [&args](const char* flag) { return std::ranges::count(args, flag) == 0; };
  auto command = join({"drainq", "serve"}, args);
  if (lacks("--listen")) command = join(command, {"--listen", ports.address().text()});
  if (lacks("--data") && lacks("--store")) command = join(command, {"--data", dir / "data"});
  producer_ = &start(command, options);
  producer_->wait_for_log("listening on");
  return *producer_;
}

Process& Cluster::producer() {
  if (producer_ == nullptr) throw std::logic_error("no producer was started");
  return *producer_;
}

int Cluster::restart_producer(int signal) {
  const int exit = producer().stop(signal);
  start_producer(producer_args_, producer_options_);
  return exit;
}

Process& Cluster::start_consumer(const Args& args, const ProcessOptions& options) {
  return start(join({"drainq-consumer"}, args), options);
}

Process& Cluster::start_shell_consumer(const std::string& queue, const std::string& script,
                                       const Args& args, const ProcessOptions& options) {
  return start_consumer(join(join({queue}, args), {"--", "sh", "-c", script, "sh", "{}"}), options);
}

Process& Cluster::start(const Args& command, const ProcessOptions& options) {
  return processes_.emplace_back(command, in_cluster(options));
}

Finished Cluster::drainq(const Args& args, const ProcessOptions& options) {
  return run(join({"drainq"}, args), in_cluster(options));
}

std::string Cluster::submit(const std::string& queue, const Args& args, const std::string& input) {
  return ask(join({"submit", queue, "--json"}, args), input).at(0).at("batch");
}

Json Cluster::status() { return ask({"status", "--json"}).at(0); }

Json Cluster::queue(const std::string& name) {
  const auto report = status();
  for (const auto& entry : report.at("queues")) {
    if (entry.at("name") == name) return entry;
  }
  return nullptr;
}

Json Cluster::show(std::uint64_t id) { return ask({"show", std::to_string(id), "--json"}).at(0); }

std::vector<Json> Cluster::results(const std::string& batch) {
  return ask({"results", batch, "--json"});
}

std::vector<Json> Cluster::wait_for_results(const std::string& batch) {
  return ask({"results", batch, "--wait", "--json"});
}

void Cluster::wait_for_consumers(std::size_t count) {
  if (eventually([&] { return status().at("consumers").size() == count; })) return;
  throw std::runtime_error(fmt::format("expected {} consumers in {}", count, status().dump()));
}

ProcessOptions Cluster::in_cluster(ProcessOptions options) const {
  options.env.insert(env.begin(), env.end());
  if (options.cwd.empty()) options.cwd = dir.path();
  return options;
}

std::vector<Json> Cluster::ask(const Args& args, const std::string& input) {
  const auto finished = drainq(args, {.input = input});
  if (finished.exit != exit_code::done && finished.exit != exit_code::jobs_failed) {
    throw std::runtime_error(
        fmt::format("drainq {} exited with {}: {}", args.at(0), finished.exit, finished.err));
  }
  return json_lines(finished.out);
}

}  // namespace drainq::test
