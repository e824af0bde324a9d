/* Runs the tombolad that lies beside this program, for `serve` and for --spawn-server. */
#ifndef TOMBOLA_CLIENT_CLI_SETUP_TOMBOLAD_H
#define TOMBOLA_CLIENT_CLI_SETUP_TOMBOLAD_H

#include "client/cli/command.h"
#include "tombola/tombola.h"

/* Starts a private server with the options' back end and threads, waits until it listens, and sets
 * the options' address. However this process ends, the server and its socket go too. It forks, so
 * call it before any thread starts, and once. */
tb_exit tb_tombolad_start(tombola_options *options);

/* Returns once the server, if one was started, and its socket are gone. */
void tb_tombolad_stop(void);

#endif
