// A consumer on the library, for function_handler_test.cpp. Each payload names a behaviour.
#include <drainq/consumer.h>

#include <chrono>
#include <cstdio>
#include <semaphore>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <thread>

int main(int /*argc*/, char** argv) {
  drainq::Consumer consumer{{.connect = argv[1], .slots = 1, .grace = std::chrono::seconds{0}}};
  consumer.handle("q", [&](const std::string& payload, drainq::JobContext& job) -> std::string {
    if (job.checkpoint()) return "resumed from " + *job.checkpoint();
    if (payload == "throw") throw std::runtime_error("thrown");
    if (payload == "throw a number") throw 7;
    if (payload == "give up") throw drainq::PermanentFailure("hopeless");
    if (payload == "large checkpoint") job.save_checkpoint(std::string((1 << 20) + 1, 'x'));
    if (payload == "large output") return std::string((16 << 20) + 1, 'x');
    if (payload == "drain") consumer.drain();
    if (payload == "drain" || payload == "heed" || payload == "ignore") {
      job.save_checkpoint(payload);
      std::fputs("waiting for a stop\n", stderr);
      std::binary_semaphore stopped{0};
      const std::stop_callback on_stop{job.stop_token(), [&] { stopped.release(); }};
      stopped.acquire();
      if (payload == "ignore") std::this_thread::sleep_for(std::chrono::hours{1});
    }
    return payload;
  });
  return consumer.run();
}
