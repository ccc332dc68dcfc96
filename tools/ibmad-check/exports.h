/* What a shared library offers to programs, as read from its file. Nothing is loaded or run. */
#ifndef EXPORTS_H
#define EXPORTS_H

#include <stdbool.h>
#include <stddef.h>

struct symbol {
	const char *name;
	const char *node; /* The symbol's version node, or null if it has none. */
	size_t data_size; /* The size of a variable, or 0 for a function. */
};

struct exports {
	const char *soname; /* Empty if the library has none. */
	const char **nodes;
	struct symbol *symbols;
	size_t node_count, symbol_count;
	void *file; /* The mapping of the file, into which all the names point. */
	size_t file_size;
};

/* Returns null on success. Otherwise it returns the cause in words, and leaves `exports` empty. */
const char *read_exports(const char *path, struct exports *exports);
void free_exports(struct exports *exports);
bool has_node(const struct exports *exports, const char *node);
/* A null `node` matches every version. Returns null if there is no such symbol. */
const struct symbol *find_symbol(const struct exports *exports, const char *name, const char *node);

#endif
