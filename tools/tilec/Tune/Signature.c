#include "Signature.h"

#include "tilec/Support/Hash.h"
#include "tilec/Support/Text.h"

#include <string.h>

static const char *after(const char *text, const char *prefix) {
  size_t length = strlen(prefix);
  return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

// Leaves out what depends on the function's name and on its place in the file.
static void appendFunction(Arena *arena, Text *code, const char *ptx,
                           const char *name) {
  const char *at = strstr(ptx, arenaFormat(arena, ".entry %s(", name));
  const char *end = at ? strstr(at, "\n}\n") : NULL;
  if (!end) {
    textFormat(code, "%s", ptx);
    return;
  }
  while (at < end) {
    if (after(at, name)) {
      at += strlen(name);
    } else if (after(at, "$L__")) {
      at += strcspn(at, "0123456789\n");
      at += strspn(at, "0123456789");
    } else {
      textAppend(code, at++, 1);
    }
  }
}

static void endPart(Signature *s, Text *code) {
  uint64_t hash = hashBytes(code->data, code->length);
  if (s->variantCount)
    s->variants[s->variantCount - 1].code = hash;
  else
    s->interface = hash;
  textFree(code);
}

Signature signBuild(const char *description, const char *ptx) {
  Signature s = {0};
  Arena arena = {0};
  Text code = {0};
  for (const char *rest = description; *(rest += strspn(rest, " \n"));) {
    const char *line = arenaString(&arena, rest, strcspn(rest, "\n"));
    const char *variant = after(line, "variant ");
    rest += strlen(line);
    if (variant && s.variantCount == MaxSignedVariants)
      break;
    if (variant) {
      endPart(&s, &code);
      s.variants[s.variantCount++].name = hashBytes(variant, strlen(variant));
    } else if (after(line, "launch ")) {
      appendFunction(&arena, &code, ptx, after(line, "launch "));
    } else if (!after(line, "guard ") && !after(line, "cost ")) {
      textFormat(&code, "%s\n", line);
    }
  }
  endPart(&s, &code);
  arenaFree(&arena);
  return s;
}

uint64_t codeOfVariant(const Signature *s, const char *variant) {
  uint64_t name = hashBytes(variant, strlen(variant));
  for (int i = 0; i < s->variantCount; i++)
    if (s->variants[i].name == name)
      return s->variants[i].code;
  return 0;
}
