#include "server/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/pool.h"
#include "core/base/words.h"
#include "proto/message.h"
#include "proto/rpc.h"
#include "server/host.h"

#define DEFAULT_ADDRESS "127.0.0.1:7466"
enum { MOST_DEFAULT_THREADS = 16, MOST_THREADS = 1024, MOST_SECONDS = 3600 };
#define MOST_BYTES ((uint64_t)1 << 50)

typedef struct flag flag;
typedef tombola_status taker(const flag *which, const char *text, void *field,
                             tombola_error *error);
struct flag {
  const char *name;     /* without the dashes; NULL for a heading */
  const char *syntax;   /* NULL if it takes no value */
  const char *fallback; /* the default, as it would be typed */
  const char *help;
  taker *take;
  size_t offset;
  uint64_t lowest, highest;
};

/* ---- Values -------------------------------------------------------------------------------- */

static tombola_status take_switch(const flag *which, const char *text, void *field,
                                  tombola_error *error) {
  (void)which, (void)text, (void)error;
  *(bool *)field = true;
  return TOMBOLA_OK;
}

/* An empty value is most often an unset variable, and must not turn a guard off. A second value
 * would silently replace the first. */
static tombola_status take_text(const flag *which, const char *text, void *field,
                                tombola_error *error) {
  if (*(const char **)field)
    return TB_INVALID(error, "--%s is given twice, and takes only one value", which->name);
  *(const char **)field = text;
  return *text ? TOMBOLA_OK : TB_INVALID(error, "--%s is empty", which->name);
}

static tombola_status take_address(const flag *which, const char *text, void *field,
                                   tombola_error *error) {
  tb_server_options *options = field;
  if (options->address_count == TB_MAX_ADDRESSES)
    return TB_INVALID(error, "--listen is given more than %d times", TB_MAX_ADDRESSES);
  return take_text(which, text, &options->addresses[options->address_count++], error);
}

static tombola_status take_count(const flag *which, const char *text, void *field,
                                 tombola_error *error) {
  if (tb_read_count(text, which->lowest, which->highest, field)) return TOMBOLA_OK;
  return TB_INVALID(error, "--%s takes %" PRIu64 " to %" PRIu64 ", not \"%s\"", which->name,
                    which->lowest, which->highest, text);
}

#define SIZE_UNITS "bytes, KiB, MiB, GiB or TiB"

static tombola_status take_size(const flag *which, const char *text, void *field,
                                tombola_error *error) {
  static const char *const units[] = {"", "KiB", "MiB", "GiB", "TiB"};
  uint64_t count;
  const char *unit = tb_read_digits(text, &count);
  for (size_t i = 0; unit && i < sizeof units / sizeof *units; i++) {
    const bool named = strncasecmp(unit, units[i], strlen(unit)) == 0 && strlen(unit) != 2;
    if (!named) continue;
    *(uint64_t *)field = count << 10 * i;
    if (count <= which->highest >> 10 * i && count << 10 * i >= which->lowest) return TOMBOLA_OK;
    break;
  }
  const int low = which->lowest >> 20 ? 2 : 1, high = which->highest >> 40 ? 4 : 3;
  return TB_INVALID(error,
                    "--%s takes %" PRIu64 "%s to %" PRIu64 "%s, in " SIZE_UNITS ", not \"%s\"",
                    which->name, which->lowest >> 10 * low, units[low], which->highest >> 10 * high,
                    units[high], text);
}

static tombola_status take_seconds(const flag *which, const char *text, void *field,
                                   tombola_error *error) {
  double seconds;
  if (!tb_read_seconds(text, MOST_SECONDS, &seconds))
    return TB_INVALID(error, "--%s takes 0 to %d seconds, not \"%s\"", which->name, MOST_SECONDS,
                      text);
  *(uint64_t *)field = (uint64_t)(seconds * 1000);
  return TOMBOLA_OK;
}

/* The syntax lists an enum's names in order, with bars between them. */
static tombola_status take_choice(const flag *which, const char *text, void *field,
                                  tombola_error *error) {
  if (tb_read_choice(text, which->syntax, field)) return TOMBOLA_OK;
  return TB_INVALID(error, "--%s takes %s, not \"%s\"", which->name, which->syntax, text);
}

/* ---- The table ----------------------------------------------------------------------------- */

#define INTO(field, taker) .take = (taker), .offset = offsetof(tb_server_options, field)
#define SWITCH(field) INTO(field, take_switch)
#define TEXT(field) INTO(field, take_text)
#define CHOICE(field) INTO(field, take_choice)
#define SECONDS(field) INTO(field, take_seconds)
#define COUNT(field, least, most) INTO(field, take_count), .lowest = (least), .highest = (most)
#define SIZE(field, least, most) INTO(field, take_size), .lowest = (least), .highest = (most)

