#pragma once

#include <filesystem>
#include <string>

namespace drainq::cli {

// `drainq migrate`: copies the store in the data folder `from` into the empty PostgreSQL store at
// `url`. No producer may be running on either. The folder is then marked, and is refused from then
// on.
void migrate(const std::filesystem::path& from, const std::string& url);

}  // namespace drainq::cli
