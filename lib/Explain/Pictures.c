// Pictures.c: draws shared memory, layouts and the roofline.
#include "Canvas.h"

#include "tilec/Explain/Explain.h"
#include "tilec/Support/Bits.h"

#include <inttypes.h>
#include <math.h>

enum { Gap = 12, Right = PageWidth - Margin };

//===--- Shared memory ----------------------------------------------------===//

// A row for each use, so that those which take turns at some bytes both show.
static void drawShared(Canvas *canvas, const EntryReport *entry,
                       const Target *target) {
  enum { Left = 380, BarHeight = 14, MostTicks = 8 };
  double scale = (double)(Right - Left) / (double)entry->sharedBytes;
  drawText(canvas, Margin, nextLine(canvas), StylePlain,
           "Shared memory: %" PRId64 " of %" PRId64 " bytes",
           entry->sharedBytes, target->limits.sharedBytes);
  FOR_EACH (use, entry->shared) {
    double y = nextLine(canvas);
    drawText(canvas, Margin, y, StyleSmall, "line %d, %s (%" PRId64 ")",
             use->line, use->purpose, use->bytes);
    y -= BarHeight - 3;
    drawBox(canvas, (Box){Left, y, Right - Left, BarHeight}, "#f0f0f0", 1);
    double slot = scale * (double)use->bytes / (double)use->slots;
    for (int i = 0; i < use->slots; i++)
      drawBox(
          canvas,
          (Box){fmin(Left + scale * (double)use->offset + i * slot, Right - 3),
                y, fmax(slot, 3), BarHeight},
          colourOf((int)(use - entry->shared.at)), 1);
  }
  double y = nextLine(canvas);
  int64_t step = 1;
  while (step * MostTicks <= entry->sharedBytes)
    step *= 2;
  for (int64_t at = 0; at <= entry->sharedBytes; at += step)
    drawText(canvas, Left + scale * (double)at, y, StyleCentred,
             "%" PRId64 "%s", step < 1024 ? at : at / 1024,
             step < 1024 || !at ? "" : " KB");
  canvas->y += Gap;
}

//===--- Layouts ----------------------------------------------------------===//

// A corner of a tile, with all axes but the last as rows, cut into cells that
// each have one owner.
typedef struct {
  int64_t columnsInAll;
  int64_t size[2], cell[2];
} Window;

// The first thread that holds an element.
static int ownerOf(const Layout *layout, uint32_t index) {
  int thread = 0;
  for (int i = 0; i < layout->threadBits; i++)
    thread |= (index & layout->thread[i]) ? 1 << i : 0;
  return thread;
}

// Cells are as large as the thread bits from `first` allow. The window reaches
// the bits before `end`, or if that is 0 the whole tile.
static Window windowOn(const Layout *layout, int first, int end) {
  enum { MaxCells = 32 };
  int64_t columns = layout->shape.dim[layout->shape.rank - 1];
  int64_t whole[] = {elementCount(layout->shape) / columns, columns};
  Window window = {columns};
  for (int axis = 0; axis < 2; axis++) {
    int64_t cell = whole[axis], reach = end ? 1 : whole[axis];
    for (int i = first; i < layout->threadBits; i++) {
      int64_t step =
          axis ? layout->thread[i] % columns : layout->thread[i] / columns;
      cell = step ? minInt(cell, step) : cell;
      reach = i < end ? maxInt(reach, 2 * step) : reach;
    }
    // Two periods are drawn, to show how the pattern repeats.
    window.cell[axis] = cell;
    window.size[axis] = minInt(minInt(maxInt(2 * reach, cell), whole[axis]),
                               cell * (axis ? MaxCells : MaxCells / 2));
  }
  return window;
}

// Labels each cell with its owner, less the `hiddenBits` low bits of its
// number. Returns the height.
static double drawWindow(Canvas *canvas, const Layout *layout, Window window,
                         Box room, int hiddenBits) {
  int64_t rows = window.size[0] / window.cell[0];
  int64_t columns = window.size[1] / window.cell[1];
  double width = fmin(room.width / (double)columns, 72);
  double height = fmin(room.height / (double)rows, 24);
  drawText(canvas, room.x, room.y + 12, StyleSmall,
           "%s of the first %" PRId64 "x%" PRId64 ", in cells of %" PRId64
           "x%" PRId64,
           hiddenBits ? "warps" : "threads", window.size[0], window.size[1],
           window.cell[0], window.cell[1]);
  for (int row = 0; row < rows; row++)
    for (int column = 0; column < columns; column++) {
      int thread = ownerOf(layout, row * window.cell[0] * window.columnsInAll +
                                       column * window.cell[1]);
      Box box = {room.x + column * width, room.y + LineHeight + row * height,
                 width, height};
      drawBox(canvas, box, colourOf(thread / WarpSize),
              !hiddenBits && thread % 2 ? 0.55 : 0.85);
      if (width >= 13)
        drawText(canvas, box.x + width / 2, box.y + height / 2 + 3.5,
                 StyleCentred, "%d", thread >> hiddenBits);
    }
  return LineHeight + (double)rows * height;
}

static bool showsLayout(const Finding *finding, const Layout *layout) {
  return finding->layout.shape.rank && sameLayout(&finding->layout, layout);
}

