// TuningFile.c: reads tuning files, and merges entries into them.
#include "tilec/Tuning/TuningFile.h"

#include "tilec/Support/File.h"
#include "tilec/Support/Hash.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { Version = 1, MaxFileBytes = 16 << 20 };

#define SPACES " \t"
#define LINE_ENDS "\r\n"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

//===--- Reading ----------------------------------------------------------===//

typedef struct {
  Arena *arena;
  const char *path, *rest;
  int line;
  const char *start, *keyword, *value; // Of the current line.
  Text *error;
} Reader;

PRINTF_LIKE(2) static bool fail(Reader *r, const char *format, ...) {
  textFormat(r->error, "%s:%d: ", r->path, r->line);
  va_list arguments;
  va_start(arguments, format);
  textFormatList(r->error, format, arguments);
  va_end(arguments);
  return false;
}

// Moves to the next line that is neither blank nor a comment.
static bool nextLine(Reader *r) {
  while (*r->rest) {
    r->start = r->rest;
    const char *start = r->rest + strspn(r->rest, SPACES);
    size_t length = strcspn(start, LINE_ENDS);
    r->rest = start + length;
    r->rest += *r->rest == '\r';
    r->rest += *r->rest == '\n';
    r->line++;
    while (length && strchr(SPACES, start[length - 1]))
      length--;
    if (!length || *start == '#')
      continue;
    const char *line = arenaString(r->arena, start, length);
    size_t keywordLength = strcspn(line, SPACES);
    r->keyword = arenaString(r->arena, line, keywordLength);
    r->value = line + keywordLength + strspn(line + keywordLength, SPACES);
    return true;
  }
  return false;
}

static bool lineIs(const Reader *r, const char *keyword) {
  return strcmp(r->keyword, keyword) == 0;
}

static size_t nameLength(const char *text) {
  return strspn(text, DIGITS) ? 0 : strspn(text, LETTERS DIGITS);
}

static bool takeNumber(const char **text, int64_t *number) {
  size_t length = strspn(*text, DIGITS);
  *number = strtoll(*text, NULL, 10);
  *text += length;
  return length > 0 && length <= 18;
}

static bool readName(Reader *r, const char **name) {
  if (*name)
    return fail(r, "the entry has a second '%s'", r->keyword);
  *name = r->value;
  const char *end = r->value + nameLength(r->value);
  if (end > r->value && *end == '-' && lineIs(r, "target")) // As in x86-64-v3.
    end += strspn(end, "-v" DIGITS);
  return (end > r->value && !*end) ||
         fail(r, "'%s' takes a name, not '%s'", r->keyword, r->value);
}

static bool readAssignment(Reader *r, Assignments *list) {
  size_t length = nameLength(r->value);
  VEC_PUSH(r->arena, *list, r->value);
  return (length && r->value[length] == '=' && r->value[length + 1]) ||
         fail(r, "'%s' takes NAME=VALUE, not '%s'", r->keyword, r->value);
}

static bool takeRange(Arena *arena, const char **text, SizeRange *range) {
  size_t length = nameLength(*text);
  if (!length || (*text)[length] != '=')
    return false;
  range->dimension = arenaString(arena, *text, length);
  *text += length + 1;
  if (!takeNumber(text, &range->least))
    return false;
  range->most = range->least;
  if (strncmp(*text, "..", 2) == 0) {
    *text += 2;
    if (!takeNumber(text, &range->most))
      return false;
  }
  return range->least <= range->most && (!**text || strspn(*text, SPACES));
}

static bool readSizes(Reader *r, TuningEntry *entry) {
  for (const char *rest = r->value; *rest; rest += strspn(rest, SPACES)) {
    const char *word = rest;
    SizeRange range;
    if (!takeRange(r->arena, &rest, &range))
      return fail(r, "a size is NAME=SIZE or NAME=LEAST..MOST, not '%.*s'",
                  (int)strcspn(word, SPACES), word);
    VEC_PUSH(r->arena, entry->sizes, range);
  }
  return true;
}

static bool readFingerprint(Reader *r, uint64_t *source) {
  *source = strtoull(r->value, NULL, 16);
  return (strspn(r->value, DIGITS "abcdef") == 16 && !r->value[16]) ||
         fail(r, "'source' takes 16 hexadecimal digits, not '%s'", r->value);
}

static bool readSignature(Reader *r, const char **signature) {
  if (*signature)
    return fail(r, "the entry has a second 'signature'");
  *signature = r->value;
  return true;
}

