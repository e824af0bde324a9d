#include "server/log.h"

#include <jansson.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LINES_A_SECOND = 100, LONGEST_VALUE = 300 };

static const char *const level_names[] = {"error", "warning", "info", "debug"};
static tb_log_level threshold;
static tb_log_format style;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next two lines */
static time_t second;
static unsigned lines_this_second, dropped;

void tb_log_configure(tb_log_level level, tb_log_format format) {
  threshold = level;
  style = format;
}

bool tb_logs(tb_log_level level) { return level <= threshold; }

/* A value may be any bytes, and JSON takes only UTF-8. */
static json_t *string_of(const char *value) {
  char text[LONGEST_VALUE];
  (void)snprintf(text, sizeof text, "%s", value);
  json_t *string = json_string(text);
  if (string) return string;
  for (char *at = text; *at; at++)
    if (*at & 0x80) *at = '?';
  return json_string(text);
}

/* Values are quoted in both formats, so none can start a line or pass for a field. */
static void print_text(FILE *line, const char *time, const char *level, const char *message,
                       json_t *fields) {
  (void)fprintf(line, "%s %-7s %s", time, level, message);
  const char *name;
  json_t *value;
  json_object_foreach(fields, name, value) {
    (void)fprintf(line, " %s=", name);
    (void)json_dumpf(value, line, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
  }
}

static void print_json(FILE *line, const char *time, const char *level, const char *message,
                       json_t *fields) {
  json_t *event = json_pack("{ssssss}", "time", time, "level", level, "message", message);
  (void)json_object_update(event, fields);
  (void)json_dumpf(event, line, JSON_COMPACT);
  json_decref(event);
}

static void print(FILE *line, struct timespec now, tb_log_level level, const char *message,
                  const char *const *fields) {
  struct tm parts;
  char time[48];
  const size_t length = strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &parts));
  (void)snprintf(time + length, sizeof time - length, ".%03dZ", (int)(now.tv_nsec / 1000000));
  json_t *object = json_object();
  for (; *fields; fields += 2) (void)json_object_set_new(object, fields[0], string_of(fields[1]));
  if (dropped) (void)json_object_set_new(object, "lines_dropped", json_integer(dropped));
  (style == TB_LOG_JSON ? print_json : print_text)(line, time, level_names[level], message, object);
  json_decref(object);
  (void)fputc('\n', line);
}

/* A pipe that polls as writable takes PIPE_BUF bytes at once. */
static bool emit(struct timespec now, tb_log_level level, const char *message,
                 const char *const *fields) {
  struct pollfd out = {.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&out, 1, 0) != 1) return false;
  char text[PIPE_BUF] = "";
  FILE *line = fmemopen(text, sizeof text - 1, "w");
  if (!line) return false;
  print(line, now, level, message, fields);
  return fclose(line) == 0 && strchr(text, '\n') && write(out.fd, text, strlen(text)) > 0;
}

void tb_log_fields(tb_log_level level, const char *message, const char *const *fields) {
  if (!tb_logs(level)) return;
  pthread_mutex_lock(&lock);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (now.tv_sec != second) lines_this_second = 0;
  second = now.tv_sec;
  const bool is_within_rate = level == TB_LOG_ERROR || lines_this_second++ < LINES_A_SECOND;
  dropped = is_within_rate && emit(now, level, message, fields) ? 0 : dropped + 1;
  pthread_mutex_unlock(&lock);
}
