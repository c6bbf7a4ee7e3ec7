// Given.h: the names that the manual's C fragments use without declaring them.
#include <stdio.h>
#include <stdlib.h>
#include <tilec.h>
#include <tilec_compiler.h>
#include <tilec_driver.h>
#include <tilec_inspect.h>

extern TilecStream stream;
extern void *a, *b, *c, *input, *weights, *output;
extern int64_t m, n, k;