static bool readField(Reader *r, TuningEntry *entry) {
  if (lineIs(r, "target"))
    return readName(r, &entry->target);
  if (lineIs(r, "source"))
    return readFingerprint(r, &entry->source);
  if (lineIs(r, "signature"))
    return readSignature(r, &entry->signature);
  if (lineIs(r, "define"))
    return readAssignment(r, &entry->definitions);
  if (lineIs(r, "sizes"))
    return readSizes(r, entry);
  if (lineIs(r, "constant"))
    return readAssignment(r, &entry->constants);
  if (lineIs(r, "switch"))
    return readAssignment(r, &entry->switches);
  if (!lineIs(r, "note"))
    return fail(r,
                "expected target, source, signature, define, sizes, constant, "
                "switch, note or end, but got '%s'",
                r->keyword);
  entry->note = r->value;
  return true;
}

static bool readEntry(Reader *r, TuningEntry *entry) {
  if (!lineIs(r, "kernel"))
    return fail(r, "expected 'kernel', but got '%s'", r->keyword);
  if (!readName(r, &entry->kernel))
    return false;
  bool hasSource = false, hasSizes = false;
  while (nextLine(r)) {
    if (lineIs(r, "end"))
      return (entry->target && hasSource && hasSizes) ||
             fail(r, "the entry has no '%s'",
                  !entry->target ? "target"
                  : hasSource    ? "sizes"
                                 : "source");
    hasSource |= lineIs(r, "source");
    hasSizes |= lineIs(r, "sizes");
    if (!readField(r, entry))
      return false;
  }
  return fail(r, "the file is cut short: the entry has no 'end'");
}

static bool readHeader(Reader *r) {
  int64_t version;
  if (!nextLine(r) || r->line != 1 || !lineIs(r, "tilec-tuning") ||
      !takeNumber(&r->value, &version) || *r->value || !version) {
    r->line = 1;
    return fail(r, "not a tuning file: it should begin with 'tilec-tuning %d'",
                Version);
  }
  return version <= Version ||
         fail(r,
              "the file has version %" PRId64
              ", but this tilec reads up to %d; use a newer tilec",
              version, Version);
}

static const char *skipByteOrderMark(const char *text, size_t length) {
  return length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}

bool readTuningFile(Arena *arena, const char *path, TuningFile *file,
                    Text *error) {
  *file = (TuningFile){.tail = ""};
  Text contents = {0};
  bool ok = readFile(path, MaxFileBytes, &contents, error);
  size_t length = contents.length;
  const char *text = textToArena(&contents, arena);
  Reader r = {arena, path, skipByteOrderMark(text, length), .error = error};
  if (!ok || !readHeader(&r))
    return false;
  for (file->tail = r.rest; nextLine(&r); file->tail = r.rest) {
    const char *start = r.start;
    TuningEntry entry = {
        .line = r.line,
        .preface = arenaString(arena, file->tail, start - file->tail)};
    if (!readEntry(&r, &entry))
      return false;
    entry.text = arenaString(arena, start, r.rest - start);
    VEC_PUSH(arena, file->entries, entry);
  }
  return r.rest == text + length ||
         fail(&r, "the file is damaged: a zero byte follows this line");
}

//===--- Matching ---------------------------------------------------------===//

// The last assignment in the list to the same name, or "".
static const char *lastLike(Assignments list, const char *assignment) {
  const char *last = "";
  FOR_EACH (other, list)
    if (strncmp(*other, assignment, strcspn(assignment, "=") + 1) == 0)
      last = *other;
  return last;
}

static bool agreesWith(Assignments a, Assignments b) {
  FOR_EACH (item, a)
    if (strcmp(lastLike(a, *item), lastLike(b, *item)) != 0)
      return false;
  return true;
}

bool sameAssignments(Assignments a, Assignments b) {
  return agreesWith(a, b) && agreesWith(b, a);
}

static bool hasRange(const TuningEntry *entry, SizeRange range) {
  FOR_EACH (own, entry->sizes)
    if (strcmp(own->dimension, range.dimension) == 0)
      return own->least == range.least && own->most == range.most;
  return false;
}

static const char *skipBlanks(const char *text) {
  return text ? text + strspn(text, SPACES LINE_ENDS) : "";
}

bool sameSignature(const char *a, const char *b) {
  for (a = skipBlanks(a), b = skipBlanks(b); *a && *a == *b;) {
    a = skipBlanks(a + 1);
    b = skipBlanks(b + 1);
  }
  return *a == *b;
}

bool sameSizes(const TuningEntry *a, const TuningEntry *b) {
  FOR_EACH (range, a->sizes)
    if (!hasRange(b, *range))
      return false;
  return a->sizes.count == b->sizes.count;
}

bool sameCalls(const TuningEntry *a, const TuningEntry *b) {
  return strcmp(a->kernel, b->kernel) == 0 &&
         strcmp(a->target, b->target) == 0 &&
         sameSignature(a->signature, b->signature) &&
         sameAssignments(a->definitions, b->definitions) && sameSizes(a, b);
}

