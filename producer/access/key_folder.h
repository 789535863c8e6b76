#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/net/credentials.h"
#include "common/os/descriptor.h"
#include "producer/access/access_list.h"

namespace drainq::producer {

// One change to the folder that `drainq keygen` keeps. Each file is replaced whole, and in such an
// order that a crash takes no right from a key that is in use. All of it throws UsageError.
class KeyFolder {
 public:
  explicit KeyFolder(std::filesystem::path folder);  // Waits for any other change to end.

  void add(Grant::Kind kind, const std::string& name, const Rights& rights);
  void revoke(const std::string& name);
  // The former key stays valid as NAME.old.
  void replace(const std::string& name);

  // The names of the files that the change has written, in order.
  [[nodiscard]] const std::vector<std::string>& written() const { return written_; }
  [[nodiscard]] bool has(const std::string& name) const { return list_.find(name) != nullptr; }
  [[nodiscard]] bool has_tokens() const;

 private:
  [[nodiscard]] Credentials producer_keys() const;
  [[nodiscard]] Grant require(const std::string& name) const;
  void issue(Grant grant);
  void replace_first_key(const std::string& name);
  void replace_producer_key();
  void write(const std::string& name, const std::string& text);
  void write_list() { write(std::string{access_list_name}, list_.text()); }

  std::filesystem::path folder_;
  Descriptor lock_;
  AccessList list_;
  std::vector<std::string> written_;
};

}  // namespace drainq::producer
