/* This library is preloaded into a program. It appends to the file $WITNESS the path of the libibmad that serves the program's calls. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void testify(void)
{
	Dl_info found;
	FILE *file = fopen(getenv("WITNESS"), "a");
	if (file && dladdr(dlsym(RTLD_DEFAULT, "mad_rpc"), &found))
		fprintf(file, "%s\n", found.dli_fname);
	if (file)
		fclose(file);
}
