#include "tilec/Support/File.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

bool writeFile(const char *path, const void *data, size_t length, Text *error) {
  // A device or a pipe cannot be replaced, only written.
  struct stat status;
  if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
    return writeAndClose(fopen(path, "wb"), data, length) ||
           fail(error, "write", path);

  static atomic_uint serial;
  char *linkTarget = realpath(path, NULL);
  const char *target = linkTarget ? linkTarget : path;
  Text draft = {0};
  textFormat(&draft, "%s.%d-%u.tmp", target, (int)getpid(), serial++);
  bool ok = (writeAndClose(fopen(draft.data, "wbx"), data, length) &&
             rename(draft.data, target) == 0) ||
            fail(error, "write", path);
  if (!ok)
    remove(draft.data);
  textFree(&draft);
  free(linkTarget);
  return ok;
}
