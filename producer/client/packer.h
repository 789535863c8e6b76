#pragma once

#include <drainq/client.pb.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/limits.h"
#include "producer/format/job_options.h"

namespace drainq::client {

// Gathers inputs into the parts of one Submit. Neighbours with the same options share a part.
struct Packer {
  [[nodiscard]] bool is_full() const {
    // Each part costs the producer rows of its own, however small it is, and lengthens its turn.
    constexpr int most_parts = 1000;
    return inputs == limits::message_items || bytes >= limits::message_fill_bytes ||
           parts.size() == most_parts;
  }

  // `own_bytes` are the input's `own` options, serialized. Returns the part, if it begins one.
  const wire::Submit::Part* add(std::string_view payload, const wire::JobOptions& defaults,
                                const wire::JobOptions* own, std::string&& own_bytes) {
    constexpr std::size_t framing_bytes = 4;  // About what protobuf adds to a payload or a part.
    const bool begins = shared_options != own_bytes;
    wire::Submit::Part& part = begins ? *parts.Add() : *parts.rbegin();
    if (begins) {
      *part.mutable_options() = format::merged_job_options(defaults, own);
      bytes += part.options().ByteSizeLong() + framing_bytes;
      shared_options = std::move(own_bytes);
      if (!part.options().idempotency_key().empty()) shared_options.reset();
    }
    part.add_payloads(payload.data(), payload.size());
    bytes += payload.size() + framing_bytes;
    ++inputs;
    return begins ? &part : nullptr;
  }

  std::size_t inputs = 0;
  std::size_t bytes = 0;
  google::protobuf::RepeatedPtrField<wire::Submit::Part> parts;
  std::optional<std::string> shared_options;  // The `own_bytes` of the last part, if it may grow.
};

}  // namespace drainq::client
