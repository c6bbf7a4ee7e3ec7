#include "checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

//===--- config.json ------------------------------------------------------===//

#define UNSUPPORTED(...) die("config.json: unsupported model: " __VA_ARGS__)

// With a `usual` value of 0, the member must be there.
static double positive(const json_t *object, const char *key, double usual) {
  const json_t *value = member(object, key);
  double number = value ? json_number_value(value) : usual;
  if (!(number > 0))
    die("config.json: '%s' must be a positive number", key);
  return number;
}

static int64_t size(const json_t *config, const char *key, int64_t usual) {
  double number = positive(config, key, (double)usual);
  if (number > 1 << 24 || number != floor(number))
    die("config.json: '%s' must be a whole number up to 2^24", key);
  return (int64_t)number;
}

// Llama 3.1 slows the long waves, keeps the short ones, and blends between.
static double slowedForLlama3(const json_t *rope, double frequency) {
  double low = positive(rope, "low_freq_factor", 0);
  double high = positive(rope, "high_freq_factor", 0);
  double turns = positive(rope, "original_max_position_embeddings", 0) *
                 frequency / (2 * M_PI);
  double kept = fmin(fmax((turns - low) / (high - low), 0), 1);
  return frequency * (kept + (1 - kept) / positive(rope, "factor", 0));
}

static void readFrequencies(const json_t *json, Config *config) {
  const json_t *rope = member(json, "rope_parameters");
  rope = rope ? rope : member(json, "rope_scaling");
  const char *key = member(rope, "rope_type") ? "rope_type" : "type";
  double theta =
      positive(rope, "rope_theta", positive(json, "rope_theta", 1e4));
  if (positive(rope, "partial_rotary_factor", 1) != 1)
    UNSUPPORTED("it turns only a part of each head");
  for (int i = 0; i < config->head / 2; i++) {
    double frequency = pow(theta, -2.0 * i / (double)config->head);
    if (memberIs(rope, key, "llama3"))
      frequency = slowedForLlama3(rope, frequency);
    else if (memberIs(rope, key, "linear"))
      frequency /= positive(rope, "factor", 0);
    else if (member(rope, key) && !memberIs(rope, key, "default"))
      UNSUPPORTED(
          "its rotary angles are scaled by %s; llama3 and linear are known",
          json_dumps(member(rope, key), JSON_ENCODE_ANY));
    config->frequencies[i] = (float)frequency;
  }
}

static void readEnds(const json_t *json, Tokens *ends) {
  const json_t *given = member(json, "eos_token_id");
  if (json_is_integer(given))
    pushToken(ends, (int32_t)json_integer_value(given));
  for (size_t i = 0; i < json_array_size(given); i++)
    pushToken(ends, (int32_t)json_integer_value(json_array_get(given, i)));
}

Config readConfig(const char *folder) {
  json_t *json = readJson(folder, "config.json", false);
  if (!memberIs(json, "model_type", "llama"))
    UNSUPPORTED("its 'model_type' is not \"llama\"");
  if (member(json, "hidden_act") && !memberIs(json, "hidden_act", "silu"))
    UNSUPPORTED("its 'hidden_act' is not \"silu\"");
  if (json_is_true(member(json, "attention_bias")) ||
      json_is_true(member(json, "mlp_bias")))
    UNSUPPORTED("its layers have biases");
  if (member(json, "quantization_config"))
    UNSUPPORTED("it is quantised already");
  Config c = {size(json, "num_hidden_layers", 0),
              size(json, "hidden_size", 0),
              size(json, "intermediate_size", 0),
              size(json, "vocab_size", 0),
              size(json, "max_position_embeddings", 2048),
              size(json, "num_attention_heads", 0),
              .isTied = json_is_true(member(json, "tie_word_embeddings")),
              .epsilon = (float)positive(json, "rms_norm_eps", 1e-6)};
  c.groups = size(json, "num_key_value_heads", c.heads);
  c.head = size(json, "head_dim", c.width / c.heads);
  if (c.head % 2 || c.head > MOST_HEAD)
    UNSUPPORTED("its heads have %d elements, not an even number up to %d",
                (int)c.head, MOST_HEAD);
  if (c.heads % c.groups)
    UNSUPPORTED("each head of keys must serve the same number of queries");
  readFrequencies(json, &c);
  readEnds(json, &c.ends);
  json_decref(json);
  readEnds(json = readJson(folder, "generation_config.json", true), &c.ends);
  json_decref(json);
  return c;
}

