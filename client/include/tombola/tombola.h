/* Tombola: logits in, tokens out. The same logits, settings and seed give the same tokens on any
 * hardware, in any batch, embedded or served.
 *
 * Link libtombola to draw in this process, or libtombola_grpc, which can also use a server. This
 * header goes from the simplest use to the most specialised, and most programs need only the first
 * four sections:
 *
 *   Handles       open and close the sampler
 *   One token     tombola_sample draws from one row of logits, and keeps nothing
 *   One sequence  tombola_apply adds a sequence, and tombola_next draws its tokens
 *   Batches       tombola_run runs a step: draws, drafts and beam searches of many sequences
 *
 * The rest is for engines: steps in flight, shared buffers, tries, CUDA graphs, compact rows, lazy
 * masks and shards. <tombola/speculate.h> has a whole loop of speculative decoding.
 *
 *   tombola *handle;
 *   tombola_error error;
 *   tombola_settings settings = tombola_default_settings();
 *   settings.top_p = 0.9;
 *   int32_t token;
 *   if (tombola_open(NULL, &handle, &error) ||
 *       tombola_sample(handle, &settings, logits, vocab_size, &token, &error))
 *     fprintf(stderr, "%s\n", error.message);
 *   tombola_close(handle);
 *
 * A handle serves one thread at a time, and handles are independent. The library never prints or
 * exits, and changes nothing process-wide. <tombola/types.h> describes every struct.
 *
 * An embedded CPU handle that is in no call goes on in a forked child, and picks seeds of its own
 * there. gRPC does not survive a fork(): once a process has connected, its children can neither use
 * its served handles nor open their own, and get INVALID_ARGUMENT. So fork before connecting. */
#ifndef TOMBOLA_TOMBOLA_H
#define TOMBOLA_TOMBOLA_H

#include "tombola/speculate.h"
#include "tombola/trie.h"
#include "tombola/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Handles ------------------------------------------------------------------------------- */

typedef struct tombola tombola;

/* How a served step's dense logits, masks and draft logits reach the server. Those that lie in a
 * buffer that the transport shares (see tombola_buffer_create) are not copied; docs/regions.md has
 * the details. An embedded handle ignores this. */
typedef enum tombola_transport {
  TOMBOLA_TRANSPORT_INLINE = 0, /* in the request; device memory is copied out first */
  TOMBOLA_TRANSPORT_SHM = 1,    /* in shared memory, to a server on the same host */
  TOMBOLA_TRANSPORT_CUDA = 2    /* in device memory, by CUDA IPC, to a server on the same GPU */
} tombola_transport;

typedef struct tombola_options {
  size_t size;

  /* "HOST:PORT" or "unix:PATH" of a tombolad, or several with commas between them; NULL draws in
   * this process. Of several, or of a name's several addresses, one is taken at random. */
  const char *address;
  /* How long connecting, or a step, may take; 0 means 5 s to connect and 60 s a step. */
  uint32_t timeout_ms;
  tombola_transport transport;

  /* The GPU of the CUDA back end, or of a served step's device memory. Calls leave the thread's
   * current device as it was. */
  int32_t device;

  /* In this process only; a server has its own. */
  tombola_backend backend;
  /* The most threads that a batch uses, the caller's included; 0 is one for each CPU, up to 16.
   * They start with the first batch that is large enough to need them. */
  uint32_t threads;

  /* For a server that asks for them (see docs/server.md). Files are read on connecting. */
  bool tls;                /* implied by any of the next four */
  const char *tls_ca_file; /* PEM certificates that may sign the server's; NULL is the system's */
  const char *tls_certificate_file, *tls_key_file; /* this client's, in PEM */
  const char *tls_server_name; /* the name on the server's certificate; NULL is the address's */
  const char *token_file;      /* holds a bearer token */
  bool trusted_network;        /* lets the token travel to another host without TLS */

  /* When its server dies, drains or times out, a handle moves to another or reconnects, and goes on
   * with the same tokens; docs/replicas.md has the details. */
  bool no_failover;     /* in place of that, every later call fails with UNAVAILABLE */
  uint32_t failover_ms; /* how long it may search; 0 is as long as connecting may take */

  /* The CUDA back end's waits put the thread to sleep, which frees a core but wakes later. By
   * default they spin. */
  bool sleep_in_waits;
} tombola_options;

