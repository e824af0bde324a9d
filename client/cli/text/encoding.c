#include "client/cli/text/encoding.h"

#include <iconv.h>
#include <stdlib.h>

#include "core/base/error.h"

#define UTF8_MARK "\xEF\xBB\xBF"

static bool is_utf16(const tb_bytes *bytes) {
  return tb_bytes_start_with(bytes, "\xFF\xFE") || tb_bytes_start_with(bytes, "\xFE\xFF");
}

static bool has_zero(const tb_bytes *bytes) {
  return bytes->size && memchr(bytes->data, '\0', bytes->size);
}

bool tb_could_be_text(const tb_bytes *start) { return is_utf16(start) || !has_zero(start); }

/* Two bytes become at most three. iconv reads the mark, and leaves it out. */
static tombola_status convert(iconv_t converter, tb_bytes *bytes, tombola_error *error) {
  size_t left = bytes->size, room = left / 2 * 3;
  tb_bytes copy = {.data = malloc(room), .size = room};
  if (!copy.data) return TB_NO_MEMORY(error);
  char *from = (char *)bytes->data, *to = (char *)copy.data;
  (void)iconv(converter, &from, &left, &to, &room);
  const size_t converted = bytes->size - left;
  copy.size -= room;
  tb_bytes_close(bytes);
  *bytes = copy;
  if (!left) return TOMBOLA_OK;
  return TB_INVALID(error, "it starts as UTF-16, but is broken at byte %zu", converted);
}

static tombola_status from_utf16(tb_bytes *bytes, tombola_error *error) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)converter == -1)
    return TB_INVALID(error, "it is UTF-16, which this system cannot convert; save it as UTF-8");
  const tombola_status status = convert(converter, bytes, error);
  iconv_close(converter);
  return status;
}

tombola_status tb_text_of(tb_bytes *bytes, tb_span *text, tombola_error *error) {
  if (tb_unwrapping_advice(bytes)) return TB_INVALID(error, "%s", tb_unwrapping_advice(bytes));
  if (is_utf16(bytes)) TB_TRY(from_utf16(bytes, error));
  if (has_zero(bytes))
    return TB_INVALID(error, "it has zero bytes, so it is not text; if it is, save it as UTF-8");
  *text = (tb_span){(const char *)bytes->data, bytes->size};
  if (tb_bytes_start_with(bytes, UTF8_MARK))
    *text = (tb_span){text->data + strlen(UTF8_MARK), text->size - strlen(UTF8_MARK)};
  return TOMBOLA_OK;
}
