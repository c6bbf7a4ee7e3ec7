// Cache.c: readers take no lock, since an entry appears by a rename and carries
// a checksum. Writers take turns by a lock on the ledger, which the system
// drops when its holder dies. So there is only ever one draft, which the next
// writer overwrites, and the ledger, raised before each write, can only
// overstate the folder's size.
#define _DEFAULT_SOURCE // NOLINT(bugprone-reserved-identifier): flock.
#include "Cache.h"

#include "tilec/Support/File.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { FormatVersion = 2, MaxEntryBytes = 1 << 30, BlockBytes = 4096 };
static const char magic[] = "\x89TCACHE\n";
static const char ending[] = ".tcache";
static const char ledgerName[] = "tilec-ledger", draftName[] = "tilec-draft";

typedef struct {
  char magic[8];
  uint64_t version;
  Digest checksum; // Of the key and the parts.
  uint64_t partBytes[PartCount];
} EntryHeader;

void freeCacheEntry(CacheEntry *entry) {
  for (int i = 0; i < PartCount; i++)
    textFree(&entry->parts[i]);
}

static EntryHeader headerOf(Digest key, const CacheEntry *entry) {
  EntryHeader header = {.version = FormatVersion};
  memcpy(header.magic, magic, sizeof(header.magic));
  Hasher hasher;
  startHash(&hasher);
  hashField(&hasher, &key, sizeof(key));
  for (int i = 0; i < PartCount; i++) {
    header.partBytes[i] = entry->parts[i].length;
    hashField(&hasher, entry->parts[i].data, entry->parts[i].length);
  }
  header.checksum = finishHash(&hasher);
  return header;
}

static const char *entryName(Arena *arena, Digest key) {
  Text name = {0};
  for (size_t i = 0; i < sizeof(key.bytes); i++)
    textFormat(&name, "%02x", key.bytes[i]);
  textFormat(&name, "%s", ending);
  return textToArena(&name, arena);
}

static bool isEntryName(const char *name) {
  size_t digits = strspn(name, "0123456789abcdef");
  return digits == 2 * sizeof(Digest) && !strcmp(name + digits, ending);
}

//===--- Reading ----------------------------------------------------------===//

static bool parseEntry(const Text *file, Digest key, CacheEntry *entry) {
  EntryHeader header;
  size_t offset = sizeof(header);
  if (file->length < offset)
    return false;
  memcpy(&header, file->data, offset);
  for (int i = 0; i < PartCount; offset += header.partBytes[i++]) {
    if (header.partBytes[i] > file->length - offset)
      return false;
    textAppend(&entry->parts[i], file->data + offset, header.partBytes[i]);
  }
  EntryHeader expected = headerOf(key, entry);
  return offset == file->length && !memcmp(&header, &expected, sizeof(header));
}

bool readCacheEntry(const char *folder, Digest key, CacheEntry *entry) {
  Arena arena = {0};
  Text file = {0}, ignored = {0};
  char *path = arenaFormat(&arena, "%s/%s", folder, entryName(&arena, key));
  bool ok = readFile(path, MaxEntryBytes, &file, &ignored) &&
            parseEntry(&file, key, entry);
  if (ok)
    utimensat(AT_FDCWD, path, NULL, 0); // Its time is that of its last use.
  else
    freeCacheEntry(entry);
  textFree(&file);
  textFree(&ignored);
  arenaFree(&arena);
  return ok;
}

//===--- Making room ------------------------------------------------------===//

static uint64_t roomFor(uint64_t bytes) {
  return (bytes + BlockBytes - 1) / BlockBytes * BlockBytes;
}

typedef struct {
  const char *name;
  uint64_t room;
  struct timespec used;
} CachedFile;

static int oldestFirst(const void *a, const void *b) {
  struct timespec x = ((const CachedFile *)a)->used,
                  y = ((const CachedFile *)b)->used;
  if (x.tv_sec != y.tv_sec)
    return x.tv_sec < y.tv_sec ? -1 : 1;
  return (x.tv_nsec > y.tv_nsec) - (x.tv_nsec < y.tv_nsec);
}