static const flag flags[] = {
    {.help = "Serving"},
    {"listen", "ADDRESS", NULL,
     "HOST:PORT or unix:PATH; may be repeated; port 0 picks a free one (default " DEFAULT_ADDRESS
     ")",
     .take = take_address},
    {"threads", "N", "0",
     "Short steps that run at once, and threads on one batch; 0 is one a CPU, up to 16",
     COUNT(threads, 0, MOST_THREADS)},
    {"backend", "auto|portable|avx2|avx512|cuda", "auto", "All give the same tokens",
     CHOICE(backend)},
    {"tries", "DIR", NULL, "Serve each NAME.trie and NAME.filter here, and reread them on SIGHUP",
     TEXT(trie_folder)},
    {"map-tries", NULL, NULL,
     "Map those files in place of copying them; nothing may then write to one", SWITCH(map_tries)},
    {"device", "N", "0", "The GPU of --backend cuda, as CUDA numbers them", COUNT(device, 0, 1023)},

    {.help = "Access"},
    {"tls-cert", "FILE", NULL, "Speak TLS on every TCP address, with this PEM certificate chain",
     TEXT(tls_certificate)},
    {"tls-key", "FILE", NULL, "The certificate's PEM key", TEXT(tls_key)},
    {"tls-client-ca", "FILE", NULL, "Require a client certificate that one of these has signed",
     TEXT(tls_client_ca)},
    {"token-file", "FILE", NULL, "Require this bearer token, or the admin's", TEXT(token_file)},
    {"admin-token-file", "FILE", NULL, "A bearer token that may also change tries",
     TEXT(admin_token_file)},
    {"trie-changes", "auto|anyone|admin", "auto",
     "Who may change tries; auto is the admin, and on a local server with no credentials anyone, "
     "except for the names from --tries",
     CHOICE(trie_changers)},
    {"trusted-network", NULL, NULL, "Serve other hosts without TLS and authentication",
     SWITCH(trusted_network)},

    {.help = "Limits (a SIZE is a whole number of " SIZE_UNITS ", such as 512MiB)"},
    {"max-memory", "SIZE", NULL, "All that clients make the server hold (default half the host's)",
     SIZE(limits.memory_bytes, 64 << 20, MOST_BYTES)},
    {"max-trie-memory", "SIZE", NULL,
     "Tries, on top of --max-memory (default a quarter of the host's)",
     SIZE(limits.trie_bytes, 1 << 10, MOST_BYTES)},
    {"max-stream-memory", "SIZE", NULL,
     "One stream's sequences and searches (default a quarter of --max-memory)",
     SIZE(limits.stream.bytes.most, 1 << 10, MOST_BYTES)},
    {"max-message", "SIZE", NULL, "A request (default 1GiB, and at most an eighth of --max-memory)",
     SIZE(limits.message_bytes, TB_LEAST_MAX_MESSAGE, TB_MAX_MESSAGE_BYTES)},
    {"max-streams", "N", NULL,
     "Calls at once (default 4096, or one for each 64KiB of --max-memory)",
     COUNT(limits.streams, 1, 1 << 20)},
    {"max-step-logits", "N", "2147483648", "Dense logits that the rows of one step read",
     COUNT(limits.step_logits, 1, (uint64_t)TOMBOLA_MAX_READS *TOMBOLA_MAX_VOCAB_SIZE)},
    {"max-sequences", "N", "65536", "Sequences of one stream",
     COUNT(limits.stream.sequences.most, 1, 1 << 30)},
    {"max-history", "N", "16777216", "Tokens of one sequence, prompt and output",
     COUNT(limits.stream.history.most, 1, TOMBOLA_MAX_HISTORY)},
    {"max-beam-width", "N", "4096", "Beams of one search",
     COUNT(limits.stream.beam_width.most, 1, TOMBOLA_MAX_BEAM_WIDTH)},
    {"max-regions", "N", "16384", "Shared buffers and events of all streams; 0 allows none",
     COUNT(limits.regions, 0, 1 << 20)},
    {"max-region-memory", "SIZE", NULL, "One stream's regions (default a quarter of --max-memory)",
     SIZE(limits.region_bytes, 1 << 10, MOST_BYTES)},

    {.help = "Operation"},
    {"metrics", "[HOST:]PORT", NULL,
     "Serve Prometheus metrics at /metrics; a port alone is on 127.0.0.1", TEXT(metrics_address)},
    {"log-level", "error|warning|info|debug", "warning", "What is logged to standard error",
     CHOICE(log_level)},
    {"log-format", "text|json", "text", "Each event is one line", CHOICE(log_format)},
    {"drain-delay", "SECONDS", "0", "After SIGTERM, go on serving this long while health says no",
     SECONDS(drain_delay_ms)},
    {"drain-timeout", "SECONDS", "10", "Then give the steps under way this long",
     SECONDS(drain_timeout_ms)},
    {"help", NULL, NULL, "Print this and exit", SWITCH(wants_help)},
    {"version", NULL, NULL, "Print the version and exit", SWITCH(wants_version)},
};
static const flag *const flags_end = flags + sizeof flags / sizeof *flags;

