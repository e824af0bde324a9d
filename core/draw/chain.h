/* The sampler chain: temperature and truncation as a short array of stages, which run in order.
 *
 * core/settings/chain.h makes a chain from the settings, and stages.h runs one on any back end. */
#ifndef TOMBOLA_CORE_DRAW_CHAIN_H
#define TOMBOLA_CORE_DRAW_CHAIN_H

#include "tombola/types.h"

enum { TB_MOST_STAGES = 12 };

/* What the rest of the code may assume of a stage. A stage with no traits is right everywhere: it
 * takes no shortcut, beams refuse it, and shards and partial rows need a top-k before it. */
enum {
  TB_BEAMS_HONOUR = 1,
  /* It keeps a prefix of the rank order, whose end does not depend on the tokens behind it. */
  TB_INDEPENDENT = 2,
  TB_DROPS_HEAD = 4 /* It may drop the first token, so that even a greedy draw has to run it. */
};

typedef struct tb_stage {
  double value;    /* of the setting that turns it on, or the logarithm that the stage needs */
  float extras[2]; /* its other settings */
  uint32_t min_keep;
  uint8_t kind; /* a tombola_stage */
  uint8_t traits;
} tb_stage;

/* The combined effect of some independent stages. */
typedef struct tb_cuts {
  double gap;     /* They keep the logits from the largest plus this up; -inf keeps all. */
  uint32_t count; /* They keep no more than this many tokens; 0 is any number. */
} tb_cuts;

/* How a chain starts: with independent stages, then perhaps a top-p, and then more independent
 * ones. That is the whole of most chains. Shortcuts, shards and partial rows work from the outline,
 * and run any later stage only on the few tokens that a top-k within it leaves. */
typedef struct tb_outline {
  tb_cuts before, after;
  double top_p;            /* 1 if there is none, and then nothing comes after */
  float top_p_temperature; /* the temperature so far, when top-p is reached */
  uint8_t top_p_at, end;   /* the stages that it covers are those before `end` */
} tb_outline;

typedef struct tb_chain {
  /* Of the draw, unless a stage works one out. 0 is greedy: the last stage then keeps one token. */
  float temperature;
  uint8_t count;
  /* A top-p that only independent stages follow, or else `count`. A draw need not find where its
   * nucleus ends: it can draw first, and then ask whether the winner is inside. */
  uint8_t last_top_p;
  bool drops_head;
  tb_outline outline;
  tb_stage stages[TB_MOST_STAGES];
} tb_chain;

static inline bool tb_is_outlined(const tb_chain *chain) {
  return chain->outline.end == chain->count;
}

#endif
