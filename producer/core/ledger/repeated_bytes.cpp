#include "producer/core/ledger/repeated_bytes.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>

#include "producer/core/ledger/ledger.h"

namespace drainq::producer {
namespace {

std::uint32_t tag_with_length(std::uint32_t field) { return (field << 3U) | 2U; }

}  // namespace

void append_field(std::string& message, int field, std::string_view bytes) {
  using Output = google::protobuf::io::CodedOutputStream;
  std::array<std::uint8_t, 10> head{};
  const std::uint8_t* end =
      Output::WriteVarint32ToArray(static_cast<std::uint32_t>(bytes.size()),
                                   Output::WriteTagToArray(tag_with_length(field), head.data()));
  message.append(reinterpret_cast<const char*>(head.data()), end - head.data()).append(bytes);
}

RepeatedBytes::RepeatedBytes(std::string_view record, int field,
                             google::protobuf::MessageLite* rest)
    : field_(field), record_(record) {
  google::protobuf::io::CodedInputStream input{
      reinterpret_cast<const std::uint8_t*>(record_.data()), static_cast<int>(record_.size())};
  std::string others;
  for (int start = 0; const std::uint32_t tag = input.ReadTag(); start = input.CurrentPosition()) {
    std::uint64_t number = 0;
    if (!input.ReadVarint64(&number) ||
        (tag == tag_with_length(tag >> 3U) && !input.Skip(static_cast<int>(number)))) {
      Ledger::damaged("a row is cut short");
    }
    if (tag == tag_with_length(field)) {
      spans_.emplace_back(input.CurrentPosition() - number, number);
    } else {
      others.append(record_, start, input.CurrentPosition() - start);
    }
  }
  if (rest != nullptr && !rest->ParseFromString(others)) Ledger::damaged("a row cannot be read");
}

void RepeatedBytes::add(std::string_view entry) {
  append_field(record_, field_, entry);
  spans_.emplace_back(record_.size() - entry.size(), entry.size());
}

}  // namespace drainq::producer