static void drawLayout(Canvas *canvas, const EntryReport *entry,
                       const Layout *layout) {
  enum { WarpsWidth = 260, Height = 208, MaxNames = 110 };
  Text users = {0};
  FOR_EACH (finding, entry->findings)
    if (showsLayout(finding, layout) && users.length < MaxNames)
      textFormat(&users, "%s%s (line %d)", users.length ? ", " : "",
                 finding->subject, finding->place.line);
  drawText(canvas, Margin, nextLine(canvas), StylePlain, "Layout of %s",
           textString(&users));
  textFree(&users);
  int copies = 1 << countBits(replicaMask(layout));
  drawText(canvas, Margin, nextLine(canvas), StyleSmall,
           "%s, %d elements in each thread%s", shapeText(layout->shape).text,
           registerCount(layout),
           copies > 1 ? "; several threads hold each, and the first is shown"
                      : "");
  double left = Margin + WarpsWidth + Margin;
  canvas->y +=
      Gap +
      fmax(drawWindow(canvas, layout, windowOn(layout, LaneBits, 0),
                      (Box){Margin, canvas->y, WarpsWidth, Height}, LaneBits),
           drawWindow(canvas, layout, windowOn(layout, 0, LaneBits),
                      (Box){left, canvas->y, Right - left, Height}, 0));
}

static void drawLayouts(Canvas *canvas, const EntryReport *entry) {
  FOR_EACH (finding, entry->findings) {
    const Finding *first = entry->findings.at;
    while (first < finding && !showsLayout(first, &finding->layout))
      first++;
    if (first == finding && finding->layout.shape.rank)
      drawLayout(canvas, entry, &finding->layout);
  }
}

//===--- The roofline -----------------------------------------------------===//

// Both axes are logarithmic; the limits are powers of ten.
typedef struct {
  Box box;
  int left, right, bottom, top;
} Plot;

static double plotX(const Plot *plot, double logarithm) {
  return plot->box.x + plot->box.width * (logarithm - plot->left) /
                           (plot->right - plot->left);
}

static double plotY(const Plot *plot, double logarithm) {
  return plot->box.y + plot->box.height * (plot->top - logarithm) /
                           (plot->top - plot->bottom);
}

static void drawAxes(Canvas *canvas, const Plot *plot) {
  const Box *box = &plot->box;
  for (int power = plot->left; power <= plot->right; power++) {
    double x = plotX(plot, power);
    drawLine(canvas, x, box->y, x, box->y + box->height, "#ddd");
    drawText(canvas, x, box->y + box->height + 14, StyleCentred, "%.*f",
             (int)maxInt(-power, 0), pow(10, power));
  }
  for (int power = plot->bottom; power <= plot->top; power++) {
    double y = plotY(plot, power);
    drawLine(canvas, box->x, y, box->x + box->width, y, "#ddd");
    drawText(canvas, box->x - 22, y + 3, StyleCentred, "%.*f",
             (int)maxInt(-power, 0), pow(10, power));
  }
}

static void drawRoofline(Canvas *canvas, const Roofline *roofline) {
  double tera = totalOperations(roofline) * 1e-12;
  if (arithmeticSeconds(roofline) <= 0 || roofline->tally.bytes <= 0)
    return;
  double intensity = log10(totalOperations(roofline) / roofline->tally.bytes);
  double peak = log10(tera / arithmeticSeconds(roofline));
  double slope = log10(roofline->card.bytesPerSecond * 1e-12);
  double ridge = peak - slope, bound = fmin(peak, slope + intensity);
  bool isTimed = roofline->seconds > 0;
  double reached = isTimed ? log10(tera / roofline->seconds) : bound;

  drawText(canvas, Margin, nextLine(canvas), StyleTitle, "Roofline on %s",
           roofline->card.name);
  drawText(canvas, Margin, nextLine(canvas), StyleSmall,
           "TFLOP/s against operations a byte");
  Plot plot = {{Margin + 44, canvas->y + Gap, 560, 240},
               (int)floor(fmin(intensity, ridge) - 0.5),
               (int)ceil(fmax(intensity, ridge) + 0.5)};
  plot.bottom = (int)floor(fmin(slope + plot.left, reached));
  plot.top = (int)ceil(fmax(peak, reached) + 0.1);
  drawAxes(canvas, &plot);
  drawLine(canvas, plot.box.x, plotY(&plot, slope + plot.left),
           plotX(&plot, ridge), plotY(&plot, peak), "black");
  drawLine(canvas, plotX(&plot, ridge), plotY(&plot, peak),
           plotX(&plot, plot.right), plotY(&plot, peak), "black");
  double x = plotX(&plot, intensity), y = plotY(&plot, reached);
  drawBox(canvas, (Box){x - 5, y - 5, 10, 10}, isTimed ? "#d55e00" : "#888", 1);
  drawText(canvas, x + 8, y + 18, StylePlain, "%s %.*f TFLOP/s",
           isTimed ? "measured" : "at most", (int)fmax(2 - floor(reached), 0),
           pow(10, reached));
  canvas->y = plot.box.y + plot.box.height + 2 * LineHeight;
}

static void drawEntry(Canvas *canvas, const EntryReport *entry,
                      const Target *target) {
  canvas->y += Gap;
  drawText(canvas, Margin, nextLine(canvas), StyleTitle, "%s", entry->name);
  drawText(canvas, Margin, nextLine(canvas), StyleSmall, "%s", entry->shape);
  canvas->y += Gap;
  if (entry->sharedBytes)
    drawShared(canvas, entry, target);
  drawLayouts(canvas, entry);
}

void writeSvg(const Explanation *explanation, Text *svg) {
  Canvas canvas = {.y = Gap};
  drawText(&canvas, Margin, nextLine(&canvas), StyleSmall, "%s, for %s",
           explanation->source.fileName, targetNameIn(explanation));
  FOR_EACH (kernel, explanation->kernels)
    FOR_EACH (variant, kernel->variants)
      FOR_EACH (entry, variant->entries)
        if (kernel->isShown && variant->isShown)
          drawEntry(&canvas, *entry, explanation->target);
  if (explanation->roofline)
    drawRoofline(&canvas, explanation->roofline);
  finishCanvas(&canvas, svg);
}
