/* The methods on tries. */
#ifndef TOMBOLA_SERVER_TRIES_H
#define TOMBOLA_SERVER_TRIES_H

#include "server/methods.h"

tb_answer_request tb_put_trie, tb_list_tries, tb_drop_trie, tb_run_transition;

#endif