// Ends a line of code, without its trailing blanks or any blank line.
static void endLine(Text *code) {
  while (code->length && strchr(" \t\n", code->data[code->length - 1]))
    code->length--;
  if (code->length)
    textAppend(code, "\n", 1);
}

uint64_t fingerprintSource(const char *source, size_t length) {
  Text code = {0};
  char quote = 0;
  bool isComment = false;
  for (const char *c = skipByteOrderMark(source, length); c < source + length;
       c++) {
    if (*c == '\n' || *c == '\r') {
      endLine(&code);
      isComment = quote = 0;
      // An imported file may start here.
      c = skipByteOrderMark(c + 1, source + length - (c + 1)) - 1;
    } else if (isComment || (*c == '#' && !quote)) {
      isComment = true;
    } else {
      if (*c == '\\' && c + 1 < source + length && quote && c[1] != '\r')
        textAppend(&code, c++, 1);
      else if (quote ? *c == quote : *c == '"' || *c == '\'')
        quote ^= *c;
      textAppend(&code, c, 1);
    }
  }
  endLine(&code);
  uint64_t hash = hashBytes(code.data, code.length);
  textFree(&code);
  return hash;
}

//===--- Writing ----------------------------------------------------------===//

static bool writeAssignments(Text *out, const char *keyword, Assignments list,
                             Text *error) {
  FOR_EACH (item, list) {
    if (strpbrk(*item, "\n\r")) {
      textFormat(error, "a tuning file cannot hold the line break in '%s'",
                 *item);
      return false;
    }
    textFormat(out, "  %s %s\n", keyword, *item);
  }
  return true;
}

static bool writeEntry(Text *out, const TuningEntry *entry, Text *error) {
  textFormat(out, "kernel %s\n  source %016" PRIx64 "\n  target %s\n",
             entry->kernel, entry->source, entry->target);
  if (entry->signature) {
    textFormat(out, "  signature ");
    for (const char *c = entry->signature; *c; c++)
      textAppend(out, strchr(LINE_ENDS, *c) ? " " : c, 1);
    textFormat(out, "\n");
  }
  if (!writeAssignments(out, "define", entry->definitions, error))
    return false;
  textFormat(out, "  sizes");
  FOR_EACH (range, entry->sizes) {
    textFormat(out, " %s=%" PRId64, range->dimension, range->least);
    if (range->most != range->least)
      textFormat(out, "..%" PRId64, range->most);
  }
  textFormat(out, "\n");
  if (!writeAssignments(out, "constant", entry->constants, error) ||
      !writeAssignments(out, "switch", entry->switches, error))
    return false;
  if (entry->note)
    textFormat(out, "  note %s\n", entry->note);
  textFormat(out, "end\n");
  return true;
}

static void writeLines(Text *out, const char *text) {
  bool isEnded = !*text || text[strlen(text) - 1] == '\n';
  textFormat(out, "%s%s", text, isEnded ? "" : "\n");
}

static bool merge(const TuningFile *file, const TuningEntry *entry,
                  bool isWanted, Text *out, Text *error) {
  textFormat(out, "tilec-tuning %d\n", Version);
  FOR_EACH (old, file->entries) {
    bool isKept = !sameCalls(old, entry);
    if (isKept || isWanted || strchr(old->preface, '#'))
      textFormat(out, "%s", old->preface);
    if (isKept) {
      writeLines(out, old->text);
    } else if (isWanted) {
      if (!writeEntry(out, entry, error))
        return false;
      isWanted = false;
    }
  }
  writeLines(out, file->tail);
  if (isWanted)
    textFormat(out, "\n");
  return !isWanted || writeEntry(out, entry, error);
}

// The file itself is replaced, so the lock is on its folder. Where a folder
// cannot be locked the update is still whole, but may undo a simultaneous one.
static int lockFolder(Arena *arena, const char *path) {
  int folder = open(dirname(arenaFormat(arena, "%s", path)), O_RDONLY);
  while (folder >= 0 && flock(folder, LOCK_EX) != 0 && errno == EINTR)
    continue;
  return folder;
}

bool updateTuningFile(const char *path, const TuningEntry *entry, bool isWanted,
                      Text *error) {
  Arena arena = {0};
  Text out = {0};
  TuningFile file = {.tail = ""};
  int lock = lockFolder(&arena, path);
  bool ok =
      (access(path, F_OK) != 0 || readTuningFile(&arena, path, &file, error)) &&
      merge(&file, entry, isWanted, &out, error) &&
      writeFile(path, out.data, out.length, error);
  if (lock >= 0)
    close(lock);
  textFree(&out);
  arenaFree(&arena);
  return ok;
}