#define TOMBOLA_OPTIONS_INIT TOMBOLA_SIZED(tombola_options)

/* Opens a handle; `options` may be NULL. On failure *handle is NULL.
 * Errors: INVALID_ARGUMENT (a token that the server refuses too), OUT_OF_MEMORY, UNAVAILABLE,
 * BAD_FILE, LIMIT_EXCEEDED from a full server or for want of file descriptors, and UNSUPPORTED for
 * a back end that this machine lacks, an address given to libtombola, or a server of another draw
 * version. */
TOMBOLA_API tombola_status tombola_open(const tombola_options *options, tombola **handle,
                                        tombola_error *error);

/* Frees the handle and its sequences, and abandons steps in flight. Accepts NULL. A forked child
 * leaves its parent's handle alone. */
TOMBOLA_API void tombola_close(tombola *handle);

/* ---- One token ----------------------------------------------------------------------------- */

/* Draws from one row of f32 logits, as the first token of a new sequence; `settings` may be NULL.
 * One seed always gives one token here: for a run of tokens, use a sequence.
 * Errors: those of tombola_run. */
TOMBOLA_API tombola_status tombola_sample(tombola *handle, const tombola_settings *settings,
                                          const float *logits, uint32_t vocab_size, int32_t *token,
                                          tombola_error *error);

/* ---- One sequence -------------------------------------------------------------------------- */

/* Adds, updates, extends, truncates, forks or drops a sequence, as a step of its own.
 * Errors: those of tombola_run. */
TOMBOLA_API tombola_status tombola_apply(tombola *handle, const tombola_change *change,
                                         tombola_error *error);

/* Draws a sequence's next token from one row of f32 logits, and appends it. `finish`, which may be
 * NULL, tells whether the sequence has now ended; if it had already, *token is -1.
 * Errors: those of tombola_run. */
TOMBOLA_API tombola_status tombola_next(tombola *handle, uint64_t sequence, const float *logits,
                                        uint32_t vocab_size, int32_t *token, tombola_finish *finish,
                                        tombola_error *error);

/* ---- Batches ------------------------------------------------------------------------------- */

/* A step needs only its logits and the sequences that they are for. The library knows which of
 * those are beam searches, and makes room for whatever their settings ask for:
 *
 *   tombola_results *results = tombola_results_new();
 *   tombola_step step = TOMBOLA_STEP_INIT;
 *   step.vocab_size = vocab_size;
 *   step.logits = (tombola_logits){.data = logits, .dtype = TOMBOLA_F32, .rows = count};
 *   step.row_count = count;
 *   step.sequences = ids;
 *   if (!tombola_run(handle, &step, results, &error))
 *     for (uint32_t row = 0; row < count; row++) emit(ids[row], results->tokens[row]);
 *   tombola_results_free(results);
 */

/* Makes results that the library sizes for each step; NULL if memory runs out. Any call that takes
 * results takes these, and they serve any number of steps in turn, but only one in flight.
 *
 * Read the arrays' pointers and the strides anew after each step. token_stride fits the longest
 * round or the widest search, and is 1 for draws. top_stride fits the rows' `logprobs` settings,
 * and an unused top entry holds -1 and -inf. You may set the device arrays, and then also set the
 * strides that they have.
 *
 * Room for a search's beams and for top entries is made after the step has run. If that fails, the
 * call returns OUT_OF_MEMORY or LIMIT_EXCEEDED, and the results hold what fits. */
TOMBOLA_API tombola_results *tombola_results_new(void);

/* Accepts NULL. No step in flight may still fill them. */
TOMBOLA_API void tombola_results_free(tombola_results *results);

