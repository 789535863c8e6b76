#pragma once

#include <drainq/client.pb.h>

#include <filesystem>
#include <vector>

namespace drainq::cli {

// The [schedules.NAME] tables of a TOML file, in the order of their names. Throws UsageError.
std::vector<wire::ScheduleSpec> read_schedule_file(const std::filesystem::path& file);

}  // namespace drainq::cli
