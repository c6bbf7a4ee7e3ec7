// Expressions.c: precedence, corner cases, and arithmetic against 128-bit C.
#include "Fixtures.h"

#include <inttypes.h>

static const TilecKernel *kernelOf(const char *expression) {
  char text[512];
  snprintf(text, sizeof text,
           "kernel k\nscalar a i64\nscalar b i64\nvariant v\ngrid 1\n"
           "launch k:8\nblocks 1\nthreads 1\narg i64 %s\n",
           expression);
  return kernelFrom(text);
}

// Returns false if the expression overflows.
static bool run(const TilecKernel *kernel, int64_t a, int64_t b,
                int64_t *value) {
  forgetLaunches();
  TilecStatus status = tilecLaunch(kernel, NULL, ARGS(&a, &b));
  CHECK(status == TILEC_OK || strstr(tilecErrorMessage(), "is out of range"));
  *value = (int64_t)standIn.launches[0].args[0];
  return status == TILEC_OK;
}

// The values are Python's for a = -7 and b = 2, but that // and % truncate.
static void testSpelling(void) {
  static const struct {
    const char *text;
    int64_t value;
  } cases[] = {
      {"a // b", -3},
      {"a % b", -1},
      {"1 + 2 * 3 - 4", 3},
      {"20 - 5 - 3", 12},
      {"100 // 10 // 5 * 3 % 4", 2},
      {"1 << 2 + 3", 32},
      {"256 >> 2 >> 1", 32},
      {"1 | 6 ^ 12 & 4 << 1", 15},
      {"6 & 3 == 2", 1},
      {"not 1 == 2", 1},
      {"not not 5", 1},
      {"not 0 and 0", 0},
      {"1 or 0 and 0", 1},
      {"5 and 7", 1},
      {"0 or a", 1},
      {"a < b and b <= 2 and b >= 2 and b > a and a != b", 1},
      {"1 if 0 else 2 if 0 else 3", 3},
      {"1 + 1 if a < 0 or 0 else 9", 2},
      {"--a", -7},
      {"-a * -b", -14},
      {"3-1", 2},
      {"(1 + 2) * 3", 9},
      {"(1 < 2) < 3", 1},
      {"max(min(a, b), -100) + cdiv(9, 4)", -4},
      {"-9223372036854775808", INT64_MIN},
      // u64(...) makes only its outermost operator unsigned.
      {"u64(a > b) + u64(b >= a) * 2", 1},
      {"u64(a // b + 0)", -3},
      {"u64(u64(a >> 60) - 16)", -1},
      {"u64(min(a, b)) - u64(max(a, b))", 9},
      {"$sms + $grid0 + $grid2", 134},
      // What is not evaluated cannot overflow.
      {"1 << 64 if a > 0 else 4", 4},
      {"0 and 1 << 64", 0},
      {"1 or 1 << 64", 1},
  };
  for (intptr_t i = 0; i < COUNT_OF(cases); i++) {
    int64_t value;
    bool right =
        run(kernelOf(cases[i].text), -7, 2, &value) && value == cases[i].value;
    check(right, __FILE__, __LINE__, cases[i].text);
  }
}

__extension__ typedef __int128 Wide;
static const Wide overflows = (Wide)1 << 100;

static Wide powerOfTwoFrom(Wide a) {
  Wide power = 1;
  while (power < a)
    power *= 2;
  return power;
}

static bool fits(Wide value) { return value == (int64_t)value; }

static Wide reference(char op, Wide a, Wide b) {
  switch (op) {
  case '+':
    return a + b;
  case '-':
    return a - b;
  case '*':
    return a * b;
  case '/':
    return b ? a / b : 0;
  case '%':
    return b ? a % b : a;
  case '<':
    return b < 0 || (b > 63 && a) ? overflows : a ? a * ((Wide)1 << b) : 0;
  case '>':
    return b < 0 ? overflows : a >> (b < 100 ? b : 100);
  case 'c':
    return !fits(b - 1) || !fits(a + b - 1) ? overflows
           : b                              ? (a + b - 1) / b
                                            : 0;
  default:
    return powerOfTwoFrom(a);
  }
}

// The same bits, read as unsigned. Only rounding up can overflow.
static Wide unsignedReference(char op, uint64_t a, uint64_t b) {
  bool roundsUp = op == 'c' || op == 'n';
  Wide exact = op == 'c'   ? (b ? ((Wide)a + b - 1) / b : 0)
               : op == '*' ? a * b
               : op == '<' ? (b < 64 ? a << b : 0)
                           : reference(op, a, b);
  if (roundsUp && (op == 'c' ? (Wide)a + b - 1 : exact) > UINT64_MAX)
    return overflows;
  return (int64_t)(uint64_t)exact;
}

static void testOperator(char op, const char *text, bool isUnsigned) {
  static const int64_t edges[] = {
      0,         1,         -1,           2,
      -2,        3,         -7,           16,
      62,        63,        64,           1000,
      1LL << 31, 1LL << 32, 1LL << 62,    (1LL << 62) + 1,
      INT64_MAX, INT64_MIN, INT64_MIN + 1};
  const TilecKernel *kernel = kernelOf(text);
  for (intptr_t i = 0; i < COUNT_OF(edges); i++)
    for (intptr_t j = 0; j < COUNT_OF(edges); j++) {
      Wide expected = isUnsigned ? unsignedReference(op, edges[i], edges[j])
                                 : reference(op, edges[i], edges[j]);
      int64_t value;
      bool ran = run(kernel, edges[i], edges[j], &value);
      char name[128];
      snprintf(name, sizeof name, "%s for %" PRId64 ", %" PRId64, text,
               edges[i], edges[j]);
      check(ran == fits(expected) && (!ran || value == expected), __FILE__,
            __LINE__, name);
    }
}

static void testArithmetic(char op, const char *text) {
  char wrapped[64];
  snprintf(wrapped, sizeof wrapped, "u64(%s)", text);
  testOperator(op, text, false);
  testOperator(op, wrapped, true);
}

void testExpressions(void) {
  testSpelling();
  testArithmetic('+', "a + b");
  testArithmetic('-', "a - b");
  testArithmetic('*', "a * b");
  testArithmetic('/', "a // b");
  testArithmetic('%', "a % b");
  testArithmetic('<', "a << b");
  testArithmetic('>', "a >> b");
  testArithmetic('c', "cdiv(a, b)");
  testArithmetic('n', "next_power_of_2(a)");
}
