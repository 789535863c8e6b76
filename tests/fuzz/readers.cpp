#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "common/limits.h"
#include "common/net/address.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "consumer/handlers/persistent_lines.h"
#include "drainq/error.h"
#include "producer/format/input_parser.h"
#include "tests/fuzz/targets.h"

namespace drainq::fuzz {
namespace {

// Input may be refused, but only with a message that is safe to print.
template <class Read>
std::string refusal_of(Read read) {
  try {
    read();
    return {};
  } catch (const UsageError& error) {
    const std::string_view message = error.what();
    const auto is_control = [](unsigned char byte) { return byte < ' '; };
    expect(!message.empty() && is_utf8(message) && std::ranges::none_of(message, is_control),
           "a refusal is one printable line");
    return std::string{message};
  }
}

struct Reading {
  std::vector<std::string> payloads;
  std::vector<std::string> options;
  std::string refusal;

  bool operator==(const Reading&) const = default;
};

Reading read_in_blocks(format::InputFormat format, std::string_view input, std::size_t block) {
  Reading reading;
  format::InputParser parser(format);
  const auto take_entries = [&] {
    while (const auto entry = parser.next()) {
      reading.payloads.emplace_back(entry->payload);
      if (entry->options != nullptr) reading.options.push_back(entry->options->SerializeAsString());
    }
  };
  reading.refusal = refusal_of([&] {
    for (std::size_t at = 0; at < input.size(); at += block) {
      parser.feed(input.substr(at, block));
      take_entries();
    }
    parser.close();
    take_entries();
    expect(parser.at_end(), "closed input ends");
  });
  return reading;
}

Reading read_however_cut(format::InputFormat format, std::string_view input) {
  Reading whole = read_in_blocks(format, input, input.size());
  expect(whole == read_in_blocks(format, input, 1 + (input.size() % 5)),
         "it does not matter how the input is cut into blocks");
  return whole;
}

}  // namespace

void lines(std::string_view input) {
  for (const std::string& payload : read_however_cut(format::InputFormat::lines, input).payloads) {
    expect(!payload.empty() && payload.find('\n') == std::string::npos, "a payload is one line");
  }
  std::string joined;
  for (const auto& payload :
       read_however_cut(format::InputFormat::null_separated, input).payloads) {
    joined += payload;
  }
  std::string without_separators{input};
  std::erase(without_separators, '\0');
  expect(joined == without_separators, "--null keeps every other byte");
}

void job_records(std::string_view input) { read_however_cut(format::InputFormat::records, input); }

void handler_lines(std::string_view input) {
  // Few inputs would get as far as a member by themselves.
  for (const std::string& line : {std::string{input}, R"({"id":1,)" + std::string{input} + "}"}) {
    consumer::says(line, "ready");
    const consumer::HandlerLine said = consumer::read_handler_line(line);
    expect(!said.answer || said.meant_to_end, "only a member of an answer ends a job");
    expect(said.is_note || !(said.checkpoint || said.progress || said.log),
           "a note is known as one");
  }
}

void times(std::string_view input) {
  refusal_of([&] {
    const auto duration = parse_duration(input);
    expect(duration.count() >= 0 && duration <= limits::duration, "a duration is within limits");
    expect(!format_duration(duration).empty(), "a duration can be printed");
  });
  refusal_of([&] {
    const std::string text = format_time(parse_time(input));
    std::string again;
    refusal_of([&] { again = format_time(parse_time(text)); });
    expect(again == text, "a printed time reads back");
  });
}

void addresses(std::string_view input) {
  refusal_of([&] {
    for (const Address& address : parse_addresses(input)) {
      Address again;
      refusal_of([&] { again = parse_address(address.text()); });
      expect(again == address, "a printed address reads back");
      expect(address.at(Channel::results).is_local() == address.is_local(),
             "a producer's sockets are all equally local");
    }
  });
}

}  // namespace drainq::fuzz
