#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for Linux's calls.
#include "tilec/Support/File.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail(Text *error, const char *verb, const char *path) {
  textFormat(error, "cannot %s '%s': %s", verb, path, strerror(errno));
  return false;
}

bool readFile(const char *path, size_t limit, Text *contents, Text *error) {
  FILE *file = fopen(path, "rb");
  if (!file)
    return fail(error, "read", path);
  char piece[1 << 16];
  size_t total = 0;
  while (total <= limit && !feof(file) && !ferror(file)) {
    size_t length = fread(piece, 1, sizeof(piece), file);
    textAppend(contents, piece, length);
    total += length;
  }
  bool ok = !ferror(file) || fail(error, "read", path);
  fclose(file);
  if (ok && total > limit) {
    textFormat(error, "'%s' is larger than the limit of %zu bytes", path,
               limit);
    return false;
  }
  return ok;
}

static bool writeAndClose(FILE *file, const void *data, size_t length) {
  if (!file)
    return false;
  bool written = !length || fwrite(data, 1, length, file) == length;
  return fclose(file) == 0 && written;
}

// Writes a file that has no name until it is whole, so that a process which is
// killed meanwhile leaves nothing. Not every file system has such files.
static bool writeUnseen(const char *path, const struct stat *old,
                        const void *data, size_t length) {
  char *copy = strdup(path), link[32];
  int file =
      copy ? open(dirname(copy), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
  free(copy);
  if (file < 0)
    return false;
  snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
  bool ok = writeAndClose(fopen(link, "wbe"), data, length) &&
            (!old || !fchmod(file, old->st_mode & 0777)) &&
            !linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
  close(file);
  return ok;
}

bool writeFile(const char *path, const void *data, size_t length, Text *error) {
  // A device or a pipe cannot be replaced, only written.
  struct stat status;
  bool exists = stat(path, &status) == 0;
  if (exists && !S_ISREG(status.st_mode))
    return writeAndClose(fopen(path, "wb"), data, length) ||
           fail(error, "write", path);

  static atomic_uint serial;
  char *linkTarget = realpath(path, NULL);
  const char *target = linkTarget ? linkTarget : path;
  Text draft = {0};
  textFormat(&draft, "%s.%d-%u.tmp", target, (int)getpid(), serial++);
  bool isWhole = writeUnseen(draft.data, exists ? &status : NULL, data, length);
  FILE *file = isWhole ? NULL : fopen(draft.data, "wbx");
  bool hasDraft = isWhole || file;
  if (file && exists)
    fchmod(fileno(file), status.st_mode & 0777);
  bool ok = ((isWhole || writeAndClose(file, data, length)) &&
             rename(draft.data, target) == 0) ||
            fail(error, "write", path);
  if (!ok && hasDraft)
    remove(draft.data);
  textFree(&draft);
  free(linkTarget);
  return ok;
}

bool isSameFile(const char *a, const char *b) {
  struct stat x, y;
  return !stat(a, &x) && !stat(b, &y) && S_ISREG(x.st_mode) &&
         x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

bool openScratchFile(const Text *contents, ScratchFile *file, Text *error) {
  int made = memfd_create("tilec", MFD_CLOEXEC);
  // It must not take the number of a standard stream that is closed.
  int moved = made < 0 ? -1 : fcntl(made, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  *file = (ScratchFile){moved < 0 ? 0 : moved};
  snprintf(file->path, sizeof(file->path), "/proc/self/fd/%d", moved);
  bool ok = moved >= 0 && writeAndClose(fopen(file->path, "wbe"),
                                        contents->data, contents->length);
  if (!ok)
    textFormat(error, "cannot make a temporary file: %s", strerror(errno));
  if (made >= 0)
    close(made);
  return ok;
}

void closeScratchFile(ScratchFile *file) {
  if (file->descriptor)
    close(file->descriptor);
  file->descriptor = 0;
}
