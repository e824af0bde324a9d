#include <signal.h>

#include "tests/cli/programs.h"

#define EXAMPLE "\"$RUNFILES\"/client/examples/"

TB_TEST(the_smallest_draws_a_token_of_the_nucleus) {
  tb_expect(EXAMPLE "smallest", 0, "token 1\n");
}

/* Top-k 2 leaves the next two numbers, whose raw logprobs are log(1 - 1/e) and 1 less. */
TB_TEST(the_decoding_loop_counts_up_to_a_stop_token) {
  tb_expect(EXAMPLE "decode_loop", 0,
            "token 1, logprob -0.46\n"
            "token 2, logprob -0.46\n"
            "token 4, logprob -1.46\n"
            "token 6, logprob -1.46\n"
            "token 7, logprob -0.46\n"
            "token 8, logprob -0.46\n"
            "finished: stop_token\n");
}

TB_TEST(continuous_batching_fills_each_place_that_comes_free) {
  tb_expect(EXAMPLE "continuous_batching", 0,
            "request 0: token 1, request 1: token 1\n"
            "request 0: token 2, request 1: token 2\n"
            "request 1: token 3, request 2: token 3\n"
            "request 2: token 4, request 3: token 1\n"
            "request 2: token 5, request 3: token 4\n"
            "request 2: token 7, request 3: token 5\n"
            "request 3: token 6\n"
            "request 3: token 7\n");
}

TB_TEST(the_pipeline_gives_the_same_tokens_served_and_embedded) {
  static const char tokens[] =
      "sequence 0: token 1\n"
      "sequence 1: token 6\n"
      "sequence 0: token 5\n"
      "sequence 1: token 7\n"
      "sequence 0: token 6\n"
      "sequence 1: token 8\n"
      "sequence 0: token 7\n"
      "sequence 1: token 9\n";
  tb_process server = tb_start("tombolad --listen unix:socket");
  tb_expect(EXAMPLE "served_pipeline unix:socket", 0, tokens);
  assert_int_equal(tb_stop(&server, SIGTERM), 0);
  tb_expect(EXAMPLE "served_pipeline", 0, tokens);
  tb_expect_error(EXAMPLE "served_pipeline unix:socket", 1, "unix:socket");
}

/* A line is a round: the accepted drafts, and the target's own token in brackets. */
TB_TEST(the_speculative_loop_prints_its_rounds_and_their_statistics) {
  tb_expect(EXAMPLE "speculative_loop", 0,
            "[2]\n3 [5]\n7 8 9 [0]\n1 [2]\n[3]\n[5]\n6 7 8 [0]\n[1]\n"
            "finished: max_tokens; 8 of 21 drafts accepted, 2.00 tokens a target call\n");
}

/* A token that is k past the next number costs k + 0.46. The lamp would have been first. */
TB_TEST(the_search_ranks_the_items_that_are_not_excluded) {
  tb_expect(EXAMPLE "ranked_items", 0,
            "-2.38 red pen\n"
            "-2.38 blue pen\n"
            "-3.38 desk\n"
            "-4.38 chair\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_smallest_draws_a_token_of_the_nucleus),
      cmocka_unit_test(the_decoding_loop_counts_up_to_a_stop_token),
      cmocka_unit_test(continuous_batching_fills_each_place_that_comes_free),
      cmocka_unit_test(the_search_ranks_the_items_that_are_not_excluded),
      cmocka_unit_test(the_pipeline_gives_the_same_tokens_served_and_embedded),
      cmocka_unit_test(the_speculative_loop_prints_its_rounds_and_their_statistics),
  };
  return cmocka_run_group_tests(tests, tb_set_up_programs, NULL);
}
