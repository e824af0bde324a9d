#include <inttypes.h>
#include <math.h>

#include "client/cli/commands/load/print.h"

enum { WIDTH = 720, HEIGHT = 440, LEFT = 80, RIGHT = 680, TOP = 56, BOTTOM = 380, MOST_TICKS = 6 };

static const struct curve {
  const char *name, *color;
  double percent;
} curves[] = {{"p99", "#d55e00", 99}, {"p50", "#0072b2", 50}};

/* Throughput runs from 0, and latency over whole decades of microseconds. */
typedef struct axes {
  double tick;
  int ticks, low_decade, high_decade;
} axes;

static double throughput(const tb_figures *level) {
  return tb_per_second(level, level->counts.tokens);
}

static bool sweeps_rate(const tb_figures *levels, size_t count) {
  return levels[0].level.rate != levels[count - 1].level.rate;
}

static double decade_of(const tb_figures *level, double percent) {
  return log10(fmax(tb_percentile_us(&level->latency, percent), 1));
}

static axes axes_for(const tb_figures *levels, size_t count) {
  double most = MOST_TICKS, low = decade_of(levels, 50), high = low;
  for (const tb_figures *level = levels; level < levels + count; level++) {
    most = fmax(most, throughput(level));
    low = fmin(low, decade_of(level, 50));
    high = fmax(high, decade_of(level, 99));
  }
  /* Ticks are 1, 2 or 5 times a power of ten apart. */
  double tick = pow(10, floor(log10(most / MOST_TICKS)));
  for (int i = 0; tick * MOST_TICKS < most; i++) tick *= i == 1 ? 2.5 : 2;
  return (axes){tick, (int)ceil(most / tick), (int)floor(low), (int)floor(high) + 1};
}

static double x_of(const axes *scale, double tokens_per_s) {
  return LEFT + (RIGHT - LEFT) * tokens_per_s / (scale->tick * scale->ticks);
}

static double y_of(const axes *scale, double decade) {
  return BOTTOM -
         (BOTTOM - TOP) * (decade - scale->low_decade) / (scale->high_decade - scale->low_decade);
}

static void draw_axes(const axes *scale, FILE *out) {
  static const char *const units[] = {"&#181;s", "ms", "s"};
  for (int i = 0; i <= scale->ticks; i++) {
    const double x = x_of(scale, i * scale->tick);
    fprintf(out, "<path d='M%.1f %dV%d' stroke='#ddd'/><text x='%.1f' y='%d'>%.0f</text>\n", x, TOP,
            BOTTOM, x, BOTTOM + 18, i * scale->tick);
  }
  for (int decade = scale->low_decade; decade <= scale->high_decade; decade++) {
    const double y = y_of(scale, decade);
    const int unit = (decade >= 3) + (decade >= 6);
    fprintf(out, "<path d='M%d %.1fH%d' stroke='#ddd'/>", LEFT, y, RIGHT);
    fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%.0f %s</text>\n", LEFT - 8, y + 4,
            pow(10, decade - 3 * unit), units[unit]);
  }
  fprintf(out, "<text x='%d' y='%d'>tokens a second</text>\n", (LEFT + RIGHT) / 2, BOTTOM + 42);
}

static void draw_curve(const axes *scale, const struct curve *curve, const tb_figures *levels,
                       size_t count, FILE *out) {
  const bool is_top = curve == curves;
  fprintf(out, "<g fill='%s'><text x='%d' y='%d' font-weight='bold'>%s</text>\n", curve->color,
          RIGHT - (is_top ? 14 : 54), TOP - 24, curve->name);
  fprintf(out, "<polyline fill='none' stroke='%s' stroke-width='2' points='", curve->color);
  for (const tb_figures *level = levels; level < levels + count; level++)
    fprintf(out, "%.1f,%.1f ", x_of(scale, throughput(level)),
            y_of(scale, decade_of(level, curve->percent)));
  fputs("'/>\n", out);
  for (const tb_figures *level = levels; level < levels + count; level++) {
    const double x = x_of(scale, throughput(level));
    const double y = y_of(scale, decade_of(level, curve->percent));
    fprintf(out, "<circle cx='%.1f' cy='%.1f' r='3.5'/>\n", x, y);
    if (is_top)
      fprintf(out, "<text x='%.1f' y='%.1f' fill='#222' text-anchor='end'>%" PRIu64 "</text>\n",
              x - 6, y - 6, sweeps_rate(levels, count) ? level->level.rate : level->level.streams);
  }
  fputs("</g>\n", out);
}

void tb_draw_chart(const tb_figures *levels, size_t count, FILE *out) {
  const axes scale = axes_for(levels, count);
  fprintf(
      out,
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' font-family='sans-serif' "
      "font-size='12' text-anchor='middle' fill='#222'>\n"
      "<rect width='%d' height='%d' fill='#fff'/>\n"
      "<text x='%d' y='%d' font-size='15' text-anchor='start'>Latency of a step, by %s</text>\n",
      WIDTH, HEIGHT, WIDTH, HEIGHT, LEFT, TOP - 24,
      sweeps_rate(levels, count) ? "steps a second offered" : "streams");
  draw_axes(&scale, out);
  for (size_t i = 0; i < sizeof curves / sizeof *curves; i++)
    draw_curve(&scale, &curves[i], levels, count, out);
  fputs("</svg>\n", out);
}
