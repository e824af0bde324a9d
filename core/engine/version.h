/* What a program's --version says after its name. */
#ifndef TOMBOLA_CORE_ENGINE_VERSION_H
#define TOMBOLA_CORE_ENGINE_VERSION_H

typedef struct tb_version {
  char text[192];
} tb_version;

/* The release and draw version, the back ends that are built in, and those that open here (CUDA's
 * on the first GPU): three lines, the last with no newline. */
tb_version tb_describe_version(void);

#endif
