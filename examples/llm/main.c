// main.c: continues some prompts, or chats, with a model of the Llama family.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): getopt_long.
#include "llama.h"
#include "tokenizer.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "usage: llm FOLDER [OPTION]... PROMPT...\n"
    "       llm FOLDER [OPTION]... --chat\n\n"
    "  --chat            answer each line of standard input\n"
    "  --system TEXT     the system's message in a chat\n"
    "  --tokens N        the most to write for each prompt; 256 by default\n"
    "  --context N       the cache's room in a chat; 2048 by default\n"
    "  --temperature T   0, the default, takes the likeliest token\n"
    "  --top-k K         draw among the K likeliest; 0, the default, takes "
    "all\n"
    "  --top-p P         then among the fewest that have this probability\n"
    "  --seed N          for the draws\n"
    "  --four-bits       quantise the weights as they load\n"
    "  --threads N       on the CPU\n"
    "  --ids             print the ids of each prompt and what follows, in "
    "place of text\n"
    "  --logits FILE     save the logits of every token that is run, as f32\n";

typedef struct {
  const char *system, *logits;
  bool chats, showsIds;
  int64_t tokens;
  Settings settings;
  Config config;
  Tokenizer *tokenizer;
  Llama *llama;
} Session;

typedef struct {
  Tokens tokens;
  int64_t cached; // So many of them are in the cache.
  int64_t promptLength;
  bool isOver;
} Sequence;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

//===--- Writing ----------------------------------------------------------===//

static void checkPrompt(const Session *s, const Tokens *prompt,
                        int64_t context) {
  if (!prompt->count)
    die("a prompt is empty");
  if (prompt->count > context)
    die("a prompt has %ld tokens, but the context holds %ld",
        (long)prompt->count, (long)context);
  for (int64_t i = 0; i < prompt->count; i++)
    if (prompt->at[i] >= s->config.vocabulary)
      die("the tokenizer gives the id %d, which the model lacks",
          prompt->at[i]);
}

static bool endsText(const Session *s, int32_t token) {
  for (int64_t i = 0; i < s->config.ends.count; i++)
    if (s->config.ends.at[i] == token)
      return true;
  return false;
}

// All but the last token of each, which the first step of writing takes.
static int64_t readPrompts(const Session *s, Sequence *sequences,
                           int32_t *latest) {
  int64_t count = s->settings.sequences, total = 0;
  int32_t *positions = resize(NULL, count, sizeof *positions);
  for (int32_t i = 0; i < count; i++) {
    Sequence *q = &sequences[i];
    positions[i] = (int32_t)q->tokens.count - 1;
    latest[i] = q->tokens.at[positions[i]];
    readTokens(s->llama, i, q->tokens.at, q->cached, positions[i]);
    total += positions[i] - q->cached;
    *q = (Sequence){q->tokens, positions[i], q->tokens.count};
  }
  beginWriting(s->llama, latest, positions);
  free(positions);
  return total;
}

static void show(const Session *s, const Sequence *q) {
  for (int64_t i = s->showsIds ? 0 : q->promptLength; i < q->tokens.count; i++)
    if (s->showsIds)
      printf("%d%s", q->tokens.at[i], i + 1 == q->promptLength ? " | " : " ");
    else
      writeToken(s->tokenizer, q->tokens.at[i], stdout);
}

// One sequence is printed as it comes, and several when all have ended.
static void continueAll(const Session *s, Sequence *sequences) {
  int64_t count = s->settings.sequences, left = count, written = 0;
  bool streams = count == 1 && !s->showsIds;
  int32_t *latest = resize(NULL, count, sizeof *latest);
  double began = now();
  int64_t read = readPrompts(s, sequences, latest);
  double beganWriting = now();
  for (int64_t step = 0; step < s->tokens && left; step++) {
    writeTokens(s->llama, latest);
    for (int64_t i = 0; i < count; i++) {
      Sequence *q = &sequences[i];
      if (q->isOver)
        continue;
      written++;
      q->cached = q->tokens.count;
      bool ends = endsText(s, latest[i]);
      if (!ends)
        pushToken(&q->tokens, latest[i]);
      if (!ends && streams)
        writeToken(s->tokenizer, latest[i], stdout);
      left -= q->isOver = ends || q->cached == s->settings.context;
    }
    fflush(stdout);
  }
  double ended = now();
  for (int64_t i = 0; i < count; i++) {
    if (!streams)
      show(s, &sequences[i]);
    putchar('\n');
  }
  fflush(stdout);
  fprintf(stderr,
          "[read %ld tokens, %.1f a second; wrote %ld, %.1f a second]\n",
          (long)read, (double)read / (beganWriting - began), (long)written,
          written ? (double)written / (ended - beganWriting) : 0);
  free(latest);
}

static void continuePrompts(Session *s, const char *folder, char **prompts,
                            int count) {
  Sequence *sequences = resize(NULL, count, sizeof *sequences);
  int64_t longest = 0;
  for (int i = 0; i < count; i++) {
    sequences[i] = (Sequence){0};
    Tokens *tokens = &sequences[i].tokens;
    encodeStart(s->tokenizer, tokens);
    encode(s->tokenizer, prompts[i], tokens);
    checkPrompt(s, tokens, s->config.context);
    longest = tokens->count > longest ? tokens->count : longest;
  }
  int64_t wanted = longest + s->tokens;
  s->settings.sequences = count;
  s->settings.context = wanted < s->config.context ? wanted : s->config.context;
  s->llama = loadLlama(folder, &s->config, s->settings);
  continueAll(s, sequences);
  for (int i = 0; i < count; i++)
    free(sequences[i].tokens.at);
  free(sequences);
}

