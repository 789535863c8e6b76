// `drainq backup`: copies the producer's store, of either kind, into a new SQLite store. The file
// appears whole and synced, or not at all. With "-" it goes to stdout, once it is complete.
#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/os/descriptor.h"
#include "common/os/files.h"
#include "common/pinned.h"
#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/core/ledger/ledger.h"
#include "producer/store/sqlite_store.h"

namespace drainq::cli {
namespace {

// Locks a byte that SQLite neither locks nor writes. On NFS, flock() would lock all of them.
bool lock_draft(const Descriptor& draft, int command) {
  struct flock byte{
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = off_t{1} << 60U, .l_len = 1};
  return ::fcntl(draft.get(), command, &byte) == 0;
}

// A file under a name of its own, which is removed unless it is published. It is locked, so that
// the next draft for the same file can remove one whose command was killed.
class Draft : Pinned {
 public:
  explicit Draft(const std::filesystem::path& file) : file_(std::filesystem::absolute(file)) {
    remove_abandoned();
    // Until it is locked, another command may take it for abandoned.
    while (!lock_ || (lock_draft(lock_, F_OFD_SETLKW) && !std::filesystem::exists(path_))) {
      path_ = file_.string().append(suffix).append(random_part);
      lock_ = Descriptor{::mkstemp(path_.data())};
      if (!lock_) throw_errno("mkstemp");
    }
  }
  ~Draft() { ::unlink(path_.c_str()); }

  [[nodiscard]] const std::string& path() const { return path_; }

  void publish() const {
    producer::sync_path(path_);
    // Neither call overwrites. NFS has only the second, and FAT only the first.
    if (::renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, file_.c_str(), RENAME_NOREPLACE) != 0 &&
        (errno != EINVAL || ::link(path_.c_str(), file_.c_str()) != 0)) {
      throw_errno("rename");
    }
    producer::sync_path(file_.parent_path());
  }

 private:
  static constexpr std::string_view suffix = ".partial-";
  static constexpr std::string_view random_part = "XXXXXX";

  void remove_abandoned() const {
    const std::string prefix = file_.filename().string().append(suffix);
    for (const std::filesystem::path& path : list_folder(file_.parent_path())) {
      const std::string name = path.filename();
      if (!name.starts_with(prefix) || name.size() != prefix.size() + random_part.size()) continue;
      const Descriptor draft{::open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC)};
      if (draft && lock_draft(draft, F_OFD_SETLK)) ::unlink(path.c_str());
    }
  }

  std::filesystem::path file_;
  std::string path_;
  Descriptor lock_;
};

[[noreturn]] void refuse_newer_producer(std::string_view why) {
  throw UnavailableError(fmt::format(
      "the producer is newer than this drainq, and its store has {}; take the backup with the "
      "producer's release of drainq, or a later one",
      why));
}

producer::Changes rows_of(wire::BackupPage& page) {
  const auto* table = std::ranges::find(producer::tables, page.table(), &producer::TableInfo::name);
  if (table == producer::tables.end() && page.rows_size() > 0) {
    refuse_newer_producer("the unknown table " + printable(page.table()));
  }
  producer::Changes changes;
  for (wire::BackupPage::Row& sent : *page.mutable_rows()) {
    producer::Row row{{sent.name(), sent.number()}, std::move(*sent.mutable_value())};
    producer::Ledger::verify(row);
    changes.at(index_of(table->table)).emplace(std::move(row.key), std::move(row.value));
  }
  return changes;
}

// The copy has the producer's format, so that the producer's own release can restore it.
void download_store(client::Connection& connection, const std::filesystem::path& file) {
  std::unique_ptr<producer::Store> copy;
  wire::Backup next;
  for (bool complete = false; !complete;) {
    wire::Reply reply = connection.call(next);
    wire::BackupPage& page = *reply.mutable_backup();
    if (!producer::known_format(page.format())) {
      refuse_newer_producer(fmt::format("format {}", page.format()));
    }
    if (!copy) copy = producer::create_sqlite_copy(file, page.format());
    copy->commit(rows_of(page));
    complete = page.complete();
    next.set_snapshot(page.snapshot());
    next.set_page(next.page() + 1);
  }
}

// SQLite needs a file to build the copy in.
Descriptor download_unnamed(client::Connection& connection) {
  const Draft draft{std::filesystem::temp_directory_path() / "drainq-backup"};
  download_store(connection, draft.path());
  Descriptor copy{::open(draft.path().c_str(), O_RDONLY | O_CLOEXEC)};
  if (!copy) throw_errno("open");
  return copy;
}

void backup_to_stdout(client::Connection& connection, Console& console) {
  if (::isatty(STDOUT_FILENO) != 0) {
    throw UsageError("a backup is not text; redirect it to a file or a pipe");
  }
  const Descriptor copy = download_unnamed(connection);
  std::string block(limits::mib, '\0');
  while (const ssize_t size = ::read(copy.get(), block.data(), block.size())) {
    if (size < 0) throw_errno("read");
    console.out().assign(block, 0, static_cast<std::size_t>(size));
    console.flush();
  }
  // A pipe cannot be synced.
  if (::fsync(STDOUT_FILENO) != 0 && errno != EINVAL) throw_errno("fsync");
}

void backup_to_file(client::Connection& connection, Console& console, const std::string& file) {
  const Draft draft{file};
  if (std::filesystem::exists(file)) throw std::system_error(EEXIST, std::generic_category());
  download_store(connection, draft.path());
  draft.publish();
  console.say("wrote " + printable(file));
}

void backup(client::Connection& connection, Console& console, std::string& file) try {
  file == "-" ? backup_to_stdout(connection, console) : backup_to_file(connection, console, file);
} catch (const client::NotFound& lost_snapshot) {
  throw UnavailableError(lost_snapshot.what());
} catch (const std::system_error& error) {
  const bool exists = error.code() == std::errc::file_exists;
  throw UsageError(fmt::format("cannot write the backup {}: {}",
                               file == "-" ? "to stdout, by way of TMPDIR" : printable(file),
                               exists ? "it exists, and a backup never overwrites; use another name"
                                      : error.code().message()));
}

}  // namespace

Command backup_command() {
  Command command{"backup",
                  "Copy a running producer's store into a new file",
                  {"drainq backup monday.db",
                   "mkdir new && cp monday.db new/drainq.db && drainq serve --data new"}};
  std::string& file = command.talks(backup);
  command.operand("FILE", "It must not exist; - is stdout", into(file));
  return command;
}

}  // namespace drainq::cli
