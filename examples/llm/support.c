#include "support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void die(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fflush(stdout);
  fputs("error: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  exit(1);
}

void must(TilecStatus status) {
  if (status != TILEC_OK)
    die("%s", tilecErrorMessage());
}

void *resize(void *memory, size_t count, size_t bytes) {
  memory =
      count < SIZE_MAX / bytes ? realloc(memory, (count + 1) * bytes) : NULL;
  if (!memory)
    die("out of host memory");
  return memory;
}

char *formatted(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  char *text = resize(NULL, length + 1, 1);
  va_start(arguments, format);
  vsnprintf(text, length + 1, format, arguments);
  va_end(arguments);
  return text;
}

void pushToken(Tokens *tokens, int32_t token) {
  tokens->at = resize(tokens->at, tokens->count + 1, sizeof token);
  tokens->at[tokens->count++] = token;
}

json_t *readJson(const char *folder, const char *name, bool isOptional) {
  char *path = formatted("%s/%s", folder, name), mark[3];
  json_t *root = NULL;
  FILE *file = fopen(path, "rb");
  if (!file && (!isOptional || errno != ENOENT))
    die("cannot read %s: %s", path, strerror(errno));
  if (file) {
    // Some editors start a file with a byte order mark, which Jansson refuses.
    if (fread(mark, 1, 3, file) != 3 || memcmp(mark, "\xEF\xBB\xBF", 3) != 0)
      fseek(file, 0, SEEK_SET);
    json_error_t error;
    if (!(root = json_loadf(file, 0, &error)))
      die("%s:%d: %s", path, error.line, error.text);
    fclose(file);
  }
  free(path);
  return root;
}

bool memberIs(const json_t *object, const char *key, const char *value) {
  const char *text = json_string_value(json_object_get(object, key));
  return text && strcmp(text, value) == 0;
}

json_t *member(const json_t *object, const char *key) {
  json_t *value = json_object_get(object, key);
  return json_is_null(value) ? NULL : value;
}
