/* Sends a handle's saved sequences to a server that lacks them. */
#ifndef TOMBOLA_CLIENT_SERVED_REPLAY_H
#define TOMBOLA_CLIENT_SERVED_REPLAY_H

#include "client/served/backup.h"
#include "client/served/served.h"

/* Adds every sequence to a new stream. One that the server refuses is marked as missing, and the
 * others go on. A beam search cannot be replayed, so its next row gets TOMBOLA_START_AGAIN. */
tombola_status tb_replay_all(tb_backup *backup, tb_served *served, tombola_error *error);

/* Tries again the missing sequences that the last of `steps` uses, since the server may now have
 * their trie or room for them. That step is about to be sent, and the others are in flight. */
tombola_status tb_replay_missing(tb_backup *backup, const tombola_step *const *steps, size_t count,
                                 tb_served *served, tombola_error *error);

#endif
