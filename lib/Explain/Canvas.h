// Canvas.h: an SVG page that grows downwards. All text is escaped.
#ifndef TILEC_EXPLAIN_CANVAS_H
#define TILEC_EXPLAIN_CANVAS_H

#include "tilec/Support/Text.h"

enum { PageWidth = 960, Margin = 24, LineHeight = 18 };

typedef struct {
  Text body;
  double y; // Where the next thing goes.
} Canvas;

typedef struct {
  double x, y, width, height;
} Box;

typedef enum { StyleTitle, StylePlain, StyleSmall, StyleCentred } Style;

// Neighbouring numbers get colours that are easy to tell apart.
const char *colourOf(int number);

void drawBox(Canvas *canvas, Box box, const char *colour, double opacity);
void drawLine(Canvas *canvas, double x1, double y1, double x2, double y2,
              const char *colour);
void drawText(Canvas *canvas, double x, double y, Style style,
              const char *format, ...) PRINTF_LIKE(5);
// Moves down, and returns the baseline of a new line of text.
double nextLine(Canvas *canvas);

// Appends the whole document, and frees the canvas.
void finishCanvas(Canvas *canvas, Text *svg);

#endif
