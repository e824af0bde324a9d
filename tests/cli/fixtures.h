/* CMocka, and the files that tests of the command line make. */
#ifndef TOMBOLA_TESTS_CLI_FIXTURES_H
#define TOMBOLA_TESTS_CLI_FIXTURES_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* Older versions need the four above first. */
#include <cmocka.h>

#define TB_TEST(name) static void name(__attribute__((unused)) void **state)
#define TB_COUNT(array) (sizeof(array) / sizeof *(array))

/* A group set-up that moves into the test's own empty folder, so that files have short names. */
int tb_enter_scratch(void **state);
/* The full path of one of the test's data files, until the next call. */
const char *tb_runfile(const char *path);

void tb_write_file(const char *name, const void *data, size_t size);
void tb_write_text(const char *name, const char *text);
/* The header is written as given, with no padding. */
void tb_write_npy(const char *name, int version, const char *header, const void *data, size_t size);
void tb_write_safetensors(const char *name, const char *header, const void *data, size_t size);
/* An f32 .npy file. */
void tb_write_logits(const char *name, size_t rows, size_t vocab_size, const float *logits);
/* One in which each row has only the given token. */
void tb_write_certain(const char *name, size_t rows, size_t vocab_size, const int32_t *tokens);

void tb_assert_contains(const char *text, const char *part);

#endif