/* Runs a step and fills `results`: those of tombola_results_new, your own arrays, or NULL.
 *
 * Each change and each row succeeds or fails alone, and one that fails moves nothing. The call
 * returns the first such failure, so that none goes unseen; the status arrays tell the rest. A step
 * that is refused whole (an impossible shape, a lost server) puts its status in every entry.
 *
 * Errors: INVALID_ARGUMENT (also while submitted steps are in flight), BAD_LOGITS, NOTHING_LEFT,
 * UNKNOWN_SEQUENCE, WRONG_POSITION, LIMIT_EXCEEDED, OUT_OF_MEMORY, UNAVAILABLE. UNAVAILABLE means
 * that no server was found: the steps in flight have all failed, and the next step searches again.
 * After a move, a beam search's rows give START_AGAIN, and those of a sequence that the new server
 * refused say why, such as UNKNOWN_TRIE. Drop those, or add them again; a sequence also goes on by
 * itself once the server has its trie, or room for it. */
TOMBOLA_API tombola_status tombola_run(tombola *handle, const tombola_step *step,
                                       const tombola_results *results, tombola_error *error);

/* ---- Steps in flight ----------------------------------------------------------------------- */

#define TOMBOLA_MAX_IN_FLIGHT 64

/* Queues a step, to run after those before it. The two structs are copied; all that they point to
 * is borrowed until the step's tombola_wait returns. A served step is sent at once. An embedded one
 * first ends the step before; then a CPU runs it, and a GPU has it enqueued on step->cuda_stream.
 * Errors, after which nothing is queued: INVALID_ARGUMENT, LIMIT_EXCEEDED, OUT_OF_MEMORY,
 * UNAVAILABLE. */
TOMBOLA_API tombola_status tombola_submit(tombola *handle, const tombola_step *step,
                                          const tombola_results *results, tombola_error *error);

/* Waits for the oldest step in flight. Only then may its results be read.
 * Errors: those of tombola_run; INVALID_ARGUMENT if no step is in flight. */
TOMBOLA_API tombola_status tombola_wait(tombola *handle, tombola_error *error);

/* Tells, without blocking, whether the oldest step in flight is ready for its tombola_wait. A step
 * that has failed or timed out is ready too, and its wait says why, or first moves to another
 * server. Errors, which leave *ready false: INVALID_ARGUMENT if no step is in flight. */
TOMBOLA_API tombola_status tombola_poll(tombola *handle, bool *ready, tombola_error *error);

/* Makes room for steps of up to this shape, whose rows draw, peek, draft or verify from dense
 * logits. None of those then allocates device or pinned memory, and no step ever frees any. A
 * larger step still works, and allocates. Embedded handles only, with no step in flight.
 * Errors: INVALID_ARGUMENT, LIMIT_EXCEEDED, OUT_OF_MEMORY, UNSUPPORTED, DEVICE_FAILED. */
TOMBOLA_API tombola_status tombola_reserve(tombola *handle, const tombola_step_shape *shape,
                                           tombola_error *error);

/* ---- Buffers ------------------------------------------------------------------------------- */

/* Allocates memory for a worker to write its logits and masks into. A step reads them there with no
 * copy: on an embedded handle; from host memory under TOMBOLA_TRANSPORT_SHM; and from either kind
 * under TOMBOLA_TRANSPORT_CUDA. Otherwise it is ordinary memory. It is aligned to 256 bytes, and
 * lasts until it is freed or the handle is closed. On failure *data is NULL.
 * Errors: INVALID_ARGUMENT, LIMIT_EXCEEDED, OUT_OF_MEMORY, UNAVAILABLE, DEVICE_FAILED, and
 * UNSUPPORTED where there is no such GPU, or the server does not draw on it. */
TOMBOLA_API tombola_status tombola_buffer_create(tombola *handle, tombola_memory memory,
                                                 size_t size, void **data, tombola_error *error);

/* No step in flight, and no work on a GPU, may still use the buffer. Accepts NULL. */
TOMBOLA_API void tombola_buffer_free(tombola *handle, void *data);

