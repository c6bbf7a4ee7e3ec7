#include "Outputs.h"

#include "tilec/Support/File.h"

#include <string.h>

// Whether the word is -NAME or --NAME, with or without =VALUE.
static bool isOutputOption(const char *word) {
  static const char *const names[] = {"o",
                                      "log-actions-to",
                                      "mlir-generate-reproducer",
                                      "mlir-pass-pipeline-crash-reproducer",
                                      "profile-actions-to",
                                      "remarks-output-file"};
  const char *name = word + strspn(word, "-");
  size_t length = strcspn(name, "=");
  for (int i = 0; name != word && i < COUNT_OF(names); i++)
    if (strlen(names[i]) == length && !strncmp(names[i], name, length))
      return true;
  return false;
}

static const char *valueIn(const char *word) {
  const char *equals = *word == '-' ? strchr(word, '=') : NULL;
  return equals ? equals + 1 : word;
}

const char *findOutputThatIsInput(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    int at = strchr(argv[i], '=') ? i : i + 1;
    if (!isOutputOption(argv[i]) || at == argc)
      continue;
    const char *output = valueIn(argv[at]);
    if (isSameFile(output, "/dev/stdin"))
      return output;
    for (int other = 1; other < argc; other++)
      if (other != at && isSameFile(output, valueIn(argv[other])))
        return output;
  }
  return NULL;
}