// Returns the room that the remaining entries take, or UINT64_MAX if it cannot
// tell. Other files are left alone.
static uint64_t shrinkTo(Arena *arena, int folder, uint64_t goal) {
  VEC(CachedFile) files = {0};
  uint64_t total = 0;
  int again = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR *listing = again < 0 ? NULL : fdopendir(again);
  if (!listing) {
    if (again >= 0)
      close(again);
    return UINT64_MAX;
  }
  for (struct dirent *file; (file = readdir(listing));) {
    struct stat status;
    if (!isEntryName(file->d_name) ||
        fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW))
      continue;
    total += roomFor(status.st_size);
    VEC_PUSH(arena, files,
             {arenaFormat(arena, "%s", file->d_name), roomFor(status.st_size),
              status.st_mtim});
  }
  closedir(listing);
  if (files.count)
    qsort(files.at, files.count, sizeof(CachedFile), oldestFirst);
  FOR_EACH (cached, files)
    if (total > goal && !unlinkat(folder, cached->name, 0))
      total -= cached->room;
  return total;
}

// The ledger holds the total and its complement, which shows damage. Like the
// steps below, this returns 0 or an errno value.
static int reserve(Arena *arena, int folder, int ledger, uint64_t room,
                   uint64_t limit) {
  uint64_t total[2];
  if (pread(ledger, total, sizeof(total), 0) != sizeof(total) ||
      total[0] != ~total[1])
    total[0] = shrinkTo(arena, folder, UINT64_MAX);
  // Freeing a tenth more than is needed keeps such scans rare.
  if (total[0] > limit - room)
    total[0] = shrinkTo(arena, folder, limit - room - (limit - room) / 10);
  if (total[0] > limit - room)
    return ENOSPC;
  total[0] += room;
  total[1] = ~total[0];
  return pwrite(ledger, total, sizeof(total), 0) < 0 ? errno : 0;
}

//===--- Writing ----------------------------------------------------------===//

// Entries are code that will run, so a new folder is the user's alone.
static int openFolder(Arena *arena, const char *folder) {
  char *path = arenaFormat(arena, "%s/", folder);
  for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = 0;
    if (access(path, F_OK) && mkdir(path, 0700) && errno != EEXIST)
      return -1;
  }
  return open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

// Gives up on a holder that has been stopped, rather than hang with it.
static int lockLedger(int ledger) {
  enum { Tries = 1000, PauseNanoseconds = 2000000 };
  for (int i = 0; flock(ledger, LOCK_EX | LOCK_NB); i++) {
    if (errno != EWOULDBLOCK || i == Tries)
      return errno;
    nanosleep(&(struct timespec){0, PauseNanoseconds}, NULL);
  }
  return 0;
}

static int writeAll(int file, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    ssize_t written = write(file, (const char *)data + done, bytes - done);
    if (written < 0 && errno != EINTR)
      return errno;
    done += written < 0 ? 0 : written;
  }
  return 0;
}

static int publish(int folder, const char *name, Digest key,
                   const CacheEntry *entry) {
  unlinkat(folder, draftName, 0);
  int draft =
      openat(folder, draftName, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (draft < 0)
    return errno;
  EntryHeader header = headerOf(key, entry);
  int failure = writeAll(draft, &header, sizeof(header));
  for (int i = 0; !failure && i < PartCount; i++)
    failure = writeAll(draft, entry->parts[i].data, entry->parts[i].length);
  if (close(draft) && !failure)
    failure = errno;
  if (!failure && renameat(folder, draftName, folder, name))
    failure = errno;
  if (failure)
    unlinkat(folder, draftName, 0);
  return failure;
}

static int admit(Arena *arena, int folder, uint64_t room, uint64_t limit,
                 Digest key, const CacheEntry *entry) {
  int ledger = openat(folder, ledgerName, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (ledger < 0)
    return errno;
  int failure = lockLedger(ledger);
  if (!failure)
    failure = reserve(arena, folder, ledger, room, limit);
  if (!failure)
    failure = publish(folder, entryName(arena, key), key, entry);
  flock(ledger, LOCK_UN); // A forked child may share the descriptor.
  close(ledger);
  return failure;
}

bool writeCacheEntry(const char *folder, uint64_t limit, Digest key,
                     const CacheEntry *entry, Text *error) {
  uint64_t bytes = sizeof(EntryHeader);
  for (int i = 0; i < PartCount; i++)
    bytes += entry->parts[i].length;
  if (roomFor(bytes) > limit)
    return true;
  Arena arena = {0};
  int opened = openFolder(&arena, folder);
  int failure = opened < 0
                    ? errno
                    : admit(&arena, opened, roomFor(bytes), limit, key, entry);
  if (failure)
    textFormat(error, "cannot write to the cache '%s': %s", folder,
               failure == EWOULDBLOCK ? "another process keeps it locked"
                                      : strerror(failure));
  if (opened >= 0)
    close(opened);
  arenaFree(&arena);
  return !failure;
}