/* ---- Tries --------------------------------------------------------------------------------- */

/* A sequence names its trie, which <tombola/trie.h> builds or opens. An embedded handle has names
 * of its own; a served one shares its server's with every other client. These four calls also fail
 * with INVALID_ARGUMENT (while steps are in flight, too), OUT_OF_MEMORY and UNAVAILABLE. */

/* Names a trie, in place of any that had the name; running sequences keep the old one. An embedded
 * handle shares the trie and a server gets a copy, so the caller may free it at once.
 * Errors, which change nothing: LIMIT_EXCEEDED, BAD_FILE, and UNSUPPORTED if the server does not
 * let this client change tries. */
TOMBOLA_API tombola_status tombola_put_trie(tombola *handle, const char *name, tombola_trie *trie,
                                            tombola_error *error);

/* Takes a name away; running sequences keep the trie. Errors: UNKNOWN_TRIE, UNSUPPORTED. */
TOMBOLA_API tombola_status tombola_drop_trie(tombola *handle, const char *name,
                                             tombola_error *error);

/* Writes the first `capacity` of totals->count entries, in the order of their names. */
TOMBOLA_API tombola_status tombola_list_tries(tombola *handle, tombola_trie_entry *entries,
                                              size_t capacity, tombola_trie_totals *totals,
                                              tombola_error *error);

/* Likewise for filters, which share the tries' names, memory limit and permissions: a put is
 * refused with INVALID_ARGUMENT if the other kind has the name. A filter may be put before its
 * trie. */
TOMBOLA_API tombola_status tombola_put_filter(tombola *handle, const char *name,
                                              tombola_filter *filter, tombola_error *error);
TOMBOLA_API tombola_status tombola_drop_filter(tombola *handle, const char *name,
                                               tombola_error *error);
TOMBOLA_API tombola_status tombola_list_filters(tombola *handle, tombola_filter_entry *entries,
                                                size_t capacity, tombola_trie_totals *totals,
                                                tombola_error *error);

/* tombola_trie_transition, on the trie of this name or hash. Errors: its own, and UNKNOWN_TRIE. */
TOMBOLA_API tombola_status tombola_run_transition(tombola *handle, const char *trie,
                                                  const tombola_transition *transition,
                                                  tombola_error *error);

/* ---- CUDA graphs ---------------------------------------------------------------------------- */

/* Enqueues, on step->cuda_stream, which the caller is capturing, the work of running whichever step
 * is prepared when the graph is launched; with none, it does nothing. It draws nothing now, and
 * does not look at device memory. It calls tombola_reserve for this step's shape and
 * `overlay_capacity`. The graph can be launched until the handle is closed.
 * Embedded CUDA handles only, with no step in flight. Errors: INVALID_ARGUMENT, OUT_OF_MEMORY,
 * UNSUPPORTED, DEVICE_FAILED. */
TOMBOLA_API tombola_status tombola_capture(tombola *handle, const tombola_step *step,
                                           const tombola_results *results,
                                           uint32_t overlay_capacity, tombola_error *error);

/* As tombola_submit, but enqueues nothing on step->cuda_stream: launch there, once, a graph that
 * this handle captured. Then poll, wait, or prepare the next step; none of those waits for what
 * follows the step, in the graph or on the stream. The step may differ from the captured one; if it
 * needs more room, this allocates. If this fails, launches pad the step's device results until the
 * handle's next step. */
TOMBOLA_API tombola_status tombola_prepare(tombola *handle, const tombola_step *step,
                                           const tombola_results *results, tombola_error *error);

/* ---- Fewer bytes on the wire ---------------------------------------------------------------- */

/* Makes each of the step's dense logits rows a sparse row of its best `count` tokens, with the
 * log-normaliser, where the logits are; it reads only vocab_size, logits and cuda_stream. A row
 * is partial unless all that it leaves out is -inf; see tombola_sparse_row. `rows` point into
 * `ids` and `logits`, which have `count` entries a row. A row that fails is left empty, and the
 * first such failure returned. Embedded handles only, with no step in flight. Errors:
 * INVALID_ARGUMENT, BAD_LOGITS, NOTHING_LEFT, OUT_OF_MEMORY, UNSUPPORTED, DEVICE_FAILED. */