//===--- safetensors ------------------------------------------------------===//

// A file holds the length of a JSON header, that header, and the tensors.
typedef struct {
  char *path, *bytes;
  size_t size, dataStart;
  json_t *header;
} File;

struct Weights {
  File *files;
  size_t count;
};

static void addFile(Weights *weights, const char *folder, const char *name) {
  File file = {formatted("%s/%s", folder, name)};
  for (size_t i = 0; i < weights->count; i++)
    if (strcmp(weights->files[i].path, file.path) == 0) {
      free(file.path);
      return;
    }
  int descriptor = open(file.path, O_RDONLY);
  struct stat status;
  if (descriptor < 0 || fstat(descriptor, &status))
    die("cannot read %s: %s", file.path, strerror(errno));
  uint64_t length = 0;
  file.size = status.st_size;
  if (read(descriptor, &length, sizeof length) != sizeof length ||
      length > file.size - sizeof length)
    die("%s is cut short, or is not a safetensors file", file.path);
  file.bytes = mmap(NULL, file.size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (file.bytes == MAP_FAILED)
    die("cannot read %s: %s", file.path, strerror(errno));
  close(descriptor);
  json_error_t error;
  if (!(file.header =
            json_loadb(file.bytes + sizeof length, length, 0, &error)))
    die("%s: its header is damaged: %s", file.path, error.text);
  file.dataStart = sizeof length + length;
  weights->files = resize(weights->files, weights->count + 1, sizeof file);
  weights->files[weights->count++] = file;
}

Weights *openWeights(const char *folder) {
  Weights *weights = resize(NULL, 1, sizeof *weights);
  *weights = (Weights){0};
  json_t *index = readJson(folder, "model.safetensors.index.json", true), *file;
  const char *tensor;
  if (!index)
    addFile(weights, folder, "model.safetensors");
  json_object_foreach(member(index, "weight_map"), tensor, file) {
    if (!json_is_string(file))
      die("model.safetensors.index.json names no file for '%s'", tensor);
    addFile(weights, folder, json_string_value(file));
  }
  json_decref(index);
  return weights;
}

void closeWeights(Weights *weights) {
  for (File *file = weights->files; weights->count--; file++) {
    munmap(file->bytes, file->size);
    json_decref(file->header);
    free(file->path);
  }
  free(weights->files);
  free(weights);
}

static uint64_t numberAt(const json_t *entry, const char *key, size_t index) {
  return json_integer_value(json_array_get(member(entry, key), index));
}

static Tensor tensorIn(const File *file, const char *name, int64_t rows,
                       int64_t columns) {
  const json_t *entry = member(file->header, name);
  TilecType type = memberIs(entry, "dtype", "BF16")  ? TILEC_BF16
                   : memberIs(entry, "dtype", "F16") ? TILEC_F16
                   : memberIs(entry, "dtype", "F32") ? TILEC_F32
                                                     : TILEC_UNTYPED;
  if (!type)
    die("%s: '%s' is not of BF16, F16 or F32", file->path, name);
  size_t rank = rows ? 2 : 1;
  if (json_array_size(member(entry, "shape")) != rank ||
      numberAt(entry, "shape", rank - 1) != (uint64_t)columns ||
      (rows && numberAt(entry, "shape", 0) != (uint64_t)rows))
    die("%s: the shape of '%s' does not agree with config.json", file->path,
        name);
  uint64_t start = numberAt(entry, "data_offsets", 0);
  uint64_t end = numberAt(entry, "data_offsets", 1);
  if (start > end ||
      end - start != (rows ? rows : 1) * columns * tilecTypeBytes(type))
    die("%s: the offsets of '%s' do not agree with its shape", file->path,
        name);
  if (end > file->size - file->dataStart)
    die("%s is cut short: it ends before '%s' does", file->path, name);
  return (Tensor){file->bytes + file->dataStart + start, type};
}

Tensor findTensor(const Weights *weights, const char *prefix, const char *name,
                  int64_t rows, int64_t columns) {
  char key[128];
  snprintf(key, sizeof key, "%s%s.weight", prefix, name);
  for (size_t i = 0; i < weights->count; i++)
    if (member(weights->files[i].header, key))
      return tensorIn(&weights->files[i], key, rows, columns);
  die("the checkpoint has no tensor '%s'", key);
}
