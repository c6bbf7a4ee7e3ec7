#include "tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

#define UNSUPPORTED(what) die("tokenizer.json: unsupported " what)
#define BLANK "\u2581" // SentencePiece's space.

enum { MOST_SPLITS = 8, MOST_IDS = 1 << 24 };

struct Tokenizer {
  json_t *json, *vocabulary;
  json_t *merges;     // From the bytes of two ids to rank << 32 | merged id.
  json_t *added;      // From the text of a special token to its id.
  const char **texts; // By id.
  int32_t idCount;
  pcre2_code *splits[MOST_SPLITS]; // They cut a text into words, in turn.
  int splitCount;
  bool isOnBytes, takesWholeWords;
  enum { BLANK_NEVER, BLANK_EACH, BLANK_FIRST_UNLESS_THERE } leadingBlank;
  char byteTexts[256][3]; // The printable character that stands for each byte.
};

static int32_t idIn(const json_t *table, const char *text, size_t length) {
  const json_t *id = json_object_getn(table, text, length);
  return id ? (int32_t)json_integer_value(id) : -1;
}

static size_t characterBytes(const char *text) {
  size_t length = 1;
  while ((text[length] & 0xC0) == 0x80)
    length++;
  return length;
}

//===--- Reading ----------------------------------------------------------===//

static void addSplit(Tokenizer *t, const char *pattern) {
  int error;
  PCRE2_SIZE at;
  pcre2_code *code =
      pattern ? pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                              PCRE2_UTF | PCRE2_UCP, &error, &at, NULL)
              : NULL;
  if (!code || t->splitCount == MOST_SPLITS)
    UNSUPPORTED("pattern");
  t->splits[t->splitCount++] = code;
}

// A normalizer or a pre-tokenizer.
static void readStep(Tokenizer *t, const json_t *step) {
  if (memberIs(step, "type", "Sequence")) {
    const json_t *steps = member(step, "normalizers");
    steps = steps ? steps : member(step, "pretokenizers");
    for (size_t i = 0; i < json_array_size(steps); i++)
      readStep(t, json_array_get(steps, i));
  } else if (memberIs(step, "type", "Digits")) {
    addSplit(t, json_is_true(member(step, "individual_digits")) ? "\\p{N}"
                                                                : "\\p{N}+");
  } else if (memberIs(step, "type", "Split") &&
             memberIs(step, "behavior", "Isolated")) {
    addSplit(t, json_string_value(member(member(step, "pattern"), "Regex")));
  } else if (memberIs(step, "type", "ByteLevel") &&
             !json_is_true(member(step, "add_prefix_space"))) {
    t->isOnBytes = true;
    if (!json_is_false(member(step, "use_regex"))) // GPT-2's.
      addSplit(t, "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+|"
                  " ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+");
  } else if (memberIs(step, "type", "Prepend") &&
             memberIs(step, "prepend", BLANK)) {
    t->leadingBlank = BLANK_EACH;
  } else if (memberIs(step, "type", "Metaspace") &&
             memberIs(step, "prepend_scheme", "first") &&
             json_is_false(member(step, "split"))) {
    t->leadingBlank = BLANK_FIRST_UNLESS_THERE;
  } else if (step && !(memberIs(step, "type", "Replace") &&
                       memberIs(step, "content", BLANK))) {
    die("tokenizer.json: unsupported step %s",
        json_dumps(step, JSON_ENCODE_ANY));
  }
}

static void noteText(Tokenizer *t, const char *text, const json_t *number) {
  json_int_t id = json_integer_value(number);
  if (!text || !*text || !json_is_integer(number) || id < 0 || id >= MOST_IDS)
    die("tokenizer.json: a token has no text, or a bad id");
  if (id >= t->idCount)
    t->texts =
        (const char **)resize((void *)t->texts, id + 1, sizeof *t->texts);
  while (id >= t->idCount)
    t->texts[t->idCount++] = "";
  t->texts[id] = text;
}

// A merge is "a b", or ["a", "b"].
static void readMerge(Tokenizer *t, const json_t *merge, json_int_t rank) {
  const char *left = json_string_value(merge),
             *right = left ? strchr(left, ' ') : NULL;
  int length = right ? (int)(right++ - left) : 0;
  if (!left) {
    left = json_string_value(json_array_get(merge, 0));
    right = json_string_value(json_array_get(merge, 1));
    length = left ? (int)strlen(left) : 0;
  }
  if (!left || !right)
    die("tokenizer.json: merge %d is not a pair", (int)rank);
  char *both = formatted("%.*s%s", length, left, right);
  int32_t merged = idIn(t->vocabulary, both, strlen(both));
  int32_t pair[] = {idIn(t->vocabulary, left, length),
                    idIn(t->vocabulary, right, strlen(right))};
  if (merged < 0)
    die("tokenizer.json: merge %d gives '%s', which is no token", (int)rank,
        both);
  json_object_setn_new_nocheck(t->merges, (const char *)pair, sizeof pair,
                               json_integer(rank << 32 | merged));
  free(both);
}