//===--- Chatting ---------------------------------------------------------===//

// A checkpoint's own template is a Jinja program. These two serve most.
typedef struct {
  const char *beforeRole, *afterRole, *afterMessage;
} ChatForm;

static const ChatForm *chatFormOf(const Tokenizer *tokenizer) {
  static const ChatForm forms[] = {
      {"<|im_start|>", "\n", "<|im_end|>\n"},
      {"<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>"}};
  for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
    if (hasSpecialToken(tokenizer, forms[i].beforeRole))
      return &forms[i];
  die("--chat needs a model in the format of ChatML or of Llama 3");
}

// Ends the message before, if asked, and starts one.
static void say(const Session *s, bool endsLast, const char *role,
                const char *message, Tokens *tokens) {
  const ChatForm *form = chatFormOf(s->tokenizer);
  char *text = formatted("%s%s%s%s%s", endsLast ? form->afterMessage : "",
                         form->beforeRole, role, form->afterRole, message);
  encode(s->tokenizer, text, tokens);
  free(text);
}

static void chat(Session *s, const char *folder) {
  chatFormOf(s->tokenizer);
  Sequence talk = {0};
  encodeStart(s->tokenizer, &talk.tokens);
  if (s->system)
    say(s, false, "system", s->system, &talk.tokens);
  s->settings.sequences = 1;
  if (s->settings.context > s->config.context)
    s->settings.context = s->config.context;
  s->llama = loadLlama(folder, &s->config, s->settings);
  char *line = NULL;
  size_t room = 0;
  for (bool hasMessage = s->system;;) {
    if (isatty(STDIN_FILENO))
      fputs("> ", stderr);
    if (getline(&line, &room, stdin) < 0)
      break;
    line[strcspn(line, "\r\n")] = 0;
    // A file of questions may start with a byte order mark.
    const char *message = strncmp(line, "\uFEFF", 3) == 0 ? line + 3 : line;
    if (!*message)
      continue;
    say(s, hasMessage, "user", message, &talk.tokens);
    hasMessage = true;
    say(s, true, "assistant", "", &talk.tokens);
    checkPrompt(s, &talk.tokens, s->settings.context);
    continueAll(s, &talk);
  }
  free(line);
  free(talk.tokens.at);
}

//===--- Options ----------------------------------------------------------===//

static double real(const char *option, double least, double most) {
  char *end;
  double value = strtod(optarg, &end);
  if (end == optarg || *end || !(value >= least && value <= most))
    die("--%s takes a number from %.10g to %.10g, not '%s'", option, least,
        most, optarg);
  return value;
}

static int64_t whole(const char *option, double least, double most) {
  double value = real(option, least, most);
  if (value != floor(value))
    die("--%s takes a whole number, not '%s'", option, optarg);
  return (int64_t)value;
}

static void readOptions(Session *s, int argc, char **argv) {
  static const struct option options[] = {
      {"chat", 0, NULL, 'c'},        {"system", 1, NULL, 'y'},
      {"tokens", 1, NULL, 'n'},      {"context", 1, NULL, 'x'},
      {"temperature", 1, NULL, 't'}, {"top-k", 1, NULL, 'k'},
      {"top-p", 1, NULL, 'p'},       {"seed", 1, NULL, 's'},
      {"four-bits", 0, NULL, '4'},   {"threads", 1, NULL, 'j'},
      {"ids", 0, NULL, 'i'},         {"logits", 1, NULL, 'l'},
      {"help", 0, NULL, 'h'},        {0}};
  Settings *set = &s->settings;
  for (int code, at = 0;
       (code = getopt_long(argc, argv, "", options, &at)) >= 0;) {
    const char *name = options[at].name;
    // clang-format off
    switch (code) {
    case 'c': s->chats = true; break;
    case 'y': s->system = optarg; break;
    case 'n': s->tokens = whole(name, 0, 1 << 24); break;
    case 'x': set->context = whole(name, 1, 1 << 24); break;
    case 't': set->temperature = (float)real(name, 0, 1000); break;
    case 'k': set->topK = (int32_t)whole(name, 0, INT32_MAX); break;
    case 'p': set->topP = (float)real(name, 0, 1); break;
    case 's': set->seed = whole(name, 0, UINT32_MAX); break;
    case '4': set->hasFourBits = true; break;
    case 'j': must(tilecSetThreads((int)whole(name, 0, 1024))); break;
    case 'i': s->showsIds = true; break;
    case 'l': s->logits = optarg; break;
    case 'h': fputs(usage, stdout); exit(0);
    default: fputs(usage, stderr); exit(2);
    }
    // clang-format on
  }
  if (s->chats ? argc - optind != 1 : argc - optind < 2) {
    fputs(usage, stderr);
    exit(2);
  }
}

int main(int argc, char **argv) {
  Session s = {.tokens = 256, .settings = {.context = 2048, .topP = 1}};
  readOptions(&s, argc, argv);
  if (!getenv("TILEC_DEVICE"))
    must(tilecSetDevice(TILEC_DEVICE_AUTO));
  const char *folder = argv[optind];
  s.config = readConfig(folder);
  s.tokenizer = openTokenizer(folder);
  if (s.logits && !(s.settings.logits = fopen(s.logits, "wb")))
    die("cannot write %s: %s", s.logits, strerror(errno));
  if (s.chats)
    chat(&s, folder);
  else
    continuePrompts(&s, folder, argv + optind + 1, argc - optind - 1);
  if (s.settings.logits && fclose(s.settings.logits))
    die("cannot write %s: %s", s.logits, strerror(errno));
  freeLlama(s.llama);
  closeTokenizer(s.tokenizer);
  free(s.config.ends.at);
  return 0;
}