void tb_server_options_describe(FILE *out) {
  for (const flag *which = flags; which < flags_end; which++) {
    if (!which->name) {
      (void)fprintf(out, "\n%s:\n", which->help);
      continue;
    }
    (void)fprintf(out, "  --%s", which->name);
    if (which->syntax) (void)fprintf(out, " %s", which->syntax);
    if (which->fallback) (void)fprintf(out, " (default %s)", which->fallback);
    (void)fprintf(out, "\n      %s\n", which->help);
  }
}

/* ---- The command line ---------------------------------------------------------------------- */

static const flag *flag_named(const char *name, size_t length) {
  for (const flag *which = flags; which < flags_end; which++)
    if (which->name && strlen(which->name) == length && strncmp(which->name, name, length) == 0)
      return which;
  return NULL;
}

/* Takes one option, and moves *words past it. */
static tombola_status take_option(const char *const **words, tb_server_options *options,
                                  tombola_error *error) {
  const char *word = *(*words)++;
  if (strcmp(word, "-h") == 0) word = "--help";
  if (*word != '-') return TB_INVALID(error, "unexpected argument \"%s\"", word);
  const size_t length = strcspn(word, "=");
  const flag *which = word[1] == '-' ? flag_named(word + 2, length - 2) : NULL;
  if (!which) return TB_INVALID(error, "unknown option %.*s", (int)length, word);
  const char *value = word[length] ? word + length + 1 : NULL;
  if (value && !which->syntax) return TB_INVALID(error, "--%s takes no value", which->name);
  if (!value && which->syntax) {
    if (!**words) return TB_INVALID(error, "%s needs a value", word);
    value = *(*words)++;
  }
  return which->take(which, value, (char *)options + which->offset, error);
}

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

static tombola_status fill_in(tb_server_options *options, tombola_error *error) {
  tb_limits *limits = &options->limits;
  if (!options->address_count) options->addresses[options->address_count++] = DEFAULT_ADDRESS;
  if (!options->threads) options->threads = least(tb_cpu_count(), MOST_DEFAULT_THREADS);
  if (!limits->memory_bytes) limits->memory_bytes = tb_host_memory() / 2;
  if (!limits->streams) limits->streams = least(4096, limits->memory_bytes >> 16);
  if (!limits->trie_bytes) limits->trie_bytes = tb_host_memory() / 4;
  if (!limits->stream.bytes.most) limits->stream.bytes.most = limits->memory_bytes / 4;
  if (!limits->region_bytes) limits->region_bytes = limits->memory_bytes / 4;
  if (options->device && options->backend != TOMBOLA_BACKEND_CUDA)
    return TB_INVALID(error, "--device needs --backend cuda");
  if (options->map_tries && !options->trie_folder)
    return TB_INVALID(error, "--map-tries needs --tries");
  const uint64_t largest_message = limits->memory_bytes / 8;
  if (!limits->message_bytes) limits->message_bytes = least(TB_MAX_MESSAGE_BYTES, largest_message);
  if (limits->message_bytes <= largest_message) return TOMBOLA_OK;
  return TB_INVALID(error, "--max-message is over an eighth of --max-memory, which is %" PRIu64,
                    limits->memory_bytes);
}

tombola_status tb_server_options_parse(const char *const *words, tb_server_options *options,
                                       tombola_error *error) {
  *options =
      (tb_server_options){.limits.stream = {.sequences.name = "the server's --max-sequences",
                                            .bytes.name = "the server's --max-stream-memory",
                                            .history.name = "the server's --max-history",
                                            .beam_width.name = "the server's --max-beam-width"}};
  for (const flag *which = flags; which < flags_end; which++)
    if (which->fallback)
      TB_TRY(which->take(which, which->fallback, (char *)options + which->offset, error));
  while (*words) TB_TRY(take_option(&words, options, error));
  return fill_in(options, error);
}
