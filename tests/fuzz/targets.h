#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <iostream>
#include <iterator>
#include <string_view>

// Each target takes any bytes. It fails by crashing, or by letting an exception through.
namespace drainq::fuzz {

void lines(std::string_view input);
void job_records(std::string_view input);
void handler_lines(std::string_view input);
void times(std::string_view input);
void addresses(std::string_view input);
void producer_messages(std::string_view input);
void consumer_messages(std::string_view input);

inline void expect(bool holds, const char* what) {
  if (holds) return;
  std::cerr << "expected that " << what << '\n';
  std::abort();
}

// Reads an input as a series of steps.
class Script {
 public:
  explicit Script(std::string_view input) : rest_(input) {}

  [[nodiscard]] bool over() const { return rest_.empty(); }

  std::uint8_t byte() { return over() ? 0 : static_cast<std::uint8_t>(take(1).front()); }

  // An input that is over draws 0, false and the first of each.
  unsigned below(unsigned count) { return byte() % count; }
  bool flag() { return below(2) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return std::data(choices)[byte() % choices.size()];
  }

  // Up to 63 bytes. Appended to a good message, they change or add any of its fields. Most spoil
  // it, so three messages in four get none.
  std::string_view patch() {
    const unsigned drawn = byte();
    return take(drawn < 192 ? 0 : drawn - 192);
  }

 private:
  std::string_view take(std::size_t size) {
    const std::string_view front = rest_.substr(0, size);
    rest_.remove_prefix(front.size());
    return front;
  }

  std::string_view rest_;
};

}  // namespace drainq::fuzz
