#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace drainq {

// Whether `name` may name a queue or a batch.
bool is_valid_name(std::string_view name);

// Throws UsageError unless it may. `what` is "queue" or "batch".
void check_name(std::string_view what, std::string_view name);

// The names in "mail,hooks". Throws UsageError.
std::vector<std::string> parse_queue_list(std::string_view list);

// Throws UsageError unless `label` may name a release: any short line of text.
void check_release(std::string_view label);

// `bytes` as one line that is safe for a terminal or a log: control characters (C1 too) and bytes
// that are not UTF-8 are escaped. Past `max_bytes` of input it ends in "...".
std::string printable(std::string_view bytes, std::size_t max_bytes = std::string_view::npos);

// `text` without the spaces, tabs and line ends around it.
std::string_view trim(std::string_view text);

bool is_utf8(std::string_view bytes);

std::string to_base64(std::string_view bytes);

// Throws UsageError.
std::string from_base64(std::string_view text);

}  // namespace drainq
