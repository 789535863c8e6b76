#include "tests/support/fake_disk.h"

#include <spdlog/fmt/fmt.h>
#include <sqlite3.h>

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <stdexcept>
#include <vector>

#include "producer/store/sqlite_store.h"

namespace drainq::test {

// Without bytes it is a truncation.
struct FakeWrite {
  std::size_t offset = 0;
  std::optional<std::string> bytes;

  void apply(std::string& content) const {
    if (!bytes || content.size() < offset) content.resize(offset);
    if (bytes) content.replace(offset, bytes->size(), *bytes);
  }
};

struct FakeHandle;

struct FakeFile {
  std::string content;
  std::string durable;
  std::vector<FakeWrite> unsynced;
  std::vector<FakeHandle*> handles;
  std::deque<std::string> shared_memory;
};

struct FakeVolume {
  std::map<std::string, std::shared_ptr<FakeFile>> files;
  std::optional<FakeDisk::Fault> fault;
  std::uint64_t operations_left = 0;

  // Counts one operation.
  std::optional<FakeDisk::Fault> next_fault() {
    if (operations_left == 0) return fault;
    --operations_left;
    return std::nullopt;
  }
};

// SQLite provides the memory for it.
struct FakeHandle : sqlite3_file {
  FakeVolume* volume = nullptr;
  std::shared_ptr<FakeFile> file;
  unsigned shared_locks = 0;
  unsigned exclusive_locks = 0;

  static FakeHandle& of(sqlite3_file* base) { return *static_cast<FakeHandle*>(base); }

  [[nodiscard]] int write(FakeWrite change) const {
    const auto fault = volume->next_fault();
    if (fault == FakeDisk::Fault::failed_write || fault == FakeDisk::Fault::dead) {
      return SQLITE_IOERR_WRITE;
    }
    const std::size_t end = change.offset + (change.bytes ? change.bytes->size() : 0);
    if (fault == FakeDisk::Fault::full && end > file->content.size()) return SQLITE_FULL;
    change.apply(file->content);
    file->unsynced.push_back(std::move(change));
    return SQLITE_OK;
  }

  [[nodiscard]] int sync() const {
    const auto fault = volume->next_fault();
    if (fault == FakeDisk::Fault::failed_sync || fault == FakeDisk::Fault::dead) {
      return SQLITE_IOERR_FSYNC;
    }
    for (const FakeWrite& change : file->unsynced) change.apply(file->durable);
    file->unsynced.clear();
    return SQLITE_OK;
  }

  [[nodiscard]] int read(char* out, std::size_t size, std::size_t offset) const {
    const std::string& content = file->content;
    const std::size_t copied = content.copy(out, size, std::min(offset, content.size()));
    std::fill(out + copied, out + size, '\0');
    return copied == size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
  }

  int lock_shared_memory(unsigned mask, int flags) {
    if ((flags & SQLITE_SHM_UNLOCK) != 0) {
      shared_locks &= ~mask;
      exclusive_locks &= ~mask;
      return SQLITE_OK;
    }
    const bool exclusive = (flags & SQLITE_SHM_EXCLUSIVE) != 0;
    for (const FakeHandle* other : file->handles) {
      const unsigned in_the_way = other->exclusive_locks | (exclusive ? other->shared_locks : 0);
      if (other != this && (in_the_way & mask) != 0) return SQLITE_BUSY;
    }
    (exclusive ? exclusive_locks : shared_locks) |= mask;
    return SQLITE_OK;
  }
};

namespace {

constexpr int fake_sector_bytes = 512;

sqlite3_io_methods make_fake_methods() {
  sqlite3_io_methods io{};
  io.iVersion = 2;
  io.xClose = [](sqlite3_file* base) {
    FakeHandle& handle = FakeHandle::of(base);
    std::erase(handle.file->handles, &handle);
    if (handle.file->handles.empty()) handle.file->shared_memory.clear();
    std::destroy_at(&handle);
    return SQLITE_OK;
  };
  io.xRead = [](sqlite3_file* base, void* out, int size, sqlite3_int64 offset) {
    return FakeHandle::of(base).read(static_cast<char*>(out), size, offset);
  };
  io.xWrite = [](sqlite3_file* base, const void* bytes, int size, sqlite3_int64 offset) {
    return FakeHandle::of(base).write(
        {static_cast<std::size_t>(offset), std::string(static_cast<const char*>(bytes), size)});
  };
  io.xTruncate = [](sqlite3_file* base, sqlite3_int64 size) {
    return FakeHandle::of(base).write({static_cast<std::size_t>(size), std::nullopt});
  };
  io.xSync = [](sqlite3_file* base, int) { return FakeHandle::of(base).sync(); };
  io.xFileSize = [](sqlite3_file* base, sqlite3_int64* size) {
    *size = static_cast<sqlite3_int64>(FakeHandle::of(base).file->content.size());
    return SQLITE_OK;
  };
  io.xLock = [](sqlite3_file* base, int level) {
    const bool alone = FakeHandle::of(base).file->handles.size() == 1;
    return level < SQLITE_LOCK_EXCLUSIVE || alone ? SQLITE_OK : SQLITE_BUSY;
  };
  io.xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; };
  io.xCheckReservedLock = [](sqlite3_file*, int* reserved) {
    *reserved = 0;
    return SQLITE_OK;
  };
  io.xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; };
  io.xSectorSize = [](sqlite3_file*) { return fake_sector_bytes; };
  io.xDeviceCharacteristics = [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; };
  io.xShmMap = [](sqlite3_file* base, int region, int size, int, void volatile** out) {
    auto& regions = FakeHandle::of(base).file->shared_memory;
    while (std::ssize(regions) <= region) regions.emplace_back(size, '\0');
    *out = regions[region].data();
    return SQLITE_OK;
  };
  io.xShmLock = [](sqlite3_file* base, int first, int count, int flags) {
    return FakeHandle::of(base).lock_shared_memory(((1U << count) - 1) << first, flags);
  };
  io.xShmBarrier = [](sqlite3_file*) {};
  io.xShmUnmap = [](sqlite3_file*, int) { return SQLITE_OK; };
  return io;
}

