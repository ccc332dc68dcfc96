/*
 * Finding the two libraries. A file's name or place proves nothing once one has replaced the other,
 * so each candidate is loaded, and asked whether it has madx_version().
 */
#include "search.h"

#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>

#include "options.h"

struct search {
	struct library *library;
	enum outcome outcome;                 /* REFUSED until a file is found, or crashes */
	char first_error[2 * PATH_MAX + 300]; /* of a file that could not be loaded */
};

static void try_file(struct search *search, const char *path)
{
	struct library *library = search->library;
	if (search->outcome != REFUSED || !realpath(path, library->path))
		return;
	search->outcome = load_library(library);
	if (search->outcome == REFUSED && !*search->first_error)
		snprintf(search->first_error, sizeof search->first_error, "cannot load %s: %s", library->path, library->trouble);
	if (search->outcome == DONE && (*library->identity.version != 0) != (library == &our_library)) {
		stop_worker(library);
		search->outcome = REFUSED;
	}
}

/* `pattern` is for glob(), but `folder` is taken as it stands. */
static void try_files(struct search *search, const char *folder, const char *pattern)
{
	char full[2 * PATH_MAX + 64], *end = full;
	glob_t found;
	if (strlen(folder) >= PATH_MAX)
		return;
	for (; *folder; *end++ = *folder++)
		if (strchr("*?[\\", *folder))
			*end++ = '\\';
	snprintf(end, 64, "/%s", pattern);
	if (glob(full, 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		try_file(search, found.gl_pathv[i]);
	globfree(&found);
}

/* Our Debian package renames the C library's link to libibmad.so.5.distrib. */
static void try_folder(struct search *search, const char *folder)
{
	try_files(search, folder, "libibmad.so.5*");
}

static void try_library_path(struct search *search)
{
	char *folders = strdup(getenv("LD_LIBRARY_PATH") ?: ""), *rest;
	for (char *folder = folders ? strtok_r(folders, ":;", &rest) : NULL; folder; folder = strtok_r(NULL, ":;", &rest))
		try_folder(search, folder);
	free(folders);
}

/* The cache lists every copy, also one that the folder of our RPM hides. */
static void try_loader_cache(struct search *search)
{
	FILE *listing = popen("/sbin/ldconfig -p 2>/dev/null", "re");
	char line[PATH_MAX + 256];
	while (listing && fgets(line, sizeof line, listing)) {
		char *path = strchr(line, '/');
		if (path && strstr(line, "\tlibibmad.so.5 "))
			try_folder(search, dirname(path));
	}
	if (listing)
		pclose(listing);
}

static void try_default_folders(struct search *search)
{
	void *self = dlopen(NULL, RTLD_LAZY);
	Dl_serinfo size, *folders;
	if (dlinfo(self, RTLD_DI_SERINFOSIZE, &size) || !(folders = malloc(size.dls_size)))
		return;
	*folders = size;
	if (!dlinfo(self, RTLD_DI_SERINFO, folders))
		for (const Dl_serpath *folder = folders->dls_serpath; folder < folders->dls_serpath + folders->dls_cnt; folder++)
			try_folder(search, folder->dls_name);
	free(folders);
}

/* In the loader's order. */
static void try_system(struct search *search)
{
	try_library_path(search);
	try_loader_cache(search);
	try_default_folders(search);
}

/* The deeper patterns are for Debian's multiarch folders and the RPM's own. */
static void try_own_prefix(struct search *search)
{
	char program[PATH_MAX];
	if (!realpath(THIS_PROGRAM, program))
		return;
	const char *prefix = dirname(dirname(program));
	try_files(search, prefix, "lib*/libibmad.so.5");
	try_files(search, prefix, "lib*/*/libibmad.so.5");
	try_files(search, prefix, "lib*/*/*/libibmad.so.5");
}

static enum outcome conclude(struct search *search, const char *advice)
{
	struct library *library = search->library;
	if (search->outcome == REFUSED)
		snprintf(library->trouble, sizeof library->trouble, "%.*s", PATH_MAX, *search->first_error ? search->first_error : advice);
	return search->outcome;
}

static enum outcome load_named(struct search *search, const char *path)
{
	if (access(path, R_OK))
		snprintf(search->first_error, sizeof search->first_error, "cannot read %s: %m", path);
	try_file(search, path);
	return conclude(search, search->library == &our_library ? "--library names the C library, not its replacement" :
								  "--c-library names the replacement, not the C library");
}

enum outcome find_our_library(void)
{
	static struct search search = { .library = &our_library, .outcome = REFUSED };
	if (options.our_library)
		return load_named(&search, options.our_library);
	try_own_prefix(&search);
	/* Another copy must not be checked in place of a broken one. */
	if (!*search.first_error)
		try_system(&search);
	return conclude(&search, "the library that was installed with this program was not found: name it with --library");
}

enum outcome find_c_library(void)
{
	static struct search search = { .library = &c_library, .outcome = REFUSED };
	if (options.c_library)
		return load_named(&search, options.c_library);
	try_system(&search);
	return conclude(&search, "no C library to compare with was found: install the distribution's libibmad, or name one with --c-library");
}
