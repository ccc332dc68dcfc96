/*
 * Finding the two libraries. A file's name or place proves nothing once one has replaced the other,
 * so a candidate counts as ours if, and only if, it exports madx_version().
 */
#include "search.h"

#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>
#include <sys/auxv.h>

#include "options.h"

/* The star also finds the C library where our Debian package has renamed its link to libibmad.so.5.distrib. */
#define SAME_SONAME "libibmad.so.5*"
#define ANY_SONAME "libibmad.so.*"

struct search {
	struct library *library;
	const char *pattern;                  /* The names to try in each of the system's folders, for glob(). */
	char first_error[2 * PATH_MAX + 300]; /* Why the first unreadable candidate could not be read. */
};

static bool is_found(const struct search *search)
{
	return search->library->exports.file;
}

static void try_file(struct search *search, const char *path)
{
	struct library *library = search->library;
	if (is_found(search) || !realpath(path, library->path))
		return;
	const char *cause = read_exports(library->path, &library->exports);
	if (cause && !*search->first_error)
		snprintf(search->first_error, sizeof search->first_error, "cannot load %s: %s", library->path, cause);
	bool is_ours = find_symbol(&library->exports, "madx_version", NULL);
	if (is_ours != (library == &our_library))
		free_exports(&library->exports);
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

static void try_folder(struct search *search, const char *folder)
{
	try_files(search, folder, search->pattern);
}

static void try_library_path(struct search *search)
{
	char *folders = strdup(getenv("LD_LIBRARY_PATH") ?: ""), *rest;
	for (char *folder = folders ? strtok_r(folders, ":;", &rest) : NULL; folder; folder = strtok_r(NULL, ":;", &rest))
		try_folder(search, folder);
	free(folders);
}

/* The loader's cache lists every copy, also one that the folder of our RPM hides. */
static void try_loader_cache(struct search *search)
{
	FILE *listing = popen("/sbin/ldconfig -p 2>/dev/null", "re");
	char line[PATH_MAX + 256];
	while (listing && fgets(line, sizeof line, listing)) {
		char *path = strchr(line, '/');
		if (path && strstr(line, "\tlibibmad.so."))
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

/* Tries the system's folders in the order in which the loader searches them. */
static void try_system(struct search *search)
{
	try_library_path(search);
	try_loader_cache(search);
	try_default_folders(search);
}

/* The deeper patterns are for Debian's multiarch folders, and for the private folders of the library's packages. */
static void try_own_prefix(struct search *search)
{
	char program[PATH_MAX];
	/* A chroot may have no /proc, and then the path by which the program was started serves. */
	if (!realpath(THIS_PROGRAM, program) && !realpath((const char *)getauxval(AT_EXECFN), program))
		return;
	const char *prefix = dirname(dirname(program));
	/* This program's package brings a copy of its own, which is the one to check even if another release is swapped in. */
	try_files(search, prefix, "lib*/ibmad-check/libibmad.so.5");
	try_files(search, prefix, "lib*/*/ibmad-check/libibmad.so.5");
	try_files(search, prefix, "lib*/libibmad.so.5");
	try_files(search, prefix, "lib*/*/libibmad.so.5");
	try_files(search, prefix, "lib*/*/*/libibmad.so.5");
}

static bool conclude(struct search *search, const char *advice)
{
	struct library *library = search->library;
	if (!is_found(search))
		snprintf(library->trouble, sizeof library->trouble, "%.*s", PATH_MAX, *search->first_error ? search->first_error : advice);
	return is_found(search);
}

static bool load_named(struct search *search, const char *path)
{
	if (access(path, R_OK))
		snprintf(search->first_error, sizeof search->first_error, "cannot read %s: %m", path);
	try_file(search, path);
	return conclude(search, search->library == &our_library ? "--library names the C library, not its replacement" :
								  "--c-library names the replacement, not the C library");
}

bool find_our_library(void)
{
	static struct search search = { .library = &our_library, .pattern = SAME_SONAME };
	if (options.our_library)
		return load_named(&search, options.our_library);
	try_own_prefix(&search);
	/* Another copy must not be checked in place of a broken one. */
	if (!*search.first_error)
		try_system(&search);
	return conclude(&search, "the library that was installed with this program was not found: name it with --library");
}

bool find_c_library(void)
{
	static struct search search = { .library = &c_library, .pattern = SAME_SONAME };
	if (options.c_library)
		return load_named(&search, options.c_library);
	try_system(&search);
	/* A vendor's old release has another soname, which the check of exports should get to report. */
	search.pattern = ANY_SONAME;
	if (!is_found(&search))
		try_system(&search);
	return conclude(&search, "no C library to compare with was found: install the distribution's libibmad, or name one with --c-library");
}