FakeVolume& volume_of(sqlite3_vfs* vfs) { return *static_cast<FakeVolume*>(vfs->pAppData); }

sqlite3_vfs make_fake_vfs(const char* name, FakeVolume& volume) {
  sqlite3_vfs vfs = *sqlite3_vfs_find(nullptr);
  vfs.szOsFile = sizeof(FakeHandle);
  vfs.zName = name;
  vfs.pAppData = &volume;
  vfs.xOpen = [](sqlite3_vfs* self, const char* path, sqlite3_file* base, int flags, int* granted) {
    static const sqlite3_io_methods methods = make_fake_methods();
    auto& file = volume_of(self).files[path];
    if (!file) file = std::make_shared<FakeFile>();
    file->handles.push_back(new (base) FakeHandle{{&methods}, &volume_of(self), file});
    if (granted != nullptr) *granted = flags;
    return SQLITE_OK;
  };
  vfs.xDelete = [](sqlite3_vfs* self, const char* path, int) {
    if (volume_of(self).next_fault() == FakeDisk::Fault::dead) return SQLITE_IOERR_DELETE;
    volume_of(self).files.erase(path);
    return SQLITE_OK;
  };
  vfs.xAccess = [](sqlite3_vfs* self, const char* path, int, int* exists) {
    const auto& files = volume_of(self).files;
    const auto found = files.find(path);
    // As on Unix, an empty file does not count.
    *exists = found != files.end() && !found->second->content.empty() ? 1 : 0;
    return SQLITE_OK;
  };
  vfs.xFullPathname = [](sqlite3_vfs*, const char* path, int size, char* out) {
    sqlite3_snprintf(size, out, "%s", path);
    return SQLITE_OK;
  };
  return vfs;
}

}  // namespace

struct FakeDisk::State {
  FakeVolume volume;
  std::string name = fmt::format("fake-disk-{}", fmt::ptr(this));
  sqlite3_vfs vfs = make_fake_vfs(name.c_str(), volume);
};

FakeDisk::FakeDisk() : state_(std::make_unique<State>()) { sqlite3_vfs_register(&state_->vfs, 0); }

FakeDisk::~FakeDisk() { sqlite3_vfs_unregister(&state_->vfs); }

const std::string& FakeDisk::vfs() const { return state_->name; }

producer::StoreOpener FakeDisk::opener() const {
  return [name = vfs()] { return producer::open_sqlite(producer::sqlite_file_name, name); };
}

void FakeDisk::fail(Fault fault, std::uint64_t operations) {
  state_->volume.fault = fault;
  state_->volume.operations_left = operations;
}

void FakeDisk::heal() { state_->volume.fault.reset(); }

void FakeDisk::lose_power(std::uint64_t seed) {
  std::mt19937_64 random{seed};
  for (const auto& [path, file] : state_->volume.files) {
    if (!file->handles.empty()) throw std::logic_error(path + " is still open");
    // From none to all, so that some commits survive whole.
    const std::uint64_t kept_quarters = random() % 5;
    for (FakeWrite& change : file->unsynced) {
      if (random() % 4 >= kept_quarters) {
        if (!change.bytes || change.bytes->empty() || random() % 4 != 0) continue;
        if (change.offset % fake_sector_bytes + change.bytes->size() <= fake_sector_bytes) continue;
        change.bytes->resize(random() % change.bytes->size());
      }
      change.apply(file->durable);
    }
    file->unsynced.clear();
    file->content = file->durable;
  }
  heal();
}

std::uint64_t FakeDisk::bytes() const {
  std::uint64_t sum = 0;
  for (const auto& [path, file] : state_->volume.files) sum += file->content.size();
  return sum;
}

}  // namespace drainq::test
