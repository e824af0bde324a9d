/* The log: one line on standard error for each event. It never holds a request's content, so the
 * messages of failed rows and steps, which may name tokens, stay out of it. */
#ifndef TOMBOLA_SERVER_LOG_H
#define TOMBOLA_SERVER_LOG_H

#include <stdbool.h>
#include <stddef.h>

typedef enum tb_log_level { TB_LOG_ERROR, TB_LOG_WARNING, TB_LOG_INFO, TB_LOG_DEBUG } tb_log_level;
typedef enum tb_log_format { TB_LOG_TEXT, TB_LOG_JSON } tb_log_format;

/* Call before any thread logs. Until then only errors are logged, as text. */
void tb_log_configure(tb_log_level level, tb_log_format format);

bool tb_logs(tb_log_level level);

/* `fields` alternates names and values, and ends with NULL. It never waits for a slow reader: such
 * lines, and those past a rate, are dropped, and the next line counts them. */
void tb_log_fields(tb_log_level level, const char *message, const char *const *fields);

/* tb_log_event(TB_LOG_INFO, "loaded a trie", "name", name) */
#define tb_log_event(level, ...) TB_LOG_ENDED(level, __VA_ARGS__, NULL)
#define TB_LOG_ENDED(level, message, ...) \
  tb_log_fields(level, message, (const char *const[]){__VA_ARGS__})

#endif
