/* Sends libibumad's look-ups in /sys/class to a folder of ours, and its opening of a port to the program. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include "sysfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *redirected(const char *path, char room[PATH_MAX])
{
	if (strstr(path, "/sys/class/infiniband") != path)
		return path;
	snprintf(room, PATH_MAX, "%s/%s", SYSFS_ROOT, path + strlen("/sys/class/"));
	return room;
}

int open(const char *path, int flags, ...)
{
	va_list arguments;
	va_start(arguments, flags);
	int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
	va_end(arguments);
	if (strstr(path, "/dev/infiniband/") == path)
		return open_umad_device();
	return openat(AT_FDCWD, redirected(path, (char[PATH_MAX]){ "" }), flags, mode);
}

DIR *opendir(const char *path)
{
	int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return descriptor < 0 ? NULL : fdopendir(descriptor);
}

int scandir(const char *path, struct dirent ***found, int (*wanted)(const struct dirent *),
	    int (*compare)(const struct dirent **, const struct dirent **))
{
	return scandirat(AT_FDCWD, redirected(path, (char[PATH_MAX]){ "" }), found, wanted, compare);
}
