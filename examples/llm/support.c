#include "support.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
  char *path = formatted("%s/%s", folder, name);
  json_t *root = NULL;
  if (!isOptional || !access(path, F_OK)) {
    json_error_t error;
    if (!(root = json_load_file(path, 0, &error)))
      error.line > 0 ? die("%s:%d: %s", path, error.line, error.text)
                     : die("%s", error.text);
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