TOMBOLA_API tombola_status tombola_compact(tombola *handle, const tombola_step *step,
                                           uint32_t count, int32_t *ids, float *logits,
                                           tombola_sparse_row *rows, tombola_error *error);

/* ---- Lazy masks ---------------------------------------------------------------------------- */

#define TOMBOLA_MAX_LAZY_BATCH 4096

/* A mask that costs time for each token, as a grammar of llama.cpp's does. */
typedef struct tombola_lazy_mask {
  /* Sets allowed[i] if tokens[i] may come next, for up to TOMBOLA_MAX_LAZY_BATCH tokens. It is
   * asked about a token once at most, and leaves the handle alone. Any status but TOMBOLA_OK ends
   * the draw with that status, and with the message that it leaves in *error. */
  tombola_status (*allows)(void *context, const int32_t *tokens, uint32_t count, bool *allowed,
                           tombola_error *error);
  void *context;
} tombola_lazy_mask;

/* Gives the token that a TOMBOLA_PEEK row would under the whole mask, and leaves the sequence where
 * it is. It asks about the best tokens until the rest cannot change the draw, or, if the settings
 * truncate nothing, mainly about winners. It asks about all if the first truncation is other than
 * top-k, top-p or min-p. Embedded handles only. If the sequence has ended, it returns
 * TOMBOLA_FINISHED and *token is -1. Errors: the callback's, UNSUPPORTED, and those of tombola_run.
 */
TOMBOLA_API tombola_status tombola_peek_lazily(tombola *handle, uint64_t sequence,
                                               const float *logits, uint32_t vocab_size,
                                               const tombola_lazy_mask *mask, int32_t *token,
                                               tombola_error *error);

/* ---- Shards -------------------------------------------------------------------------------- */

/* Tensor-parallel shards draw the token that the whole row would give, without gathering it:
 *
 *   tombola_digest digest;
 *   bool again = true;
 *   status = tombola_digest_slice(handle, &step, slice, &results, &digest, &error);
 *   while (!status && again) {
 *     all_gather(digest.data, digest.bytes, gathered);
 *     status = tombola_merge(handle, gathered, shard_count, &again, &digest, &error);
 *   }
 *
 * Each shard has an embedded handle, and gives it the same changes, rows and masks, with seeds. */

/* Starts a step of TOMBOLA_DRAW and TOMBOLA_PEEK rows. Its vocab_size is the whole vocabulary's,
 * but its dense logits rows hold only `slice`, which may be empty. It borrows as tombola_submit
 * does, until the last tombola_merge, and the handle takes no other step meanwhile. A row fails if
 * it wants processed logprobs under top-p without top-k. Errors, after which no step is under way:
 * INVALID_ARGUMENT, LIMIT_EXCEEDED, OUT_OF_MEMORY, UNSUPPORTED. */
TOMBOLA_API tombola_status tombola_digest_slice(tombola *handle, const tombola_step *step,
                                                tombola_slice slice, const tombola_results *results,
                                                tombola_digest *digest, tombola_error *error);

/* Takes every shard's digest, its own too, one after another in any order. Either sets *again and
 * the next digest to exchange, or ends the step and fills its results; all shards do the same.
 * Errors, which end the step: those of tombola_run, and INVALID_ARGUMENT for digests that do not
 * fit together. So a count of 0 abandons the step, moving no sequence. */
TOMBOLA_API tombola_status tombola_merge(tombola *handle, const void *digests, uint32_t count,
                                         bool *again, tombola_digest *next, tombola_error *error);

/* ---- About --------------------------------------------------------------------------------- */

/* The back end that an embedded handle uses; TOMBOLA_BACKEND_AUTO for a served one. */
TOMBOLA_API tombola_backend tombola_backend_in_use(const tombola *handle);

#ifdef __cplusplus
}
#endif

#endif
