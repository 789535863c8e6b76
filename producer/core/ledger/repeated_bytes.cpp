#include "producer/core/ledger/repeated_bytes.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>

#include "producer/core/ledger/ledger.h"

namespace drainq::producer {
namespace {

std::uint32_t tag_with_length(std::uint32_t field) { return (field << 3U) | 2U; }

void append_varint(std::string& message, std::uint32_t tag, std::uint64_t number) {
  using Output = google::protobuf::io::CodedOutputStream;
  std::array<std::uint8_t, 15> bytes{};
  const std::uint8_t* end =
      Output::WriteVarint64ToArray(number, Output::WriteTagToArray(tag, bytes.data()));
  message.append(reinterpret_cast<const char*>(bytes.data()), end - bytes.data());
}

}  // namespace

void append_field(std::string& message, int field, std::uint64_t number) {
  append_varint(message, static_cast<std::uint32_t>(field) << 3U, number);
}

void append_field(std::string& message, int field, std::string_view bytes) {
  append_varint(message, tag_with_length(field), bytes.size());
  message.append(bytes);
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