static void nameBytes(Tokenizer *t) {
  for (int byte = 0, next = 256; byte < 256; byte++) {
    bool isPrintable =
        (byte > ' ' && byte < 127) || (byte > 160 && byte != 173);
    int code = isPrintable ? byte : next++;
    t->byteTexts[byte][0] = (char)(code < 128 ? code : 0xC0 | code >> 6);
    t->byteTexts[byte][1] = (char)(code < 128 ? 0 : 0x80 | (code & 63));
  }
}

Tokenizer *openTokenizer(const char *folder) {
  Tokenizer *t = resize(NULL, 1, sizeof *t);
  json_t *json = readJson(folder, "tokenizer.json", false), *item;
  const json_t *model = member(json, "model");
  *t = (Tokenizer){json, member(model, "vocab"), json_object(), json_object(),
                   .takesWholeWords =
                       json_is_true(member(model, "ignore_merges"))};
  readStep(t, member(json, "normalizer"));
  readStep(t, member(json, "pre_tokenizer"));
  if (!memberIs(model, "type", "BPE") ||
      !(t->isOnBytes || json_is_true(member(model, "byte_fallback"))))
    UNSUPPORTED("model: it must be BPE, on bytes or with a fallback to them");
  const char *text;
  size_t i;
  json_object_foreach(t->vocabulary, text, item) noteText(t, text, item);
  json_array_foreach(member(model, "merges"), i, item)
      readMerge(t, item, (json_int_t)i);
  json_array_foreach(member(json, "added_tokens"), i, item) {
    if (json_is_true(member(item, "lstrip")) ||
        json_is_true(member(item, "rstrip")))
      UNSUPPORTED("special token, which strips the spaces beside it");
    noteText(t, text = json_string_value(member(item, "content")),
             member(item, "id"));
    json_object_set(t->added, text, member(item, "id"));
  }
  nameBytes(t);
  return t;
}

void closeTokenizer(Tokenizer *t) {
  while (t->splitCount)
    pcre2_code_free(t->splits[--t->splitCount]);
  json_decref(t->json);
  json_decref(t->merges);
  json_decref(t->added);
  free((void *)t->texts);
  free(t);
}

bool hasSpecialToken(const Tokenizer *t, const char *text) {
  return json_object_get(t->added, text);
}

//===--- Encoding ---------------------------------------------------------===//

static int64_t mergeOf(const Tokenizer *t, const int32_t *pair) {
  const json_t *merge =
      json_object_getn(t->merges, (const char *)pair, 2 * sizeof *pair);
  return merge ? json_integer_value(merge) : INT64_MAX;
}

// Merges the pair of the lowest rank, the first of equals, while there is one.
static int64_t mergeAll(const Tokenizer *t, int32_t *ids, int64_t count) {
  int64_t *merges = resize(NULL, count, sizeof *merges);
  for (int64_t i = 0; i + 1 < count; i++)
    merges[i] = mergeOf(t, ids + i);
  while (count > 1) {
    int64_t at = 0;
    for (int64_t i = 1; i + 1 < count; i++)
      at = merges[i] < merges[at] ? i : at;
    if (merges[at] == INT64_MAX)
      break;
    ids[at] = (int32_t)merges[at];
    count--;
    memmove(ids + at + 1, ids + at + 2, (count - at - 1) * sizeof *ids);
    memmove(merges + at + 1, merges + at + 2,
            (count - at - 1) * sizeof *merges);
    for (int64_t i = at - (at > 0); i <= at && i + 1 < count; i++)
      merges[i] = mergeOf(t, ids + i);
  }
  free(merges);
  return count;
}

// The word in the vocabulary's own characters. The caller frees it.
static char *spell(const Tokenizer *t, const char *word, size_t length) {
  char *spelt = resize(NULL, length + 1, strlen(BLANK)), *end = spelt;
  *end = 0;
  for (size_t i = 0; i < length; i++)
    end = stpcpy(end, t->isOnBytes     ? t->byteTexts[(uint8_t)word[i]]
                      : word[i] == ' ' ? BLANK
                                       : (char[]){word[i], 0});
  return spelt;
}

static void pushCharacter(const Tokenizer *t, const char *text, size_t length,
                          Tokens *tokens) {
  int32_t id = idIn(t->vocabulary, text, length);
  if (id >= 0)
    pushToken(tokens, id);
  for (size_t i = 0; id < 0 && !t->isOnBytes && i < length; i++) {
    char name[8];
    int32_t byte =
        idIn(t->vocabulary, name,
             snprintf(name, sizeof name, "<0x%02X>", (uint8_t)text[i]));
    if (byte >= 0)
      pushToken(tokens, byte);
  }
}

