/* The list of the host arrays of tombola_results. Filling them, allocating them and offering them
 * to Python all follow from it.
 *
 * To report one more value for each token, add its field to tb_slot and to tombola_results, and a
 * line to TB_SLOT_RESULTS. Python's Results then needs only a property that gives its type. */
#ifndef TOMBOLA_CLIENT_SDK_RESULT_ARRAYS_H
#define TOMBOLA_CLIENT_SDK_RESULT_ARRAYS_H

// clang-format off

/* X(array, the field of a tb_slot that it copies) */
#define TB_SLOT_RESULTS(X)   \
  X(tokens, token)           \
  X(origins, origin)         \
  X(logprobs, logprob)       \
  X(ranks, rank)             \
  X(entropies, entropy)      \
  X(kept_counts, kept_count) \
  X(kept_logprobs, kept_logprob)

/* X(array, the field of a tb_row_outcome that it copies) */
#define TB_ROW_RESULTS(X)      \
  X(statuses, status)          \
  X(finishes, finish)          \
  X(seeds, seed)               \
  X(positions, position)       \
  X(token_counts, token_count) \
  X(accepted, accepted)        \
  X(unknown_excluded, unknown_excluded)

/* X(array, its tb_array_shape), for those that results.c fills by code of their own. */
#define TB_OTHER_RESULTS(X)                    \
  X(errors, TB_PER_ROW)                        \
  X(endings, TB_PER_ROW_WITH_ENDINGS)          \
  X(top_counts, TB_PER_SLOT)                   \
  X(top_tokens, TB_PER_TOP_ENTRY)              \
  X(top_logprobs, TB_PER_TOP_ENTRY)            \
  X(kept_tokens, TB_PER_KEPT_ENTRY)            \
  X(scores, TB_PER_SCORE)                      \
  X(score_starts, TB_PER_SCORE_START)          \
  X(change_statuses, TB_PER_CHANGE)            \
  X(change_errors, TB_PER_CHANGE)              \
  X(change_unknown_excluded, TB_PER_CHANGE)

/* Numbers the arrays, so as to count them. */
#define TB_NUMBER_RESULT(array, other) TB_RESULT_##array,
enum {
  TB_SLOT_RESULTS(TB_NUMBER_RESULT)
  TB_ROW_RESULTS(TB_NUMBER_RESULT)
  TB_OTHER_RESULTS(TB_NUMBER_RESULT)
  TB_RESULT_ARRAYS
};

// clang-format on

/* What an array has one entry for. */
typedef enum tb_array_shape {
  TB_PER_ROW,
  TB_PER_ROW_WITH_ENDINGS, /* none if the endings are omitted */
  TB_PER_CHANGE,
  TB_PER_SLOT,
  TB_PER_TOP_ENTRY,
  TB_PER_KEPT_ENTRY,
  TB_PER_SCORE_START,
  TB_PER_SCORE,
  TB_EXTENTS
} tb_array_shape;

#endif
