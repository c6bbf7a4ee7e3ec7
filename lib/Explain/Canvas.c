#include "Canvas.h"

#include <string.h>

const char *colourOf(int number) {
  static const char *const colours[] = {"#56b4e9", "#e69f00", "#4cbb94",
                                        "#cc79a7", "#d9cf3c", "#8c9be0",
                                        "#e8845a", "#a0a0a0"};
  return colours[number % COUNT_OF(colours)];
}

void drawBox(Canvas *canvas, Box box, const char *colour, double opacity) {
  textFormat(&canvas->body,
             "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" "
             "fill=\"%s\" fill-opacity=\"%.2f\" stroke=\"white\" "
             "stroke-width=\"0.6\"/>\n",
             box.x, box.y, box.width, box.height, colour, opacity);
}

void drawLine(Canvas *canvas, double x1, double y1, double x2, double y2,
              const char *colour) {
  textFormat(&canvas->body,
             "<line x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\" "
             "stroke=\"%s\"/>\n",
             x1, y1, x2, y2, colour);
}

// The length of the UTF-8 character at `text`; 0 if XML cannot hold it.
static int characterLength(const unsigned char *text) {
  static const uint32_t least[] = {0, ' ', 0x80, 0x800, 0x10000};
  int length = *text < 0x80 ? 1 : *text < 0xE0 ? 2 : *text < 0xF0 ? 3 : 4;
  if ((*text & 0xC0) == 0x80 || *text > 0xF4)
    return 0;
  uint32_t code = length == 1 ? *text : *text & (0x7F >> length);
  for (int i = 1; i < length; i++) {
    if ((text[i] & 0xC0) != 0x80)
      return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  return code < least[length] || code > 0x10FFFF || code >> 11 == 0x1B ||
                 code >> 1 == 0x7FFF
             ? 0
             : length;
}

static void appendEscaped(Text *out, const char *text) {
  while (*text) {
    int length = characterLength((const unsigned char *)text);
    if (!length)
      textAppend(out, "?", 1);
    else if (strchr("<>&\"'", *text))
      textFormat(out, "&#%d;", *text);
    else
      textAppend(out, text, length);
    text += length ? length : 1;
  }
}

void drawText(Canvas *canvas, double x, double y, Style style,
              const char *format, ...) {
  static const char *const styles[] = {
      [StyleTitle] = "font-size=\"16\" font-weight=\"bold\"",
      [StylePlain] = "font-size=\"13\"",
      [StyleSmall] = "font-size=\"11\" fill=\"#555\"",
      [StyleCentred] = "font-size=\"10\" text-anchor=\"middle\""};
  Text text = {0};
  va_list arguments;
  va_start(arguments, format);
  textFormatList(&text, format, arguments);
  va_end(arguments);
  textFormat(&canvas->body, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y,
             styles[style]);
  appendEscaped(&canvas->body, textString(&text));
  textFormat(&canvas->body, "</text>\n");
  textFree(&text);
}

double nextLine(Canvas *canvas) {
  canvas->y += LineHeight;
  return canvas->y - 5;
}

void finishCanvas(Canvas *canvas, Text *svg) {
  int height = (int)canvas->y + Margin;
  textFormat(svg,
             "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" "
             "height=\"%d\" viewBox=\"0 0 %d %d\" font-family=\"sans-serif\">\n"
             "<rect width=\"%d\" height=\"%d\" fill=\"white\"/>\n%s</svg>\n",
             PageWidth, height, PageWidth, height, PageWidth, height,
             textString(&canvas->body));
  textFree(&canvas->body);
}