static void encodeWord(const Tokenizer *t, const char *word, size_t length,
                       Tokens *tokens) {
  char *spelt = spell(t, word, length);
  int32_t whole =
      t->takesWholeWords ? idIn(t->vocabulary, spelt, strlen(spelt)) : -1;
  int64_t start = tokens->count;
  if (whole >= 0)
    pushToken(tokens, whole);
  for (const char *c = spelt; whole < 0 && *c; c += characterBytes(c))
    pushCharacter(t, c, characterBytes(c), tokens);
  if (tokens->count > start)
    tokens->count =
        start + mergeAll(t, tokens->at + start, tokens->count - start);
  free(spelt);
}

// Both the matches of a split and the gaps between them go on to the next.
static void encodeWords(const Tokenizer *t, int split, const char *text,
                        size_t length, Tokens *tokens) {
  if (!length)
    return;
  if (split == t->splitCount) {
    encodeWord(t, text, length, tokens);
    return;
  }
  pcre2_match_data *match = pcre2_match_data_create(1, NULL);
  for (size_t at = 0, start, end; at < length; at = end) {
    int found = pcre2_match(t->splits[split], (PCRE2_SPTR)text, length, at,
                            PCRE2_NOTEMPTY | (at ? PCRE2_NO_UTF_CHECK : 0),
                            match, NULL);
    if (found < 0 && found != PCRE2_ERROR_NOMATCH)
      die("cannot split the text into words (PCRE2 error %d)", found);
    start = found < 0 ? length : pcre2_get_ovector_pointer(match)[0];
    end = found < 0 ? length : pcre2_get_ovector_pointer(match)[1];
    encodeWords(t, split + 1, text + at, start - at, tokens);
    encodeWords(t, split + 1, text + start, end - start, tokens);
  }
  pcre2_match_data_free(match);
}

// Some text between special tokens.
static void encodePlain(const Tokenizer *t, const char *text, int length,
                        bool isFirst, Tokens *tokens) {
  bool hasBlank = *text == ' ' || strncmp(text, BLANK, strlen(BLANK)) == 0;
  bool needsBlank = length && (t->leadingBlank == BLANK_EACH ||
                               (t->leadingBlank && isFirst && !hasBlank));
  char *plain = formatted("%s%.*s", needsBlank ? " " : "", length, text);
  encodeWords(t, 0, plain, strlen(plain), tokens);
  free(plain);
}

// The length of the longest special token that starts the text, or 0.
static size_t specialAt(const Tokenizer *t, const char *text) {
  size_t longest = 0;
  const char *special;
  json_t *id;
  json_object_foreach(t->added, special, id) {
    size_t length = strlen(special);
    if (length > longest && strncmp(text, special, length) == 0)
      longest = length;
  }
  return longest;
}

void encode(const Tokenizer *t, const char *text, Tokens *tokens) {
  json_t *checked = json_string(text);
  if (!checked)
    die("the prompt is not UTF-8");
  json_decref(checked);
  const char *plain = text, *c = text;
  while (*c) {
    size_t length = specialAt(t, c);
    if (length) {
      encodePlain(t, plain, (int)(c - plain), plain == text, tokens);
      pushToken(tokens, idIn(t->added, c, length));
      plain = c + length;
    }
    c += length ? length : 1;
  }
  encodePlain(t, plain, (int)(c - plain), plain == text, tokens);
}

static void encodeTemplate(const Tokenizer *t, const json_t *step,
                           Tokens *tokens) {
  const json_t *steps = member(step, "processors"),
               *parts = member(step, "single");
  for (size_t i = 0; i < json_array_size(steps); i++)
    encodeTemplate(t, json_array_get(steps, i), tokens);
  const char *special;
  for (size_t i = 0;
       (special = json_string_value(
            member(member(json_array_get(parts, i), "SpecialToken"), "id")));
       i++)
    encode(t, special, tokens);
}

void encodeStart(const Tokenizer *t, Tokens *tokens) {
  encodeTemplate(t, member(t->json, "post_processor"), tokens);
}

//===--- Decoding ---------------------------------------------------------===//

static void writeCharacter(const Tokenizer *t, const char *text, size_t length,
                           FILE *file) {
  for (int byte = 0; t->isOnBytes && byte < 256; byte++)
    if (strlen(t->byteTexts[byte]) == length &&
        !memcmp(t->byteTexts[byte], text, length)) {
      fputc(byte, file);
      return;
    }
  if (strncmp(text, BLANK, strlen(BLANK)) == 0)
    fputc(' ', file);
  else
    fwrite(text, 1, length, file);
}

void writeToken(const Tokenizer *t, int32_t token, FILE *file) {
  const char *text = token < t->idCount ? t->texts[token] : "";
  if (hasSpecialToken(t, text))
    fputs(text, file);
  else if (!t->isOnBytes && strlen(text) == strlen("<0x00>") &&
           !strncmp(text, "<0x", 3))
    fputc((int)strtol(text + 3, NULL, 16), file);
  else
    for (; *text; text += characterBytes(text))
      writeCharacter(t, text, characterBytes(text), file);
}
